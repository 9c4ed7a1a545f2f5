"""One side's trials as numbers: small enough to hold for any suite, while the traces stay in the store."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import Experiment, Failure, Summary
from agentlens.stats.arrays import Floats, Ints, Mask, Outcomes, ratio
from agentlens.worker.unseen import NO_CALL_SEEN

PASSED, FAILED, UNSCORED, NOT_RUN = 1, 0, -1, -2
MOST_UNSCORED = 0.05
"""Past this share, the scored trials no longer stand for the rest."""
ERROR = "(error)"
"""In place of a check's name: the agent raised, crashed or timed out."""
_ERRORS_KEPT = 20
_triple = struct.Struct("3d").pack


class Observations:
    def __init__(self, experiment: Experiment, cases: int) -> None:
        self.experiment, self.cases = experiment, cases
        self.clear()

    def clear(self) -> None:
        cases = self.cases
        self._outcomes: Outcomes = np.full((cases, 1), NOT_RUN, dtype=np.int8)
        # Flat (case, repetition, value) triples, since few cases have many repetitions or every metric.
        self._series: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self.answered: Mask = np.zeros(cases, dtype=bool)
        """Cases in which some scored trial ended without an error."""
        self.called_model: Mask = np.zeros(cases, dtype=bool)
        self.replayed: Mask = np.zeros(cases, dtype=bool)
        """Cases whose latest trial got all its model answers from a recording."""
        self._replays: list[tuple[int, int]] = []
        self.trajectories: dict[tuple[int, int], str] = {}
        """By case and repetition."""
        self.replays_left: Ints = np.zeros(cases, dtype=np.int64)
        self.labels: list[tuple[int, int, str, str, str]] = []
        """The case, the repetition, the check, and the expected and the predicted class."""
        self.errors: dict[str, int] = {}
        """The first few distinct ones, each with a case that raised it."""
        self.failures: dict[int, dict[int, Failure]] = {}
        """By case and repetition."""
        self.first_unscored: tuple[int, int, str] | None = None
        """Its repetition, case and cause."""
        self.tools: defaultdict[tuple[str, ...], array[int]] = defaultdict(lambda: array("q"))
        """By the tools that they called, the case of each trial that passed."""
        self.truncated = 0
        self.gaps: dict[int, str] = {}
        """By case, why its tokens or its cost are unknown."""

    def add(self, case: int, repetition: int, passed: bool | None, summary: Summary) -> None:
        self._widen(repetition + 1)
        self._outcomes[case, repetition] = UNSCORED if passed is None else PASSED if passed else FAILED
        for metric, value in summary.measures.items():
            self._series[metric].frombytes(_triple(case, repetition, value))
        if summary.tools is not None:
            self.tools[summary.tools].append(case)
        if summary.labels:
            self.labels += [(case, repetition, *each) for each in summary.labels]
        if summary.called_model:
            self.called_model[case], self.replayed[case] = True, summary.replayed
            self.truncated += summary.truncated
            self.add_trajectory(case, repetition, summary)
        if summary.gap and self.gaps.get(case, NO_CALL_SEEN) == NO_CALL_SEEN:
            self.gaps[case] = summary.gap
        if passed is None:
            unscored = repetition, case, summary.unscored or ""
            self.first_unscored = min(self.first_unscored or unscored, unscored)
        elif not (summary.failure and summary.failure.error):
            self.answered[case] = True
        elif len(self.errors) < _ERRORS_KEPT:
            self.errors.setdefault(summary.failure.error, case)
        if summary.failure:
            self.failures.setdefault(case, {})[repetition] = summary.failure

    def add_trajectory(self, case: int, repetition: int, summary: Summary) -> None:
        self.replays_left[case] = summary.replays_left
        if summary.trajectory:
            self.trajectories[case, repetition] = summary.trajectory
        if summary.replayed:
            self._replays.append((case, repetition))

    def add_many(self, cases: Ints, repetitions: Ints, passed: Outcomes, measures: Mapping[str, Floats]) -> None:
        self._widen(int(repetitions.max(initial=0)) + 1)
        self._outcomes[cases, repetitions], self.answered[cases] = passed, True
        for metric, values in measures.items():
            self._series[metric].frombytes(np.column_stack((cases, repetitions, values)).astype(float).tobytes())

    def _widen(self, width: int) -> None:
        missing = width - self._outcomes.shape[1]
        if missing > 0:
            self._outcomes = np.hstack((self._outcomes, np.full((self.cases, missing), NOT_RUN, dtype=np.int8)))

    @property
    def metrics(self) -> list[str]:
        return [PASS_RATE, *self._series]

    def outcomes(self, width: int | None = None) -> Outcomes:
        """Cases by repetitions."""
        self._widen(width or 0)
        return self._outcomes[:, :width]

    def replayed_at(self, width: int | None = None) -> Mask:
        """Cases by repetitions: the trials that got all their model answers from a recording."""
        self._widen(width or 0)
        replayed = np.zeros(self._outcomes.shape, dtype=bool)
        replayed[tuple(np.array(self._replays, dtype=np.int64).reshape(-1, 2).T)] = True
        return replayed[:, :width]

    def check_outcomes(self, case: int, check: str, width: int) -> Outcomes:
        """One check's, by repetition. An error fails every check, and ERROR stands for no other."""
        outcomes: Outcomes = self.outcomes(width)[case].copy()
        for repetition, failure in self.failures.get(case, {}).items():
            if repetition < width and (failure.checks or failure.error):
                outcomes[repetition] = FAILED if failure.error or check in failure.checks else PASSED
        return outcomes

    def failure_shares(self, case: int, rounds: int | None) -> dict[str, float]:
        """Of each check that failed, the share of the case's scored trials in which it did."""
        failures = [each for at, each in self.failures.get(case, {}).items() if rounds is None or at < rounds]
        if not failures:
            return {}
        trials = int((self._outcomes[case, :rounds] >= FAILED).sum())
        checks = {check for each in failures for check in (*each.checks, *[ERROR] * bool(each.error))}
        return {check: sum(bool(f.error) or check in f.checks for f in failures) / trials for check in checks}

    def last_failure(self, case: int) -> Failure:
        failures = self.failures.get(case)
        return failures[max(failures)] if failures else Failure()

    def depth(self) -> Ints:
        """How many repetitions of each case have run, up to its first gap."""
        depth: Ints = np.logical_and.accumulate(self._outcomes != NOT_RUN, axis=1).sum(axis=1)
        return depth

    def missing(self, depth: Ints) -> tuple[Ints, Ints]:
        """The cases and repetitions that must still run for each case to reach its `depth`."""
        outcomes = self.outcomes(int(depth.max(initial=0)))
        cases, repetitions = np.nonzero((outcomes == NOT_RUN) & (np.arange(outcomes.shape[1]) < depth[:, None]))
        return cases, repetitions

    def tally(self, rounds: int | None = None) -> tuple[Ints, Ints]:
        """Passes and scored trials of each case, in its first `rounds` repetitions."""
        outcomes = self._outcomes[:, :rounds]
        return (outcomes == PASSED).sum(axis=1), (outcomes >= FAILED).sum(axis=1)

    def counts(self, rounds: int | None = None) -> tuple[int, int]:
        """Trials, and how many of them are unscored."""
        outcomes = self._outcomes[:, :rounds]
        return int((outcomes != NOT_RUN).sum()), int((outcomes == UNSCORED).sum())

    def has_too_many_unscored(self, rounds: int | None = None, other_cases: int = 0) -> bool:
        """The limit is for the whole suite, of which other shards may hold `other_cases`."""
        trials, unscored = self.counts(rounds)
        return unscored > MOST_UNSCORED * trials * (1 + other_cases / self.cases)

    def values(self, metric: str, rounds: int | None = None, skipped: int = 0) -> tuple[Ints, Floats]:
        """The case and the value of each measurement."""
        triples = np.array(self._series.get(metric, ()), dtype=float).reshape(-1, 3)
        if rounds is not None:
            triples = triples[(triples[:, 1] < rounds) & (triples[:, 1] >= skipped)]
        return triples[:, 0].astype(np.int64), triples[:, 2]

    def means(self, metric: str, rounds: int | None = None, skipped: int = 0) -> Floats:
        """Each case's mean, NaN where it has no value. Its first `skipped` repetitions are left out."""
        if metric == PASS_RATE:
            return ratio(*np.subtract(self.tally(rounds), self.tally(skipped)))
        cases, values = self.values(metric, rounds, skipped)
        return ratio(np.bincount(cases, values, self.cases), np.bincount(cases, minlength=self.cases))

    def means_at(self, metric: str, repetitions: Ints) -> Floats:
        """As `means`, over the repetitions in each case's row."""
        table = np.full(self._outcomes.shape, np.nan)
        if metric == PASS_RATE:
            table = np.where(self._outcomes >= FAILED, self._outcomes, table)
        else:
            cases, at, values = np.array(self._series.get(metric, ()), dtype=float).reshape(-1, 3).T
            table[cases.astype(np.int64), at.astype(np.int64)] = values
        means: Floats = np.take_along_axis(table, repetitions, axis=1).mean(axis=1)
        return means

    def unmeasured(self, metric: str, rounds: int | None) -> Mask:
        """Cases that were answered, but have no value. Where others call a model, one that calls none needs none."""
        lacks, missed, silent = np.isnan(self.means(metric, rounds)), *np.zeros((2, self.cases), dtype=bool)
        for case, gap in self.gaps.items():
            (silent if gap == NO_CALL_SEEN else missed)[case] = True
        needs = self.called_model | missed if self.called_model.any() else ~silent | lacks.all()
        unknown: Mask = self.answered & lacks & needs
        return unknown

    @property
    def gap(self) -> str | None:
        """Why the first case that is known to lack its tokens or its cost does."""
        return next((gap for _, gap in sorted(self.gaps.items()) if gap != NO_CALL_SEEN), None)
