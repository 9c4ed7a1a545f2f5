"""A gates file to Gates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from agentlens.core.errors import UsageError
from agentlens.core.gates import COUNTERS, Acceptance, CasePasses, Gate, Gates, Margin
from agentlens.suite.gate_formats import (
    METRICS,
    PER_CHECK_METRICS,
    AcceptEntry,
    CasePassesRule,
    CounterRule,
    check_of,
    format_of,
)
from agentlens.suite.model import Suite
from agentlens.suite.parsing.convert import S, read_struct
from agentlens.suite.parsing.documents import entries, read_top_mapping
from agentlens.suite.parsing.problems import Place, location, quoted, suggestion
from agentlens.suite.parsing.shapes import describe_value

_SECTIONS = ("case_passes", "margins", "accept")


def load_gates(path: Path) -> Gates:
    """Raises one UsageError that lists every problem."""
    document, top = read_top_mapping(path, "write a gate, such as `regressions: {max: 0}`")
    gates: list[Gate] = []
    case_passes: list[CasePasses] = []
    for name, value in document.items():
        place = top.at(name)
        if name in COUNTERS:
            gates += (Gate(name=name, **rule) for rule in _rules(CounterRule, value, place))
        elif metric := format_of(name):
            gates += (Gate(name=name, **rule) for rule in _rules(metric.rule, value, place))
        elif name == "case_passes":
            case_passes += (CasePasses(**rule) for rule in _rules(CasePassesRule, value, place))
        elif name not in _SECTIONS:
            place.report(_unknown("gate", name, *COUNTERS, *_SECTIONS))
    loaded = Gates(
        gates=tuple(gates),
        case_passes=tuple(case_passes),
        margins=dict(_margins(document.get("margins"), top.at("margins"))),
        accept=tuple(_acceptances(document.get("accept"), top.at("accept"))),
    )
    top.reading.problems.raise_if_any()
    if loaded == Gates():
        top.report("the file has no gates; write one, such as `regressions: {max: 0}`.")
        raise top.reading.problems.as_error()
    return loaded


def check_gates_fit(gates: Gates, suite: Suite) -> None:
    """Raises UsageError for gates that could never have data, before a run is spent on finding that out."""
    rules: list[Gate | CasePasses] = [gate for gate in gates.gates if gate.on_missing != "skip"]
    rules += gates.case_passes
    problems = [
        f"{rule.where}: {problem}" if rule.where else problem for rule in rules if (problem := _misfit(rule, suite))
    ]
    if problems:
        raise UsageError("\n".join(problems))


def _misfit(rule: Gate | CasePasses, suite: Suite) -> str | None:
    cases = suite.cases if rule.tag is None else [case for case in suite.cases if rule.tag in case.tags]
    if rule.tag is not None and not cases:
        tags = {tag for case in suite.cases for tag in case.tags}
        hint = suggestion(rule.tag, tags, "tag a case with it, or remove the gate")
        return f"no case of {quoted(suite.name)} has the tag {quoted(rule.tag)}{hint}"
    if isinstance(rule, Gate) and (wanted := check_of(rule.name)):
        names = sorted({check.name for case in cases for check in case.checks})
        if wanted not in names:
            scope = f"of {quoted(suite.name)}" if rule.tag is None else f"tagged {quoted(rule.tag)}"
            hint = suggestion(wanted, names, f"use {', '.join(map(quoted, names[:20]))}, or add `on_missing: skip`")
            return f"no case {scope} has an evaluator named {quoted(wanted)}{hint}"
    return None


def _rules(cls: type[S], value: Any, place: Place) -> Iterator[dict[str, Any]]:
    for entry, entry_place in entries({} if value is None or value == [] else value, place):
        if rule := read_struct(cls, entry, entry_place):
            yield asdict(rule) | {"where": location(entry_place.file, entry_place.line)}


def _margins(value: Any, place: Place) -> Iterator[tuple[str, Margin]]:
    if not isinstance(value, dict | None):
        place.report(f"`margins` is {describe_value(value)}; write a mapping, such as `{{cost_usd: {{pct: 20}}}}`.")
        return
    for name, entry in (value or {}).items():
        if not (metric := format_of(name)):
            place.at(name).report(_unknown("metric", name))
        elif margin := read_struct(metric.margin, entry, place.at(name)):
            yield name, Margin(pct=margin.pct or 0.0, absolute=margin.absolute or 0.0)


def _acceptances(value: Any, place: Place) -> Iterator[Acceptance]:
    for entry, entry_place in entries(value, place):
        if accepted := read_struct(AcceptEntry, entry, entry_place):
            if accepted.metric and not format_of(accepted.metric):
                entry_place.at("metric").report(_unknown("metric", accepted.metric))
            yield Acceptance(**asdict(accepted))


def _unknown(what: str, name: str, *other_names: str) -> str:
    check = name.partition(".")[2] or "<evaluator>"
    known = [*other_names, *METRICS, *(f"{family}.{check}" for family in PER_CHECK_METRICS)]
    return f"unknown {what} {quoted(name)}{suggestion(name, known)}"
