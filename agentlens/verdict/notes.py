"""What the reader should know besides the figures: the commands' notes in words, and what the trials show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from agentlens.core.gates import Gates
from agentlens.core.metrics import BUILT_IN
from agentlens.core.records import Mode, NoteKind
from agentlens.core.values import count
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.controls import contradicts_stored
from agentlens.verdict.evidence import WEAKNESSES, Protection
from agentlens.verdict.model import CaseNote, CaseRow, ToolChange, Topic
from agentlens.verdict.phrasing import amount, listed, name
from agentlens.worker.unseen import NO_CALL_SEEN

NO_GATES = "No gates were given, so results cannot fail the command."
_WORDING: dict[NoteKind, str] = {
    "first_commit": "This is the first commit, so only the absolute gates apply.",
    "new_suite": "The suite does not exist at the base, {base}, so {fallback}.",
    "base_cases_unknown": "The base's cases do not load, so removed and edited cases cannot be named.",
    "base_accepted_as_broken": "The base, {base}, does not work ({cause}), so {fallback}.",
    "base_out_of_reach": "The change's real base is out of reach: {cause}",
    "gates_edited": "This change edits the gates file; its new rules were applied.",
    "gates_of_other_suites": "The gates file's entries for {cases} were left out, since this run has no such suite.",
    "no_stored_baseline": "No baseline is stored for this suite, so the base commit was run instead.",
    "stored_code_out_of_reach": "The baseline's code is not in git's reach, so it could not be run again: {fallback}.",
    "pairwise_ran_base": "A `pairwise` check needs both sides' outputs, so the base commit was run.",
    "pairwise_left_out": "With one side only, `pairwise` checks were left out.",
    "scored_again": "The stored trials of {cases} were scored again, by today's expectations.",
    "not_in_stored_baseline": "The stored baseline never ran today's input for {count}: {cases}.",
    "not_scored_again": "Left out, because their input is new or has changed: {cases}.",
    "not_run_again": "{cases} could not be run again: {cause}.",
    "suite_borrowed": "The suite does not exist at the base, {base}, so this one was run on the base's agent.",
    "pairs_of_last_push": (
        "Since this branch was last checked, no request or outcome has changed in {cases}. "
        "The pairs of that check still count, and were not run again."
    ),
    "ran_alone": (
        "Cases that failed on both sides passed when run alone, so trials may get in each other's way. "
        "All were run again, one at a time. `concurrency: 1` saves the first attempt."
    ),
    **WEAKNESSES,
}


_TOPICS: dict[NoteKind, Topic] = {
    "gates_edited": "checks",
    "base_cases_unknown": "checks",
    "base_accepted_as_broken": "accepted",
    **dict.fromkeys(("gates_of_other_suites", "pairwise_ran_base", "scored_again", "pairs_of_last_push"), "routine"),
}
_MOST_ACCEPTED_NAMED = 50

Remark = tuple[Topic | None, str]


def notes(
    means: Means, cases: Sequence[CaseRow], protection: Protection, tools: Sequence[ToolChange], has_verdict: bool
) -> Iterator[Remark]:
    comparison, facts = means.comparison, means.comparison.facts
    fallback = "the stored trials decide" if comparison.stored else "only the absolute gates apply"
    for note in facts.notes:
        if note.kind == "started_without" and not protection.causes:
            continue
        words = {"cases": listed(note.cases), "count": count(len(note.cases), "case"), "cause": name(note.cause)}
        sentence = _WORDING[note.kind].format(**words, base=(facts.base_commit or "")[:12], fallback=fallback)
        if note.kind == "gates_edited" and note.cases:
            sentence += f" It drops or alters {listed(note.cases, 10)}."
        yield _TOPICS.get(note.kind), sentence
    yield from _about(None, _on_the_sides(comparison))
    yield from _about("routine", _on_reuse(comparison))
    if facts.stopped and has_verdict:
        yield None, f"The run stopped early: {facts.stopped}."
    if protection.is_compared and protection.causes:
        yield "unprotected", f"A break could show in {protection.protected:,} of {count(len(cases), 'case')}."
        yield from _about("unprotected", protection.sentences())
    yield from _about("checks", _on_the_checks(comparison))
    yield from _about("accepted", _on_acceptance(comparison))
    if excused := sum(case.excused for case in cases):
        topic: Topic = "accepted" if comparison.gates.accept else "routine"
        yield topic, f"The metrics leave out {count(excused, 'case')} accepted or expected to fail."
    yield from _about(None, _on_the_cases(cases))
    yield from _about("behaviour", map(_on_a_tool, tools))
    if has_verdict and (unscored := sum(side.counts()[1] for side in (comparison.candidate, comparison.base) if side)):
        yield None, f"{count(unscored, 'trial')} could not be scored, and counted as neither pass nor failure."
    yield from _about(None, _on_the_metrics(means))
    is_open = any(case.status == "unconfirmed" for case in cases)
    if is_open and comparison.mode is Mode.APART and not (facts.notes or comparison.recheck) and facts.command:
        yield None, "The stored trials cannot settle the unconfirmed cases; `compare --confirm` runs them again."
    if comparison.gates == Gates():
        yield None, NO_GATES


def by_topic(remarks: Iterable[Remark]) -> dict[Topic, tuple[str, ...]]:
    found: defaultdict[Topic, list[str]] = defaultdict(list)
    for topic, sentence in remarks:
        if topic:
            found[topic].append(sentence)
    return {topic: tuple(sentences) for topic, sentences in found.items()}


def _about(topic: Topic | None, sentences: Iterable[str]) -> Iterator[Remark]:
    return ((topic, sentence) for sentence in sentences)


def _on_the_sides(comparison: Comparison) -> Iterator[str]:
    candidate, base, stored = comparison.candidate, comparison.base, comparison.stored
    commit = comparison.facts.base_commit
    if stored and stored.experiment.id == candidate.experiment.id:
        yield "The candidate is the baseline: one experiment was compared with itself."
    if candidate.truncated:
        yield f"A token limit truncated the model's answer in {count(candidate.truncated, 'trial')} of the candidate."
    if gap := candidate.gap:
        lacking = sum(each != NO_CALL_SEEN for each in candidate.gaps.values())
        yield f"Cost or tokens are unknown in {count(lacking, 'case')}, since {gap}."
    if base and base.errors:
        yield f"Errors failed trials of the base: {listed(sorted(base.errors), 2)}."
    if stored and base and contradicts_stored(comparison):
        yield "The candidate passes far more often than the stored baseline did, so the base was run in its place."
    if not stored and commit and commit == candidate.experiment.commit and not candidate.experiment.dirty:
        yield "The base is the commit that is checked out, with no changes: both sides ran the same code."


def _on_reuse(comparison: Comparison) -> Iterator[str]:
    stored, commit = comparison.stored, comparison.facts.base_commit
    is_current = comparison.memory.is_current.any() if comparison.memory else False
    if stored and commit and stored.experiment.commit != commit and not (comparison.is_live() or is_current):
        yield f"The stored baseline is not from the base, {commit[:12]}, so its metrics may differ."
    if earlier := comparison.facts.copied_from:
        yield f"This code was checked before, in experiment {earlier}, and those trials stand. `--fresh` runs it anew."
    if found := comparison.facts.spend.first_difference:
        where = f" after {name(found.after)}" if found.after else ""
        yield (
            f"Stored answers stopped fitting in {count(found.cases, 'case')}, where a request has "
            f"{name(found.sent or '(nothing)')} in place of {name(found.stored or '(nothing)')}{where}."
        )


def _on_the_checks(comparison: Comparison) -> Iterator[str]:
    changes = comparison.facts.changes
    if comparison.mode is Mode.APART and (apart := len(changes.added) + len(changes.changed)):
        yield f"Left out of the comparison: {count(apart, 'case')} that the baseline did not run as written now."
    if changes.removed:
        yield f"This change removes {count(len(changes.removed), 'case')}: {listed([c.id for c in changes.removed])}."
    if changes.changed:
        edited = count(len(changes.changed), "case")
        yield f"This change edits the input or expectations of {edited}: {listed(changes.changed)}."
    if changes.code:
        files = listed([each.file for each in changes.code])
        yield f"This change edits the code of checks, in {files}. Both sides were scored by the new code."


def _on_acceptance(comparison: Comparison) -> Iterator[str]:
    by_reason: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in comparison.gates.accept:
        whole = "a broken baseline" if entry.baseline else "a state that is set up or read anew" if entry.state else ""
        by_reason[entry.reason, whole].append(entry.metric or entry.case or "")
    for (reason, whole), names in by_reason.items():
        what = whole or listed(names, _MOST_ACCEPTED_NAMED)
        yield f"Accepted: {what}" + (f", because {name(reason)}." if reason else ".")


def _on_a_tool(change: ToolChange) -> str:
    verb = "now calls" if change.called_by == "candidate" else "no longer calls"
    where = f"{count(len(change.cases), 'case')} ({listed(change.cases, 3)})"
    return f"The agent {verb} {name(change.tool)} in {where}. No check objects, so this does not block."


def _on_the_cases(cases: Sequence[CaseRow]) -> Iterator[str]:
    if drifted := [case.id for case in cases if case.note is CaseNote.DRIFTED]:
        yield (
            f"Not this change's doing: {listed(drifted)} passed in the stored baseline but now "
            f"{'fails' if len(drifted) == 1 else 'fail'} on the base too. "
            "The provider drifted, the base broke, or the stored pass was luck."
        )
    if fixed := [case.id for case in cases if case.note is CaseNote.UNEXPECTED_PASS]:
        yield f"Expected to fail, but passed: {listed(fixed)}. Remove `expected_failure` to guard the fix."


def _on_the_metrics(means: Means) -> Iterator[str]:
    candidate = means.comparison.candidate
    if silent := [metric for metric in candidate.experiment.metrics if metric not in candidate.metrics]:
        yield f"The suite declares {listed(silent)} under `metrics`, but the agent never returned a value."
    # Resampling cases cannot prove a rise that one case makes, however large, so at least name it.
    for metric in (each.name for each in reversed(BUILT_IN.values()) if each.is_effort):
        before, after = means.of(metric)
        rise = np.nan_to_num(after - before)
        worst = int(rise.argmax())
        if len(rise) > 3 and rise[worst] > np.nansum(before) and after[worst] > 10 * before[worst]:
            was, now = (amount(metric, side[worst]) for side in (before, after))
            yield f"{name(means.comparison.cases[worst].id)} alone more than doubles `{metric}`: {was} → {now}."
            return
