"""The candidate alone against memory: which cases are suspects, whether the suite leans down, and what to run next.

Nothing here can block a change, so its bounds only trade runs against power. Fresh pairs carry the guarantee.
"""

from functools import cached_property

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.memory import MOST_TRIALS, RATES, Memory, failed_in, likelihood
from agentlens.stats.observations import FAILED, UNSCORED, Observations

FADE = 0.15
"""The relative fall in the pass rate that is pursued even when it barely shows."""

# A case breaks outright, or halves. One that mostly fails anyway has too little to lose.
_OUTRIGHT, _OUTRIGHT_SHARE = 0.02, 0.65
_CAN_BREAK = np.clip((RATES - 0.4) / 0.25, 0, 1)
_CAN_HALVE = np.clip((RATES - 0.75) / 0.2, 0, 1)
_CLEARED_ODDS, _SUSPECT_ODDS = 1.0, 40.0
_CLEARED_ODDS_IF_NEVER_PASSED, _THIN_MEMORY = 0.25, 2.0
"""Thin memory leaves most failures in some doubt, and pursuing them all would cost too much."""
_BROKE_BEFORE_ODDS = 60.0
_MASS_BREAK_ODDS, _MASS_BREAK_CASES = 4.0, 10
_NEW_CHECK_FAILURES = 3
_MOST_DRAWS = 14

_LEANING, _LEANING_AT_LAST, _NOT_LEANING = 3.2, 1.0, -2.3
"""Logarithms of the odds of a fade."""
_ROOM_FOR_LUCK = 1.0
_MOST_LEANING_DRAWS = 7
_WORTH_A_RUN = 0.3
"""Of what the most telling case tells."""
_BETTER_THAN_MEMORY_Z, _BETTER_THAN_UNSTEADY_MEMORY_Z = 2.8, 1.5
"""Memory in which no case is steady may well have lost passes to an outage."""
_STEADY = 0.85


class Screening:
    """As the trials stand. Make a new one after more."""

    def __init__(
        self, memory: Memory, first: Observations, solo: Observations, repetitions: int, broke_before: Mask
    ) -> None:
        """`first` has the candidate's first `repetitions` of each case, and `solo` its further trials alone.

        `broke_before` are the cases that the branch's last check confirmed.
        """
        self._memory, self._solo, self._repetitions = memory, solo, repetitions
        self._first, self._broke_before, cases = first, broke_before, first.cases
        self.passes, self.draws = np.sum([first.tally(repetitions), solo.tally()], axis=0)
        """Without the trials that only repeated a remembered one."""
        self._first_passes, self._first_draws = first.tally(repetitions)
        self._got_worse, self._has_repeated = np.zeros((2, cases), dtype=bool)
        self.repeated = np.full((cases, repetitions), -1)
        """For each first trial that repeated one of `memory.latest`, the place of that."""
        self.replayed_all = first.replayed_at(repetitions).all(axis=1)
        self.replayed_all &= solo.replayed_at().sum(axis=1) == solo.depth()
        self._new_failures: dict[int, list[frozenset[str]]] = {}
        for side, width in ((first, repetitions), (solo, solo.outcomes().shape[1])):
            self._read(side, width)
        # No request or outcome has changed in these. Other branches' answers, which they may have replayed too, say
        # no more of this change than the base's do.
        self.is_untouched: Mask = self.replayed_all & self._has_repeated & ~self._got_worse
        for counts in (self.passes, self.draws, self._first_passes, self._first_draws):
            counts[self.is_untouched] = 0

    def _read(self, side: Observations, width: int) -> None:
        repeats, outcomes = set(), side.outcomes().tolist()
        passes, draws = [0] * side.cases, [0] * side.cases
        for (case, at), name in side.trajectories.items():
            known = self._memory.trajectories.get(name) or self._memory.cleared.get(name)
            if at < width and known and outcomes[case][at] >= FAILED:
                if outcomes[case][at]:
                    passes[case] += 1
                elif known.failed is None or not failed_in(side.failures.get(case, {}).get(at)) <= known.failed:
                    self._got_worse[case] = True
                draws[case] += 1
                repeats.add((case, at))
                if side is self._first:
                    self.repeated[case, at] = -1 if known.repetition is None else known.repetition
        self._has_repeated |= np.array(draws) > 0
        self.passes -= passes
        self.draws -= draws
        if side is self._first:
            self._first_passes -= passes
            self._first_draws -= draws
        for case, failures in side.failures.items():
            if known_checks := self._memory.failed_checks.get(case):
                new = (
                    failed_in(it) - known_checks
                    for at, it in failures.items()
                    if at < width and (case, at) not in repeats
                )
                self._new_failures.setdefault(case, []).extend(filter(None, new))

    @cached_property
    def _odds_of_break(self) -> Floats:
        chances = self._memory.chances
        unchanged = (chances * likelihood(self.passes, self.draws, RATES)).sum(axis=1)
        outright = chances @ _CAN_BREAK * likelihood(self.passes, self.draws, np.array([_OUTRIGHT]))[:, 0]
        halved = (chances * _CAN_HALVE * likelihood(self.passes, self.draws, RATES / 2)).sum(axis=1)
        odds: Floats = (_OUTRIGHT_SHARE * outright + (1 - _OUTRIGHT_SHARE) * halved) / unchanged
        has_a_sign = (self.passes < self.draws) | (self._broke_before & (self.draws > 0))
        # One lucky pass must not clear a case that broke on the last push. Many such cases cannot all be lucky.
        odds *= 1 + self._broke_before * _BROKE_BEFORE_ODDS / max(self._broke_before.sum(), 1)
        return np.where(has_a_sign & (self._memory.tally[1] > 0), odds, 0)

    @cached_property
    def _new_check_failures(self) -> Ints:
        """How often a check that memory never saw fail has failed, if it did so in every draw."""
        failures: Ints = np.zeros_like(self.draws)
        for case, new in self._new_failures.items():
            failures[case] = len(new) * (len(new) == self.draws[case] and bool(new and frozenset.intersection(*new)))
        return failures

    @cached_property
    def suspects(self) -> Mask:
        odds, never_passed = self._odds_of_break, self.passes == 0
        suspects: Mask = self._got_worse | (self._new_check_failures >= _NEW_CHECK_FAILURES)
        suspects |= self._broke_before & (self.passes < self.draws)
        suspects |= (odds >= _SUSPECT_ODDS) & (self.draws - self.passes > 1)
        suspects |= (self.draws >= self._repetitions + _MOST_DRAWS) & (odds >= 1)
        # So many at once need no further run alone to be worth the base's.
        expected = (1 - self._memory.rates) @ (self._memory.rates > 0.7)
        if (likely := never_passed & (odds >= _MASS_BREAK_ODDS)).sum() >= _MASS_BREAK_CASES + 3 * expected:
            suspects |= likely
        return suspects

    @cached_property
    def to_ask_the_base(self) -> Mask:
        """The suspects, and failures that memory cannot excuse: the base may have mended the case since."""
        memory, outcomes = self._memory, self._first.outcomes(self._repetitions)
        is_known = memory.is_current & memory.latest.answered & (memory.tally[1] > 1)
        is_unscored = (outcomes == UNSCORED).all(axis=1) & (memory.tally[0] > 0)
        has_failed = (outcomes == FAILED).any(axis=1) & ~(memory.is_current & (self.passes > 0))
        asked: Mask = self.suspects | is_unscored | (has_failed & ~is_known)
        return asked

    @cached_property
    def contradicts_memory(self) -> bool:
        """Whether the candidate does far better. Memory may be from an outage, so its failures excuse nothing."""
        rates, trials = self._memory.rates, self._first_draws * (self._memory.tally[1] > 0)
        surplus = (self._first_passes * (trials > 0) - trials * rates).sum()
        doubt = self._memory.chances @ RATES**2 - rates**2
        variance = trials @ (rates * (1 - rates)) + (trials * (trials - 1)) @ doubt
        z = _BETTER_THAN_MEMORY_Z if (rates > _STEADY).any() else _BETTER_THAN_UNSTEADY_MEMORY_Z
        return bool(surplus >= 2 and surplus > z * np.sqrt(variance))

    def to_replay(self) -> Mask:
        """Further trajectories cost nothing, and cover a case's rarer paths."""
        left = np.where(self._solo.depth() > 0, self._solo.replays_left, self._first.replays_left)
        wanted: Mask = self.replayed_all & (left > 0) & ~self.suspects & (self._solo.depth() < MOST_TRIALS)
        return wanted

    def to_pursue(self) -> Mask:
        never_passed = _CLEARED_ODDS_IF_NEVER_PASSED + _THIN_MEMORY / np.maximum(self._memory.tally[1], 5)
        is_open = self._odds_of_break > np.where(self.passes == 0, never_passed, _CLEARED_ODDS)
        is_open |= self._new_check_failures > 0
        is_open &= self.draws < self._repetitions + _MOST_DRAWS
        wanted: Mask = is_open & ~self.suspects & self._may_run_again
        return wanted

    @property
    def _may_run_again(self) -> Mask:
        """Trials that are unscored, or only repeat, must not be asked for without end."""
        trials, unscored = self._solo.depth(), (self._solo.outcomes() == UNSCORED).sum(axis=1)
        may: Mask = (trials < MOST_TRIALS + _MOST_DRAWS) & (unscored < 2)
        return may

    def _may_fade(self, counted: Mask) -> Mask:
        may: Mask = counted & (self.draws > 0) & (self._memory.tally[1] > 0)
        return may

    def _log_odds_of_fade(self, cases: Mask) -> float:
        chances, passes, draws = self._memory.chances[cases], self.passes[cases], self.draws[cases]
        faded, same = ((chances * likelihood(passes, draws, it)).sum(axis=1) for it in (RATES * (1 - FADE), RATES))
        by_case = np.log(faded / same)
        # One break is no fade, and gets pairs of its own.
        return float(by_case.sum() - by_case[(self.suspects & (self.passes == 0))[cases]].max(initial=0))

    def leans_down(self, counted: Mask) -> bool:
        """Once `to_weigh` asks for no more."""
        return self._log_odds_of_fade(self._may_fade(counted)) > _LEANING_AT_LAST

    def to_weigh(self, counted: Mask) -> Mask:
        """While the suite may have faded, the cases whose next run would say most about it."""
        cases, rates = self._may_fade(counted), self._memory.rates
        faded = rates * (1 - FADE)
        telling = cases * (rates * np.log(rates / faded) + (1 - rates) * np.log((1 - rates) / (1 - faded)))
        # A small suite never reaches the usual bound, and need only look about as an unchanged one would.
        least = np.clip(_ROOM_FOR_LUCK - 1.5 * telling.sum(), _NOT_LEANING, 0)
        has_a_sign = (cases & (self.passes < self.draws) & (rates > 0.4)).any()
        is_open = has_a_sign and least < self._log_odds_of_fade(cases) < _LEANING
        wanted: Mask = cases & (telling >= _WORTH_A_RUN * telling.max()) & self._may_run_again
        wanted &= ~self.suspects & (self.draws < self._repetitions + _MOST_LEANING_DRAWS) & is_open
        return wanted
