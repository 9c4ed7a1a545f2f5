"""What a reviewer decides by, in the words and the order that the reports for people share."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agentlens.core.gates import TRADE, Acceptance
from agentlens.core.metrics import PASS_RATE
from agentlens.core.values import count, in_general, shorten
from agentlens.report import view
from agentlens.verdict.model import (
    AnyVerdict,
    CaseNote,
    CaseRow,
    CombinedVerdict,
    Divergence,
    MetricNote,
    MetricRow,
    Topic,
    Verdict,
    suites_of,
)
from agentlens.verdict.phrasing import MAY_BE_NOISE, listed, name

_LABELS: dict[Topic, str] = {
    "unprotected": "Unprotected",
    "checks": "Checks changed",
    "behaviour": "Behaviour",
    "accepted": "Accepted",
}
_LONGEST_COMMAND = 8000


class Cause(NamedTuple):
    """Cases that broke in the same way. The first stands for them all."""

    sentence: str
    cases: list[CaseRow]


class Advice(NamedTuple):
    sentence: str
    command: str


def causes(verdict: Verdict) -> list[Cause]:
    """The commonest first."""
    groups: defaultdict[tuple[str, str], list[CaseRow]] = defaultdict(list)
    for case in view.broken_cases(verdict):
        if not case.excused:
            error = case.why and case.why.error
            groups[_verb(case, verdict), in_general(error) if error else _how(case)].append(case)
    ordered = sorted(groups.items(), key=lambda group: (not group[1][0].why, group[0][0] != "broke", -len(group[1])))
    return [Cause(f"{count(len(cases), 'case')} {verb}{_how(cases[0])}", cases) for (verb, _), cases in ordered]


def _verb(case: CaseRow, verdict: Verdict) -> str:
    if verdict.baseline is None:
        return "failed" if case.candidate_trials else "could not be scored"
    if case.is_doubtful:
        return "got no verdict"
    return "broke" if case.status == "regressed" else "may have broken"


def _how(case: CaseRow) -> str:
    if not (why := case.why):
        return ""
    if why.error:
        return f" with {name(why.error)}"
    if why.divergence:
        return f" where {_step(why.lead_up or why.divergence)}"
    return f" on {listed([check.name for check in why.failed_checks])}" if why.failed_checks else ""


def _step(divergence: Divergence) -> str:
    old, new = divergence.baseline, divergence.candidate
    if old is None:
        return f"the agent adds a call of {name(new.name if new else '')}"
    if new is None:
        return f"the agent leaves out a call of {name(old.name)}"
    if old.name != new.name:
        return f"the agent calls {name(new.name)} in place of {name(old.name)}"
    if old.arguments == new.arguments and (old.result, old.error) != (new.result, new.error):
        return f"{name(new.name)} {'fails' if new.error else 'returns something else'}"
    return f"{name(new.name)} gets other arguments"


def first_problem(case: CaseRow) -> str:
    return shorten(" ".join(next(iter(view.problems(case.why)), "").split()), 140) if case.why else ""


def blame_command(verdict: Verdict) -> str | None:
    """For the first case that broke, unless its lines are known."""
    broken = (case.why for case in verdict.cases if case.status == "regressed" and not case.excused)
    reproduce = next((why.reproduce for why in broken if why and why.reproduce), "")
    if verdict.culprits or not reproduce.startswith("agentlens check ") or "--cassette" in reproduce:
        return None
    return reproduce.replace("check", "blame", 1)


def findings(verdict: Verdict) -> list[tuple[str, list[str]]]:
    """After the causes: each label, with its sentences. Names are between backticks."""
    by_topic = verdict.notes_by_topic
    placed = {note for notes in by_topic.values() for note in notes}
    gain = "Fixed" if any(case.is_fixed for case in verdict.cases) else "May be fixed"
    found = {gain: list(_fixed(verdict)), "Gates": list(_gates(verdict))}
    for topic, label in _LABELS.items():
        found[label] = [note.removeprefix(f"{label}: ") for note in by_topic.get(topic, ())]
    if added := verdict.added_cases:
        found[_LABELS["checks"]].append(f"This change adds {count(len(added), 'case')}: {listed(added)}.")
    found["Note"] = [note for note in verdict.notes if note not in placed]
    return [(label, sentences) for label, sentences in found.items() if sentences]


def routine_notes(verdict: Verdict) -> tuple[str, ...]:
    return verdict.notes_by_topic.get("routine", ())


def _fixed(verdict: Verdict) -> Iterator[str]:
    if fixed := [case.id for case in verdict.cases if case.is_fixed]:
        yield f"{count(len(fixed), 'case')}: {listed(fixed, 10)}."
    # Where cases flip by themselves, one that happened to pass is no news.
    is_steady = not any(case.status == "flaky" or case.note is CaseNote.DRIFTED for case in verdict.cases)
    seen = [case.id for case in verdict.cases if case.note is CaseNote.OBSERVED_ONLY]
    if seen and (fixed or is_steady):
        cases = count(len(seen), "more case" if fixed else "case")
        yield f"{cases} failed before and passed now, in too few runs to be sure: {listed(seen)}."


def _gates(verdict: Verdict) -> Iterator[str]:
    has_broken = any(case.status == "regressed" and not case.excused for case in verdict.cases)
    for gate in verdict.gates:
        is_told = gate.name == "case_regressions" and gate.rule == "max 0"
        has_counted = gate.kind == "counter" and (gate.actual or (gate.metric == TRADE and has_broken))
        if gate.status == "fail" and not is_told:
            yield f"{name(gate.name)} ({gate.rule}) failed: {gate.reason}."
        elif gate.status == "pass" and (has_counted or gate.reason.endswith(MAY_BE_NOISE)):
            yield f"{name(gate.name)} ({gate.rule}) allows this: {gate.reason}."


def moved_metrics(verdict: Verdict) -> tuple[list[MetricRow], list[MetricRow]]:
    """The rows that moved or failed a gate, and the rest. With one side only, the main ones come first."""
    if verdict.baseline is None:
        return view.split_metrics(verdict)
    failed = {gate.name for gate in verdict.gates if gate.status == "fail"}
    rates = {(row.scope, row.baseline, row.candidate) for row in verdict.metrics if row.metric == PASS_RATE}

    def has_moved(row: MetricRow) -> bool:
        if row.metric.partition(".")[0] == "score" and (row.scope, row.baseline, row.candidate) in rates:
            return False  # It only repeats the pass rate.
        if row.note is MetricNote.NOT_CONFIRMED:
            return row.name == PASS_RATE or name(row.name) in verdict.summary
        return row.status != "unchanged" or row.note is MetricNote.ACCEPTED

    moved = [row for row in verdict.metrics if row.name in failed or has_moved(row)]
    return moved, [row for row in verdict.metrics if row not in moved]


def way_out(verdict: AnyVerdict, longest: int = _LONGEST_COMMAND) -> Advice | None:
    """The command names all that it accepts, so that it needs no stored check."""
    gated = [each for each in suites_of(verdict) if each.gates_file]
    removals = verdict.to_accept if isinstance(verdict, CombinedVerdict) else ()
    entries = [*(entry for each in gated for entry in each.to_accept), *removals]
    if not (entries and gated):
        return None
    start, end = ["agentlens", "accept", "--gates", gated[0].gates_file or ""], ["--reason", "an intended change"]
    by_suite: defaultdict[str | None, list[str]] = defaultdict(list)
    for entry in entries:
        by_suite[None if entry.is_removal else entry.suite] += _options(entry)
    lines = [shlex.join([*start, *(["--suite", it] if it else []), *words, *end]) for it, words in by_suite.items()]
    where = f" in {name(folder)}" if (folder := gated[0].directory) not in (None, ".") else ""
    sentence = f"If this is intended, run this{where} with your own reason, and commit the gates file."
    if sum(map(len, lines)) > longest or not all(map(str.isprintable, lines)):
        lines = [shlex.join([*start, "--report", "report.json", *end])]
        sentence = f"Save this check's JSON report as `report.json`. {sentence}"
    if left := [gate for each in gated for gate in each.failing_after_accept]:
        sentence += f" No entry can lift {listed(left)}, which will still fail."
    return Advice(sentence, "\n".join(lines))


def _options(entry: Acceptance) -> list[str]:
    if entry.case:
        return ["--case", entry.case]
    return ["--metric", entry.metric] if entry.metric else ["--removed-suite", entry.suite or ""]


def glance(verdict: Verdict) -> str:
    """The size of the check, with no name in it."""
    return " · ".join([count(len(verdict.cases), "case"), *view.runs(verdict)])
