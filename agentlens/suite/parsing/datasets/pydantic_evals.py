"""The files that pydantic-evals writes, with its own evaluators as ours."""

from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from typing import Any

import msgspec

from agentlens.core.values import as_text, meaning
from agentlens.evaluators.base import Check
from agentlens.evaluators.pydantic_evals import TYPES, HasPart, OutputType
from agentlens.suite.parsing.datasets.entries import (
    CheckEntry,
    DatasetEntry,
    Misshapen,
    Row,
    is_blank,
    list_in,
    report_unchecked,
    tool_check,
)
from agentlens.suite.parsing.documents import Entry, entries
from agentlens.suite.parsing.problems import Place, quoted

_ORDERS = {"exact": "strict", "in_order": "ordered", "any_order": "any_order"}
_CASE_KEYS = {"name", "inputs", "metadata", "expected_output", "evaluators"}


def is_dataset(document: Any) -> bool:
    cases = document.get("cases") if isinstance(document, dict) else None
    return isinstance(cases, list) and any(isinstance(case, dict) and "inputs" in case for case in cases)


def read_dataset(document: Row, place: Place, ignored: Collection[str]) -> Iterator[Entry]:
    _report_unread(document, {"name", "cases", "evaluators", *ignored}, place)
    shared = _checks(document, place, ignored)
    for case, case_place in entries(document["cases"], place.at("cases")):
        if not isinstance(case, dict) or "inputs" not in case:
            case_place.report("the case has no `inputs`; add them.")
            continue
        _report_unread(case, {*_CASE_KEYS, *ignored}, case_place)
        keys = {"id": case.get("name"), "input": case["inputs"]}
        if not is_blank(metadata := case.get("metadata")):
            keys["metadata"] = metadata if isinstance(metadata, dict) else {"value": metadata}
        checks = [*shared, *_checks(case, case_place, ignored)]
        readers = [check for check, reads_expected in checks if reads_expected]
        if meaning(case.get("expected_output")) is not None and "expected_output" not in ignored:
            keys |= {"expected": case["expected_output"], "evaluators": readers or None}
        else:  # There, too, EqualsExpected is left out for such a case.
            checks = [(check, False) for check, _ in checks if check != {"exact_match": None}]
        yield DatasetEntry(keys, [check for check, reads_expected in checks if not reads_expected]), case_place


def _report_unread(holder: Row, known: Collection[str], place: Place) -> None:
    for key, value in holder.items():
        if key not in known and not is_blank(value):
            report_unchecked(f"nothing here reads {quoted(key)}", key, place.at(key))


def _checks(holder: Row, place: Place, ignored: Collection[str]) -> list[tuple[CheckEntry | Check, bool]]:
    """Each with whether it reads the expected output."""
    checks = []
    for spec, spec_place in entries(holder.get("evaluators"), place.at("evaluators")):
        name, given = next(iter(spec.items())) if isinstance(spec, dict) and len(spec) == 1 else (as_text(spec), {})
        if name in ignored or "evaluators" in ignored:
            continue
        try:
            if name not in _EVALUATORS:
                raise Misshapen("it has no counterpart here")
            first, translate = _EVALUATORS[name]
            options = dict(given) if isinstance(given, dict) else {first: given}
            if first and first not in options:
                raise Misshapen(f"it lacks `{first}`")
            reads_expected = name == "EqualsExpected" or bool(options.pop("include_expected_output", False))
            options.pop("evaluation_name", None)
            made = translate(options.pop(first, None), options)
            if options:
                raise Misshapen(f"its option {quoted(min(options))} has no counterpart here")
            checks += [(check, reads_expected) for check in made]
        except Misshapen as error:
            report_unchecked(f"the evaluator {quoted(name)} cannot be run: {error}", name, spec_place)
    return checks


def _contains(value: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    ignore_case, as_strings = not options.pop("case_sensitive", True), options.pop("as_strings", False)
    return [Check("contains", HasPart(part=value, ignore_case=ignore_case, as_strings=bool(as_strings)))]


def _is_instance(name: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    if as_text(name) not in TYPES:
        raise Misshapen(f"outputs are compared as JSON data, where the class {quoted(as_text(name))} does not show")
    return [Check("is_instance", OutputType(type_name=name))]


def _max_duration(seconds: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    try:  # A number, or a duration as in PT2S.
        duration = msgspec.convert(as_text(seconds), timedelta, strict=False)
    except msgspec.ValidationError:
        raise Misshapen("`seconds` is not a duration") from None
    return [{"max_latency_ms": as_text(1000 * duration.total_seconds())}]


def _judge(rubric: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    for key in ("include_input", "score", "assertion"):  # Ours always sees the input, and always decides.
        options.pop(key, None)
    return [{"judge": {"criteria": rubric, "model": options.pop("model", None)}}]


def _tool_correctness(tools: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    settings = {"allow_extra": options.pop("allow_extra", False), "ignore_failed": _skips_failed(options)}
    return [{"tool_sequence": tool_check(tools, "expected_tools", "any_order", **settings)["tool_sequence"]}]


def _trajectory(tools: Any, options: dict[str, Any]) -> list[CheckEntry | Check]:
    if (mode := _ORDERS.get(as_text(options.pop("order", "in_order")))) is None:
        raise Misshapen("its `order` is unknown")
    settings = {"mode": mode, "allow_extra": False, "ignore_failed": _skips_failed(options)}
    return [{"tool_sequence": {"tools": list_in(tools, "expected_trajectory"), **settings}}]


def _skips_failed(options: dict[str, Any]) -> bool:
    return not options.pop("include_failed", False)


_EVALUATORS: dict[str, tuple[str, Callable[[Any, dict[str, Any]], list[CheckEntry | Check]]]] = {
    "EqualsExpected": ("", lambda *_: [{"exact_match": None}]),
    "Equals": ("value", lambda value, _: [{"exact_match": {"value": value}}]),
    "Contains": ("value", _contains),
    "IsInstance": ("type_name", _is_instance),
    "MaxDuration": ("seconds", _max_duration),
    "LLMJudge": ("rubric", _judge),
    "ToolCorrectness": ("expected_tools", _tool_correctness),
    "TrajectoryMatch": ("expected_trajectory", _trajectory),
    "MaxModelRequests": ("max_requests", lambda most, _: [{"max_steps": most}]),
}
"""By name: the option that a bare value sets, and what makes the checks from it and the other options."""
