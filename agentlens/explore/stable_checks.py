"""The checks that every one of some runs passes, as a suite writes them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import reduce
from operator import and_
from typing import Any

from msgspec import UNSET

from agentlens.core.records import ToolCall, Trace
from agentlens.core.secrets import MASK
from agentlens.core.values import as_text
from agentlens.evaluators.base import CannotScore
from agentlens.evaluators.budgets import require_tool_calls
from agentlens.evaluators.json_data import Step, as_data, differences, format_path

CheckEntry = dict[str, Any]

_MOST_WORDS = 5
"""A longer text is prose, which a harmless change may word anew."""
_LONGEST_VALUE = 200
_MOST_FIELDS = 20
_MOST_FIGURES = 4
_FIGURE = re.compile(r"(?<![\w.,:/-])(?:[A-Z]+-?)?\d\w*(?:[.,:/-]\w+)*")


def stable_checks(
    traces: Sequence[Trace], side_effects: Sequence[str] = (), uses_tools: bool = True
) -> list[CheckEntry]:
    """Where no run of any case shows a tool, none may be in sight, and a check that none is called could not fail."""
    return [
        *(_tool_checks(traces, side_effects) if uses_tools else ()),
        *_output_checks([trace.output for trace in traces]),
    ]


def _tool_checks(traces: Sequence[Trace], side_effects: Sequence[str]) -> Iterator[CheckEntry]:
    try:
        for trace in traces:
            require_tool_calls(trace)
    except CannotScore:
        return
    runs = [[call for call in trace.tool_calls if call.name not in trace.plumbing] for trace in traces]
    always = reduce(and_, (Counter(call.name for call in run) for run in runs))
    shared = [_first_calls(run, always) for run in runs]
    tools = [_expected_call([run[key] for run in shared]) for key in shared[0]]
    is_in_order = all(list(run) == list(shared[0]) for run in shared)
    has_others = any(len(run) > len(tools) for run in runs)
    options: dict[str, Any] = {"tools": tools} if tools or not has_others else {}
    if tools and (has_others or not is_in_order):
        options |= {"mode": "ordered" if is_in_order else "any_order", **({} if has_others else {"allow_extra": False})}
    called = {call.name for run in runs for call in run}
    if has_others and (never := [name for name in side_effects if name not in called]):
        options["forbidden"] = never
    if options:
        yield {"tool_sequence": options, "name": "tools"}


def _first_calls(run: Sequence[ToolCall], wanted: Counter[str]) -> dict[tuple[str, int], ToolCall]:
    """As many of each tool as `wanted` has, by the name and the count so far."""
    seen, calls = Counter[str](), {}
    for call in run:
        seen[call.name] += 1
        if seen[call.name] <= wanted[call.name]:
            calls[call.name, seen[call.name]] = call
    return calls


def _expected_call(calls: Sequence[ToolCall]) -> Any:
    arguments = _shared_part([as_data(call.arguments) for call in calls])
    return {"name": calls[0].name, "arguments": arguments} if isinstance(arguments, dict) else calls[0].name


def _shared_part(values: Sequence[Any]) -> Any:
    """UNSET if there is none."""
    if not all(isinstance(value, dict) for value in values):
        return values[0] if _is_stable(values) else UNSET
    parts = {key: _shared_part([value.get(key, UNSET) for value in values]) for key in values[0]}
    # A key with a dollar sign would be read as a way to match.
    return {key: part for key, part in parts.items() if part is not UNSET and not key.startswith("$")} or UNSET


def _is_stable(values: Sequence[Any]) -> bool:
    first = values[0]
    if any(value is UNSET or any(differences(value, first)) for value in values):
        return False
    text = as_text(first)
    is_prose = isinstance(first, str) and len(first.split()) > _MOST_WORDS
    return not is_prose and len(text) <= _LONGEST_VALUE and '"$' not in text[1:] and _will_last(text)


def _will_last(text: str) -> bool:
    """Today's date is the same in every run today, and a secret is not in the trace as the agent gave it."""
    return not any(str(part) in text for part in (MASK, date.today(), datetime.now(UTC).date()))


def _output_checks(outputs: Sequence[Any]) -> Iterator[CheckEntry]:
    data = [as_data(output) for output in outputs]
    if all(isinstance(each, dict) and each for each in data):
        fields = list(_fields(data, ()))
        stable = {path: values[0] for path, values in fields if _is_stable(values)}
        if varying := [path for path, values in fields if path not in stable and None not in values]:
            yield {"required_fields": varying[:_MOST_FIELDS], "name": "fields"}
        for path, value in list(stable.items())[:_MOST_FIELDS]:
            yield {"exact_match": {"value": value}, "field": path}
    elif _is_stable(outputs):
        yield {"exact_match": {"value": outputs[0]}}
    elif figures := _shared_figures([as_text(output) for output in outputs]):
        yield from (
            {"regex": rf"(?<!\d)(?<!\d[.,]){re.escape(each)}(?![.,]?\d)", "name": name} for name, each in figures
        )


def _fields(mappings: Sequence[dict[str, Any]], path: tuple[Step, ...]) -> Iterator[tuple[str, list[Any]]]:
    """Those that all of them have, with each one's value."""
    for key in (key for key in mappings[0] if all(key in each for each in mappings) and _will_last(key)):
        values = [each[key] for each in mappings]
        if all(isinstance(value, dict) and value for value in values):
            yield from _fields(values, (*path, key))
        else:
            yield format_path((*path, key)), values


def _shared_figures(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Amounts, dates and codes, which outlast a change of wording. Each comes with a name for its check."""
    others = [set(_FIGURE.findall(text)) for text in texts[1:]]
    shared = (each for each in dict.fromkeys(_FIGURE.findall(texts[0])) if all(each in other for other in others))
    # One digit is as likely to number a list.
    kept = [each for each in shared if 1 < len(each) <= _LONGEST_VALUE and _will_last(each)][:_MOST_FIGURES]
    return [("figure" if number == 1 else f"figure_{number}", each) for number, each in enumerate(kept, 1)]
