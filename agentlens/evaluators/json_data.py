"""Outputs as JSON data: paths into it, and where two pieces of it differ."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec import UNSET

from agentlens.core.values import WrittenFloat, meaning
from agentlens.evaluators.base import Sample
from agentlens.evaluators.reasons import contrast, show

_DECODER = msgspec.json.Decoder(float_hook=WrittenFloat)
Step = str | int
_NFC = partial(unicodedata.normalize, "NFC")

_KEY = r"[^.\[\]]+"
_INDEX_OR_QUOTED_KEY = r'0|-?[1-9][0-9]*|"(?:[^"\\]|\\.)*"'
_STEP = re.compile(rf"(?:^|(?!^)\.)(?P<key>{_KEY})|\[(?P<literal>{_INDEX_OR_QUOTED_KEY})\]")

_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})[^`\n]*$", re.MULTILINE)
_FENCE_ON_ONE_LINE = re.compile(r"```(?:json)?(.*)```", re.IGNORECASE | re.DOTALL)


def unfenced(output: Any) -> Any:
    """What stands in the text's one Markdown code block. With none, or several, the output stays as it is."""
    if not isinstance(output, str):
        return output
    fences = _FENCE.finditer(output)
    if opening := next(fences, None):
        closing = next((fence for fence in fences if fence[0].strip().startswith(opening[1])), None)
        if closing:
            return output if next(fences, None) else output[opening.end() : closing.start()].strip()
    inline = _FENCE_ON_ONE_LINE.fullmatch(output.strip())
    return inline[1].strip() if inline and "```" not in inline[1] else output


def as_data(value: Any) -> Any:
    """The JSON that a text holds, or UNSET when it holds none. Anything else is data already."""
    if not isinstance(value, str):
        return value
    try:
        return _DECODER.decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return UNSET


def output_data(sample: Sample) -> Any:
    return as_data(sample.output) if sample.field is None else sample.output


def not_json(output: Any) -> str:
    return f"got {show(output)}, which is not JSON"


def differences(
    actual: Any,
    expected: Any,
    *,
    extra_keys: bool = False,
    fold: Callable[[str], str] = _NFC,
    by_rule: Callable[[Any, Any, tuple[Step, ...]], list[str] | None] | None = None,
    path: tuple[Step, ...] = (),
) -> Iterator[str]:
    """A phrase for each place where the two differ as JSON, in which 1 is 1.0 but not true.

    Texts are equal if `fold` makes them so. `by_rule` decides a place, unless it gives None.
    """
    if by_rule and (found := by_rule(actual, expected, path)) is not None:
        yield from found
        return
    parts: Iterator[tuple[Step, Any, Any]]
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        actual, expected = _with_composed_keys(actual), _with_composed_keys(expected)
        keys = expected if extra_keys else {**expected, **actual}
        parts = ((key, actual.get(key, UNSET), expected.get(key, UNSET)) for key in keys)
    elif isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        indexes = range(max(len(actual), len(expected)))
        parts = ((index, _item(actual, index), _item(expected, index)) for index in indexes)
    else:
        one, other = (fold(each) if isinstance(each, str) else meaning(each) for each in (actual, expected))
        if one != other or isinstance(one, bool) != isinstance(other, bool):
            yield _describe(format_path(path), actual, expected)
        return
    for step, actual_part, expected_part in parts:
        yield from differences(
            actual_part, expected_part, extra_keys=extra_keys, fold=fold, by_rule=by_rule, path=(*path, step)
        )


def _with_composed_keys(mapping: Mapping[str, Any]) -> Mapping[str, Any]:
    composed = {_NFC(key): item for key, item in mapping.items()}
    return composed if len(composed) == len(mapping) else mapping


def _item(items: list[Any] | tuple[Any, ...], index: int) -> Any:
    return items[index] if index < len(items) else UNSET


def _describe(place: str, actual: Any, expected: Any) -> str:
    if actual is UNSET:
        return f"{place} is absent instead of {show(expected)}"
    if expected is UNSET:
        return f"{place} is extra ({show(actual)})"
    return f"{place} is {contrast(actual, expected)}" if place else f"got {contrast(actual, expected)}"


@lru_cache(maxsize=1024)
def parse_path(path: str) -> tuple[Step, ...]:
    matches = list(_STEP.finditer(path))
    if not matches or "".join(match[0] for match in matches) != path:
        raise ValueError(f'`{path}` is not a field path; write it like `order.items[0].sku` or `["key.with.dots"]`')
    return tuple(match["key"] or json.loads(match["literal"]) for match in matches)


def format_path(steps: Iterable[Step]) -> str:
    written = (
        f".{step}" if isinstance(step, str) and re.fullmatch(_KEY, step) else f"[{json.dumps(step)}]" for step in steps
    )
    return "".join(written).removeprefix(".")


def pick(value: Any, path: str) -> Any:
    """The part of `value` at `path`, or UNSET."""
    for step in parse_path(path):
        if isinstance(value, Mapping):
            value = value.get(str(step), UNSET)
        elif isinstance(value, list | tuple) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return UNSET
    return value


def narrow_expected(expected: Any, path: str | None) -> Any:
    """A case may give the whole expected object, or only the value of the field."""
    if path is None or not isinstance(expected, Mapping):
        return expected
    part = pick(expected, path)
    return expected if part is UNSET else part
