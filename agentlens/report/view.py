"""The wording and order that the reports for people share."""

import difflib
import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from agentlens.core.metrics import PASS_RATE, check_of, find_metric, measures
from agentlens.core.records import ToolCall, Trial
from agentlens.core.values import as_text, count, shorten
from agentlens.verdict.model import (
    BROKEN,
    AnyVerdict,
    CaseRow,
    CombinedVerdict,
    Divergence,
    ExperimentRow,
    Explanation,
    MetricRow,
    Verdict,
)
from agentlens.verdict.phrasing import amount, interval, name, percent

METRIC_HEADINGS = ("Baseline", "Candidate", "Change", "%", "95% interval", "Status")
_STATUS_ORDER = (*BROKEN, "improved", "flaky", "unchanged")
_BASES = {
    "rounds": "over the full rounds",
    "confirmation": "over screening and confirmation runs",
    "stored": "against stored trials",
}
_FEWEST_CASES = 5
_MOST_DIFF_LINES = 30
_LONGEST_LINE = 500


def arrow(row: MetricRow) -> str:
    return "↑" if row.better == "higher" else "↓"


def metric_cells(row: MetricRow, verdict: Verdict) -> tuple[str, ...]:
    metric, moved = row.metric, f"{row.status}, {row.note}".removesuffix(", ")
    return (
        amount(metric, row.baseline),
        amount(metric, row.candidate),
        amount(metric, row.delta, signed=True),
        percent(row.delta_pct),
        interval(metric, *row.possible_interval),
        row.note or _unproven(row, verdict) if row.status == "unchanged" else moved,
    )


def _unproven(row: MetricRow, verdict: Verdict) -> str:
    """A change that was not proven may still be no noise."""
    if not row.delta:
        return "no baseline" if row.delta is None else "no change"
    known = find_metric(row.metric, {})
    is_lower_rate = known and known.is_rate and row.delta < 0 and not row.scope
    if is_lower_rate and any(case.status == "regressed" and not case.excused for case in verdict.cases):
        return "lower, with broken cases"
    if row.ci_low is None:
        return "not tested"
    return "too few cases to tell" if row.cases < _FEWEST_CASES else "within noise"


def split_metrics(verdict: Verdict) -> tuple[list[MetricRow], list[MetricRow]]:
    """The rows to show at once, and the single checks' scores that no gate or change makes notable."""
    gated = {gate.name for gate in verdict.gates}
    shown: list[MetricRow] = []
    folded: list[MetricRow] = []
    for row in verdict.metrics:
        quiet = "." in row.metric and row.status == "unchanged" and row.name not in gated
        (folded if quiet else shown).append(row)
    return shown, folded


def broken_cases(verdict: Verdict) -> list[CaseRow]:
    """With one side only, the cases that failed."""
    if verdict.baseline is None:
        return [case for case in verdict.cases if case.candidate != 1 and (case.candidate_trials or case.why)]
    broken = [case for case in verdict.cases if case.status in BROKEN]
    return sorted(broken, key=lambda case: (case.excused, _STATUS_ORDER.index(case.status)))


def tone(verdict: AnyVerdict) -> str:
    """Broken cases that no gate looked at are no pass, and nor is a run whose gates were all skipped."""
    if verdict.exit_code:
        return "fail" if verdict.exit_code == 1 else "warn"
    if verdict.skipped:
        return "skip"
    if isinstance(verdict, CombinedVerdict):
        return "pass" if all(tone(each) == "pass" for each in verdict.suites) and not verdict.removed_suites else "warn"
    if verdict.gates:
        return "warn" if all(gate.status == "skip" for gate in verdict.gates) else "pass"
    return "pass" if all(case.excused for case in broken_cases(verdict)) else "warn"


def other_changes(verdict: Verdict) -> list[CaseRow]:
    others = (case for case in verdict.cases if case.status not in BROKEN and (case.status != "unchanged" or case.note))
    return sorted(others, key=lambda case: _STATUS_ORDER.index(case.status)) if verdict.baseline else []


def tally(rate: float | None, trials: int) -> str:
    return "–" if rate is None else f"{round(rate * trials)}/{trials}"


def case_word(case: CaseRow) -> str:
    """Its status. Only a case that was scored on both sides can be unchanged."""
    if case.status != "unchanged" or case.delta is not None:
        return case.status
    return "unscored" if case.candidate is None else "passed" if case.candidate == 1 else "failed"


def case_status(case: CaseRow) -> str:
    return f"{case_word(case)}, {case.note}" if case.note else case_word(case)


def why_flaky(case: CaseRow) -> str:
    """What a flaky case did, and why that does not block."""
    before, after = tally(case.baseline, case.baseline_trials), tally(case.candidate, case.candidate_trials)
    if case.baseline is None:
        return f"The same code both passed and failed ({after} passed), and no baseline says whether that is new."
    did = f"It passed {before} on the baseline and {after} on the candidate."
    if (case.delta or 0) >= 0:
        return f"{did} The candidate did no worse, so this does not block."
    if case.baseline < 1:
        return f"{did} It fails on the baseline too, and chance can explain the difference, so this does not block."
    if case.candidate:
        return f"{did} The candidate can still pass, and so few failures may be chance, so this does not block."
    return f"{did} Noise is known to flip cases like this one, and no run confirmed a break, so this does not block."


def case_record(case: CaseRow) -> str:
    after = tally(case.candidate, case.candidate_trials)
    return (
        f"passed {after}" if case.baseline is None else f"passed {tally(case.baseline, case.baseline_trials)} → {after}"
    )


def case_interval(case: CaseRow) -> str:
    if case.ci_low is None:
        return ""
    return f"95% interval {interval(PASS_RATE, case.ci_low, case.ci_high)}, {_BASES[case.basis]}"


def measured(trial: Trial) -> list[str]:
    return [f"{name} {amount(name, value)}" for name, value in measures(trial).items() if not check_of(name)]


def problems(why: Explanation) -> list[str]:
    found = [why.error] if why.error else [f"{check.name}: {check.reason}" for check in why.failed_checks]
    return found + ["a token limit truncated the model's answer"] * why.truncated


def output_diff(why: Explanation) -> list[str]:
    """Lines that start with "-" for the baseline, "+" for the candidate, or a space."""
    if why.candidate_output is None:
        return []
    after = why.candidate_output.splitlines() or ["(empty)"]
    if why.baseline_output is None or why.baseline_output == why.candidate_output:
        return _cut([f"  {line}" for line in after])
    before = why.baseline_output.splitlines() or ["(empty)"]
    if before == after:  # Only their line endings differ.
        before, after = (
            [repr(line) for line in it.splitlines(True)] for it in (why.baseline_output, why.candidate_output)
        )
    return _cut(_diff(before, after))


def call_diff(divergence: Divergence) -> list[str]:
    old, new = divergence.baseline, divergence.candidate
    same_request = old and new and (old.name, old.arguments) == (new.name, new.arguments)
    if old and new and old.name == new.name and not same_request and len(_call(old) + _call(new)) > 240:
        # Long arguments hide the one that differs, so give each a line.
        return _cut([f"  {old.name}", *_diff(*(as_text(call.arguments, indent=1).splitlines() for call in (old, new)))])
    return _cut([f"{sign} {_call(call, with_result=bool(same_request))}" for sign, call in (("-", old), ("+", new))])


def tool_path(names: Sequence[str]) -> str:
    runs = [(tool, len(list(repeats))) for tool, repeats in groupby(names)]
    return " → ".join(tool if times == 1 else f"{tool} ×{times}" for tool, times in runs) or "(no tool calls)"


def _call(call: ToolCall | None, with_result: bool = False) -> str:
    if call is None:
        return "(no such call)"
    if isinstance(call.arguments, dict):
        arguments = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in call.arguments.items())
    else:
        arguments = "" if call.arguments is None else as_text(call.arguments)
    return " ".join(f"{call.name}({arguments}){f' → {call.error or as_text(call.result)}' * with_result}".split())


def _diff(before: list[str], after: list[str]) -> list[str]:
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[3:]
    return ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def _cut(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_DIFF_LINES
    return [shorten(line, _LONGEST_LINE) for line in lines[:_MOST_DIFF_LINES]] + [f"  … {more} more lines"] * (more > 0)


def footer(verdict: Verdict) -> Iterator[str]:
    def side(role: str, summary: ExperimentRow) -> str:
        commit = f" at {summary.commit[:12]}" if summary.commit and summary.commit[:12] not in summary.name else ""
        changes = " with uncommitted changes" if summary.dirty else ""
        return f"{role} {name(summary.name)}{commit}{changes}" + (f" on {name(summary.model)}" if summary.model else "")

    if verdict.baseline:
        yield side("baseline", verdict.baseline)
    if verdict.candidate:
        yield side("candidate" if verdict.baseline else "experiment", verdict.candidate)
        protected = "" if verdict.protected_cases is None else f", {verdict.protected_cases:,} protected"
        yield count(len(verdict.cases), "case") + protected
    yield from runs(verdict)
    if verdict.reused.stored_trials:
        yield f"{count(verdict.reused.stored_trials, 'stored trial')} remembered"
    if verdict.reused.oldest:
        yield f"nothing reused is from before {verdict.reused.oldest[:10]}"
    calls = verdict.model_calls
    if reused := [f"{number:,} {how}" for how in ("shared", "replayed") if (number := getattr(calls, how))]:
        saved = f", saving {amount('cost_usd', calls.saved_usd)}" if calls.saved_usd else ""
        yield f"{count(calls.live, 'model call')} made, {' and '.join(reused)}{saved}"
    elif calls.live:
        yield count(calls.live, "model call")


def runs(verdict: Verdict) -> Iterator[str]:
    if verdict.trials:
        cost = "" if verdict.spent_usd is None else f" for {amount('cost_usd', verdict.spent_usd)}"
        free = f", {verdict.reused.replayed_trials:,} of them replayed" * bool(verdict.reused.replayed_trials)
        yield count(verdict.trials, "agent run") + cost + free


def troubled_first(verdict: CombinedVerdict) -> list[Verdict]:
    return sorted(verdict.suites, key=lambda each: (each.exit_code != 1, each.passed, tone(each) == "pass"))


def totals(verdict: CombinedVerdict) -> Iterator[str]:
    yield count(len(verdict.suites), "suite")
    yield count(sum(len(each.cases) for each in verdict.suites), "case")
    if verdict.trials:
        cost = "" if verdict.spent_usd is None else f" for {amount('cost_usd', verdict.spent_usd)}"
        yield count(verdict.trials, "agent run") + cost


def reliability(verdict: Verdict) -> str:
    return ", ".join(
        f"`pass@{row.k}` {row.pass_at_k:.3f}, `pass^{row.k}` {row.pass_all_k:.3f}" for row in verdict.reliability[-1:]
    )


def confusion_table(confusion: dict[str, dict[str, int]], most: int = 12) -> list[list[str]]:
    """A heading row of predicted labels, then a row for each expected one."""
    expected = sorted(confusion, key=lambda label: -sum(confusion[label].values()))[:most]
    predicted = list(dict.fromkeys([*expected, *(label for row in expected for label in confusion[row])]))[: most + 3]
    return [predicted, *([label, *(str(confusion[label].get(each, 0)) for each in predicted)] for label in expected)]
