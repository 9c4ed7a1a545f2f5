"""Field paths such as `order.items[0].sku`."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import UNSET

Step = str | int

_KEY = r"[^.\[\]]+"
_INDEX_OR_QUOTED_KEY = r'0|-?[1-9][0-9]*|"(?:[^"\\]|\\.)*"'
_STEP = re.compile(rf"(?:^|(?!^)\.)(?P<key>{_KEY})|\[(?P<literal>{_INDEX_OR_QUOTED_KEY})\]")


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
