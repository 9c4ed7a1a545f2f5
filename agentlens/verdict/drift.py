"""`drift`'s verdict: that of a plain run, with what fell since the earlier ones."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import CaseRecord, Experiment
from agentlens.core.values import count
from agentlens.stats.drift import Fall, Tallies
from agentlens.verdict.model import FallRow, RunRow, Verdict
from agentlens.verdict.notes import NO_GATES
from agentlens.verdict.phrasing import amount, listed, name

_MOST_DESCRIBED = 50


def without_verdict(verdict: Verdict, cause: str) -> Verdict:
    cause = cause.replace(" Add --resume to go on.", "")
    return replace(verdict, passed=False, exit_code=3, summary="No verdict.", error=cause)


def with_falls(
    verdict: Verdict, falls: Sequence[Fall], runs: Sequence[Experiment], cases: Sequence[CaseRecord], tallies: Tallies
) -> Verdict:
    rows = []
    for fall in falls:
        ran = tallies.trials.sum(axis=1) if fall.case is None else tallies.trials[:, fall.case]
        last_good = runs[ran[: fall.run].nonzero()[0][-1]]
        case = None if fall.case is None else cases[fall.case].id
        rows.append(FallRow(case, fall.before, fall.after, _run_row(last_good), _run_row(runs[fall.run])))
    notes = [_sentence(row) for row in sorted(rows, key=lambda row: row.case is not None)[:_MOST_DESCRIBED]]
    new = [case.id for case, earlier in zip(cases, tallies.trials[:-1].sum(axis=0), strict=True) if not earlier]
    if new and len(runs) > 1:
        notes.append(f"No earlier run has these cases as they are written now: {listed(new)}.")
    return replace(
        verdict,
        passed=not rows,
        exit_code=1 if rows else 0,
        summary=_summary(rows, runs[:-1]),
        notes=(*notes, *(note for note in verdict.notes if note != NO_GATES)),
        falls=tuple(rows),
    )


def _run_row(experiment: Experiment) -> RunRow:
    return RunRow(experiment.id, experiment.commit, experiment.dirty, experiment.created_at)


def _summary(rows: Sequence[FallRow], earlier: Sequence[Experiment]) -> str:
    if not earlier:
        return "There is no earlier run to compare with. This one starts the history."
    history = f"{count(len(earlier), 'earlier run')} since {earlier[0].created_at[:10]}"
    named = [row.case for row in rows if row.case is not None]
    parts = [f"{count(len(named), 'case')} fell ({listed(named)})"] if named else []
    parts += ["the pass rate fell"] * (len(named) < len(rows))
    return f"Drift: {' and '.join(parts)}, against {history}." if rows else f"No fall shows against {history}."


def _sentence(row: FallRow) -> str:
    what = "The suite's pass rate" if row.case is None else name(row.case)
    before, after = (
        run.commit and run.commit[:12] + " plus uncommitted changes" * run.dirty
        for run in (row.last_before, row.first_after)
    )
    where = f", after commit {before} and by {after}" if before != after else f", with the commit still {after}"
    when = f"experiment {row.first_after.experiment} of {row.first_after.created_at[:10]}"
    return (
        f"{what} fell from {amount(PASS_RATE, row.before)} to {amount(PASS_RATE, row.after)}, most likely at "
        f"{when}{where if before and after else ''}."
    )
