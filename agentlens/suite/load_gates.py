"""A gates file to Gates."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentlens.core.errors import UsageError
from agentlens.core.gates import COUNTERS, Acceptance, CasePassesRule, CounterRule, Gate, Gates, Margin
from agentlens.core.metrics import BUILT_IN, PER_CHECK, Metric, check_of, find_metric
from agentlens.core.records import CaseRecord, OwnMetric
from agentlens.core.values import as_text, meaning
from agentlens.suite.model import Suite
from agentlens.suite.parsing.convert import describe_value, read_struct
from agentlens.suite.parsing.documents import entries, read_top_mapping
from agentlens.suite.parsing.problems import Place, location, quoted, suggestion

_RULES: dict[str, Any] = dict.fromkeys(COUNTERS, CounterRule) | {"case_passes": CasePassesRule}
_SECTIONS = ("margins", "accept")
RESERVED_NAMES = (*BUILT_IN, *PER_CHECK, *_RULES, *_SECTIONS)


def load_gates(path: Path, own_metrics: Mapping[str, OwnMetric], suites: Collection[str] = ()) -> Gates:
    """Raises one UsageError that lists every problem. `own_metrics` are those of `suites`."""
    document, top = read_top_mapping(path, "write a gate, such as `regressions: {max: 0}`")
    own_metrics = dict.fromkeys(_metrics_of_other_suites(document, top, suites), OwnMetric(better="higher")) | {
        **own_metrics
    }
    loaded = Gates(
        gates=tuple(_gates(document, top, own_metrics)),
        margins=dict(_margins(document.get("margins"), top.at("margins"), own_metrics)),
        accept=tuple(_acceptances(document.get("accept"), top.at("accept"), own_metrics)),
    )
    top.reading.problems.raise_if_any()
    if loaded == Gates():
        top.report("the file has no gates; write one, such as `regressions: {max: 0}`.")
        raise top.reading.problems.as_error()
    return loaded


def load_acceptances(path: Path) -> list[Acceptance]:
    """Without the suites, which only the names of metrics need."""
    document, top = read_top_mapping(path, "write a gate, such as `regressions: {max: 0}`")
    found = [read_struct(Acceptance, *entry) for entry in entries(document.get("accept"), top.at("accept"))]
    top.reading.problems.raise_if_any()
    return list(filter(None, found))


def check_gates_fit(
    gates: Gates, suite: Suite, removed: Sequence[CaseRecord] = (), together: Sequence[Suite] = ()
) -> None:
    """Raises UsageError for gates that could never have data, before a run is spent on finding that out."""
    removed_tags = {("removed_cases", tag) for case in removed for tag in case.tags}
    everyones = {("removed_cases", tag) for each in together for case in each.cases for tag in case.tags}
    problems = [
        f"{gate.where}: {problem}" if gate.where else problem
        for gate in gates.gates
        if getattr(gate.rule, "on_missing", None) != "skip" and (gate.name, gate.rule.tag) not in removed_tags
        if gate.rule.suite or (gate.name, gate.rule.tag) not in everyones
        if (problem := misfit(gate, suite))
    ]
    if problems:
        raise UsageError("\n".join(problems))


def misfit(gate: Gate, suite: Suite) -> str | None:
    if gate.name not in _RULES and not find_metric(gate.name, suite.metrics):
        return f"{quoted(suite.name)} has no {quoted(gate.name)} under `metrics`; add it there, or remove the gate"
    tag = gate.rule.tag
    cases = suite.cases if tag is None else [case for case in suite.cases if tag in case.tags]
    if tag is not None and not cases:
        tags = {tag for case in suite.cases for tag in case.tags}
        hint = suggestion(tag, tags, "tag a case with it, or remove the gate")
        return f"no case of {quoted(suite.name)} has the tag {quoted(tag)}{hint}"
    if wanted := check_of(gate.name):
        names = sorted({check.name for case in cases for check in case.checks})
        if wanted not in names:
            scope = f"of {quoted(suite.name)}" if tag is None else f"tagged {quoted(tag)}"
            hint = suggestion(wanted, names, f"use {', '.join(map(quoted, names[:20]))}, or add `on_missing: skip`")
            return f"no case {scope} has an evaluator named {quoted(wanted)}{hint}"
    return None


def _metrics_of_other_suites(document: Mapping[str, Any], top: Place, suites: Collection[str]) -> Iterator[str]:
    """Those that the file uses only for suites which do not run now, and which may well declare them."""
    uses: defaultdict[str, list[Any]] = defaultdict(list)
    for name, value in document.items():
        for entry, _ in entries(value, top.at(name)):
            fields = entry if isinstance(entry, dict) else {}
            uses[as_text(fields.get("metric")) if name == "accept" else name].append(meaning(fields.get("suite")))
    unknown = (name for name in uses if name not in RESERVED_NAMES and not find_metric(name, {}))
    return (name for name in unknown if all(suite and as_text(suite) not in suites for suite in uses[name]))


def _gates(document: Mapping[str, Any], top: Place, own: Mapping[str, OwnMetric]) -> Iterator[Gate]:
    for name, value in document.items():
        if name in _RULES:
            rule_type = _RULES[name]
        elif name not in _SECTIONS and (metric := _metric(name, top.at(name), own, *_RULES, *_SECTIONS)):
            rule_type = metric.formats[0]
        else:
            continue
        for entry, place in entries({} if meaning(value) is None or value == [] else value, top.at(name)):
            if rule := read_struct(rule_type, entry, place):
                yield Gate(name, rule, location(place.file, place.line))


def _margins(value: Any, place: Place, own: Mapping[str, OwnMetric]) -> Iterator[tuple[str, Margin]]:
    if not isinstance(meaning(value), dict | None):
        place.report(f"`margins` is {describe_value(value)}; write a mapping, such as `{{cost_usd: {{pct: 20}}}}`.")
        return
    for name, entry in (value or {}).items():
        metric = _metric(name, place.at(name), own)
        if metric and (margin := read_struct(metric.formats[1], entry, place.at(name))):
            yield name, margin


def _acceptances(value: Any, place: Place, own: Mapping[str, OwnMetric]) -> Iterator[Acceptance]:
    for entry, entry_place in entries(value, place):
        accepted = read_struct(Acceptance, entry, entry_place)
        if accepted and (accepted.metric is None or _metric(accepted.metric, entry_place.at("metric"), own)):
            yield accepted


def _metric(name: str, place: Place, own: Mapping[str, OwnMetric], *other_gates: str) -> Metric | None:
    if not (found := find_metric(name, own)):
        check = name.partition(".")[2] or "<evaluator>"
        known = [*other_gates, *BUILT_IN, *own, *(f"{family}.{check}" for family in PER_CHECK)]
        place.report(f"unknown {'gate' if other_gates else 'metric'} {quoted(name)}{suggestion(name, known)}")
    return found
