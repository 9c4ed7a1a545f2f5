"""What a verdict protects, and when the trials are too weak to give one."""

from collections.abc import Sequence

import numpy as np

from agentlens.core.records import Mode, NoteKind
from agentlens.core.values import count, shorten
from agentlens.stats.causes import Cause, causes_of, never_passing
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.controls import contradicts_stored, stopped_working
from agentlens.stats.observations import MOST_UNSCORED
from agentlens.verdict.model import BROKEN, CaseRow, GateRow
from agentlens.verdict.phrasing import listed, name

_MOST_CAUSES = 5
_CAUSES = {
    "error": "with the error {text}",
    "caught": "after the agent met {text}",
    "stock_reply": "with the reply {text}",
    "checks": "on {text}",
    "excused": "as accepted or expected",
}
_SHARED = (
    "Trials share {cause}, so one may repeat what another left there. Keep it in a git-ignored file that is not "
    "carried, or in the temporary or cache folder. If it holds no answers, list it under `shared_files` in the suite."
)
WEAKNESSES: dict[NoteKind, str] = {
    "shared_file": _SHARED,
    "carried_from_change": (
        "Both sides got the checkout's {cause}, which this change's edits to {cases} may have made. "
        "Make it on each side with `build:`, and take it out of `carry`."
    ),
    "started_without": (
        "Both sides started without the git-ignored {cause}, and made their own. "
        "If the agent needs what the checkout has there, list it under `carry` in the suite."
    ),
    "dependency_untested": (
        "This change's {cause} moves {cases} to another version, but both sides ran on the earlier one. "
        "Give each side its own with `--install auto`."
    ),
    "dependency_shared": (
        "This change's {cause} moves {cases} to another version, and the base ran on that too. "
        "Give each side its own with `--install auto`."
    ),
}


class Protection:
    def __init__(self, comparison: Comparison, cases: Sequence[CaseRow]) -> None:
        self._comparison, self.is_compared = comparison, comparison.mode is not Mode.ALONE
        broken = comparison.among({case.id for case in cases if case.status in BROKEN})
        self.unprotected = never_passing(comparison) & ~broken
        self.causes = causes_of(comparison, self.unprotected)
        is_scored = (comparison.candidate.tally()[1] > 0) & (comparison.baseline_tally()[1] > 0)
        self.protected = int((is_scored & ~self.unprotected).sum())

    def ids(self, cases: Sequence[int]) -> tuple[str, ...]:
        return tuple(self._comparison.cases[case].id for case in cases)

    def sentences(self) -> list[str]:
        """One for each of the commonest causes."""
        rest = [case for cause in self.causes[_MOST_CAUSES:] for case in cause.cases]
        others = [f"{self._subject(rest)} in other ways: {listed(self.ids(rest))}."] if rest else []
        return [*map(self._sentence, self.causes[:_MOST_CAUSES]), *others]

    def _sentence(self, cause: Cause) -> str:
        how = _CAUSES[cause.kind].format(text=name(shorten(" ".join(cause.text.split()), 200) or "(empty)"))
        how = "" if cause.kind == "checks" and not cause.text else f", {how}"
        return f"{self._subject(cause.cases)}{how}: {listed(self.ids(cause.cases))}."

    def _subject(self, cases: Sequence[int]) -> str:
        return (
            f"{count(len(cases), 'case')} {'fails' if len(cases) == 1 else 'fail'}{' on both sides' * self.is_compared}"
        )

    def collapse(self) -> str | None:
        """Why a break could not have shown in most of the suite."""
        counted, failing = self._comparison.counted.sum(), (self.unprotected & self._comparison.counted).sum()
        broken_down = sum(len(cause.cases) for cause in self.causes if cause.is_breakdown)
        if 2 * broken_down > counted:
            opening = f"The agent gave no real answer in {broken_down:,} of {count(int(counted), 'case')}"
        elif failing and failing == counted:
            opening = f"No case passes{' on either side' * self.is_compared}"
        else:
            return None
        remedy = "Fix the cause and run again, or give cases that are known to fail `expected_failure: true`."
        return "\n".join([f"{opening}, so a break could not show. {remedy}", *self.sentences()])

    def weakness(self) -> str | None:
        """A file that kept the two sides from being told apart."""
        failing, counted = (self.unprotected & self._comparison.counted).sum(), self._comparison.counted.sum()
        matters = {"shared_file": True, "carried_from_change": failing > 0, "started_without": 2 * failing > counted}
        matters |= {"dependency_untested": True, "dependency_shared": failing > 0}
        note = next((note for note in self._comparison.facts.notes if matters.get(note.kind)), None)
        return WEAKNESSES[note.kind].format(cause=name(note.cause), cases=listed(note.cases)) if note else None


def too_little_scored(means: Means) -> str | None:
    comparison = means.comparison
    sides = ("candidate", comparison.candidate, means.rounds), ("baseline", means.baseline, means.baseline_rounds)
    for whose, side, rounds in sides:
        if side and side.first_unscored and side.has_too_many_unscored(rounds, comparison.facts.other_cases):
            (trials, unscored), (_, case, cause) = side.counts(rounds), side.first_unscored
            return (
                f"{unscored:,} of the {whose}'s {count(trials, 'trial')} could not be scored, and the limit is "
                f"{MOST_UNSCORED:.0%}. Fix the cause and run again.\n"
                f"The first was `{comparison.cases[case].id}`: {cause}"
            )
    return None


def unfinished(comparison: Comparison, failed: bool) -> str | None:
    """A run that was cut short may fail a gate, once every case has had its turn, but it never passes."""
    if not comparison.facts.stopped:
        return None
    sides = [comparison.candidate, comparison.base if comparison.mode is Mode.PAIRED else None]
    if failed and all(side.depth().min() >= comparison.screening for side in sides if side):
        return None
    remedy = " Add --resume to go on." * (comparison.mode is not Mode.APART and bool(comparison.facts.spend.trials))
    return f"The run stopped before the answer was in: {comparison.facts.stopped}.{remedy}"


def too_weak(
    comparison: Comparison, protection: Protection, cases: Sequence[CaseRow], gates: Sequence[GateRow]
) -> str | None:
    """Why the gates' results are no answer. A break that was found stands, whatever else could not be seen."""
    failed = [gate for gate in gates if gate.status == "fail"]
    if comparison.candidate.experiment.shard:
        return None
    if comparison.mode is Mode.ALONE:  # A plain run only reports; a check or a new baseline must have tested something.
        is_relied_on = comparison.candidate.experiment.role in ("candidate", "baseline")
        return protection.collapse() if is_relied_on and not failed else None
    if all(case.delta is None for case in cases):
        return "The two experiments have no case in common with the same expectations. Run the baseline again."
    if any(gate.kind == "counter" for gate in failed):
        return None
    if reason := _world_stopped(comparison) or protection.collapse():
        return reason
    return None if failed else protection.weakness() or _stored_unsound(comparison) or _open(comparison, cases, gates)


def _world_stopped(comparison: Comparison) -> str | None:
    controls = np.flatnonzero(stopped_working(comparison)).tolist()
    if not (controls and comparison.base):
        return None
    failure, unscored = comparison.base.last_failure(controls[0]), comparison.base.first_unscored
    how = failure.error or failure.caught or failure.reply or (unscored[2] if unscored else "")
    return (
        f"Something stopped working during the run: {listed([comparison.cases[each].id for each in controls])} passed "
        "at first, and then failed on the base every time. Cases that failed on both sides may hide a break. "
        f"Check the provider, its spend limit and the agent's backends, and run again.\n{how}"
    ).strip()


def _stored_unsound(comparison: Comparison) -> str | None:
    if comparison.mode is Mode.STORED and contradicts_stored(comparison) and never_passing(comparison).any():
        return (
            "Most cases that fail in the stored baseline pass now, so its failures cannot excuse the others. "
            "Give --base, or store the baseline again."
        )
    return None


def _open(comparison: Comparison, cases: Sequence[CaseRow], gates: Sequence[GateRow]) -> str | None:
    if not any(gate.status == "skip" and gate.actual is not None for gate in gates):
        return None
    ids = listed([case.id for case in cases if case.is_doubtful and not case.excused])
    if comparison.base or comparison.recheck:
        unscored = (side.first_unscored for side in (comparison.candidate, comparison.base) if side)
        errors = (min(side.errors) for side in (comparison.base,) if side and side.errors)
        cause = next((each[2] for each in unscored if each), None) or next(errors, "")
        return (
            f"Cannot tell whether {ids} broke: the runs that would settle it could not be scored, or failed on the "
            f"base too. Fix the cause and run again.\n{cause}"
        ).strip()
    return (
        f"Cannot tell whether {ids} broke: other cases flip as well, so noise would look the same. To settle it, use "
        "`compare --confirm` or `check --base`, or run both sides with more repetitions."
    )
