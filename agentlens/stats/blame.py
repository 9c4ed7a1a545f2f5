"""Finding the fewest hunks that break a case, when the case is noisy and some subsets of the hunks do not run.

Bisections over ordered hunks only propose a subset. It is named once its own runs show that it breaks the case,
and that it does not with any one hunk left out.
"""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Sequence
from itertools import accumulate
from operator import or_
from typing import NamedTuple, TypeVar

import numpy as np

from agentlens.stats.arrays import Floats
from agentlens.stats.bisection import CERTAINTY, Bisection

Subset = int
"""Bit i is set if hunk i is applied."""
Tally = list[int]
"""Passes and failures."""
Result = TypeVar("Result")
Steps = Generator[Subset, None, Result]

_ENOUGH_TO_PROPOSE = (0.7, 0.95, 0.99, 0.999)
"""For each attempt. A wrong proposal costs only the runs that refute it."""
_UNLIKELY_SHARE = 0.03
_NO_MORE_NEEDED = 0.8
"""The chance, before any run, that the hunks found so far are enough."""
_WHOLE_IS_BROKEN, _REST_IS_BROKEN = 0.8, 0.2
_MOST_COUNTED = 8


def subset_of(hunks: Iterable[int]) -> Subset:
    return sum(1 << hunk for hunk in set(hunks))


def hunks_in(subset: Subset) -> list[int]:
    return [hunk for hunk in range(subset.bit_length()) if subset >> hunk & 1]


class Cause(NamedTuple):
    """Hunks that break the case together."""

    hunks: Subset
    decisive: Subset
    """Those without which the others run and pass. Without any other, they do not run."""
    chance: float


class Search:
    """`steps` yields a subset to run once, and waits for `observe` or `cannot_run`. It may be stopped at any step."""

    def __init__(self, hunks: int, hunches: Sequence[Subset] = ()) -> None:
        """Hunks that others may need should come first. `hunches` are tried before all else."""
        self.whole: Subset = (1 << hunks) - 1
        self.likely: Collection[int] = range(hunks)
        """May be narrowed while the two ends run. The others are tried last, but are not ruled out unseen."""
        self.tallies: defaultdict[Subset, Tally] = defaultdict(lambda: [0, 0])
        self.has_fallen: bool | None = None
        """None until the runs leave no doubt."""
        self.causes: list[Cause] = []
        self.is_rest_harmless = False
        """The change without the causes was shown to pass."""
        self._hunches, self._proposed = list(hunches), self.whole
        self._lacks: dict[Subset, Subset] = {}

    def observe(self, subset: Subset, passed: bool) -> None:
        self.tallies[subset][not passed] += 1

    def cannot_run(self, subset: Subset, lacks: Subset = 0) -> None:
        """`lacks` are absent hunks that may be why. Both ends must run."""
        self._lacks[subset] = lacks
        self.tallies.pop(subset, None)

    def steps(self) -> Steps[None]:
        rest = self.whole
        while cause := (yield from self._cause_among(rest)):
            self.causes.append(cause)
            rest &= ~(cause.decisive or cause.hunks)
            chance = yield from self._chance_of_break(rest, _REST_IS_BROKEN)
            self.is_rest_harmless = chance is not None and chance < 0.5
            if chance is None or self.is_rest_harmless:
                break
        for cause in list(self.causes) if len(self.causes) > 1 and self.is_rest_harmless else ():
            # A line that was only moved breaks the case where it is taken out, but not in the whole change.
            chance = yield from self._chance_of_break(rest | cause.hunks)
            if chance is not None and chance < 0.5 and len(self.causes) > 1:
                self.causes.remove(cause)
                rest |= cause.hunks

    def _cause_among(self, broken: Subset) -> Steps[Cause | None]:
        for enough in _ENOUGH_TO_PROPOSE:
            yield from self._run_ends(min(enough, CERTAINTY))
            if self.has_fallen is False:
                return None
            while self._hunches:
                if (hunch := self._hunches.pop(0)) & broken == hunch and (cause := (yield from self._confirmed(hunch))):
                    return cause
            proposed = yield from self._smallest(broken, enough)
            if cause := (yield from self._confirmed(proposed)):
                return cause
        return None

    def _run_ends(self, enough: float) -> Steps[None]:
        while self.has_fallen is None and (ends := self._ends()).chance_of(1) < enough:
            if ends.is_unchanged:
                self.has_fallen = False
            else:
                yield self._least_run(self.whole, 0)

    def _least_run(self, *subsets: Subset) -> Subset:
        return min(subsets, key=lambda subset: sum(self.tallies[subset]))

    def _smallest(self, broken: Subset, enough: float) -> Steps[Subset]:
        """The hunk that completes the first broken prefix is needed, so it goes to the front, and the rest is cut."""
        order = sorted(hunks_in(broken), key=lambda hunk: hunk not in self.likely)
        needed: set[int] = set()
        while not needed.issuperset(order):
            order = yield from self._first_broken_prefix(order, self._weights(order, needed), enough)
            needed.add(order[-1])
            order = [order[-1], *order[:-1]]
        return subset_of(order)

    def _weights(self, order: Sequence[int], needed: set[int]) -> dict[int, float]:
        others = [hunk for hunk in order if hunk not in needed]
        likely = sum(hunk in self.likely for hunk in others)
        shares = {True: 1 / max(likely, 1), False: _UNLIKELY_SHARE / max(len(others) - likely, 1)}
        weights = {hunk: shares[hunk in self.likely] for hunk in others}
        total, found = sum(weights.values()) or 1, [hunk for hunk in order if hunk in needed]
        weights |= dict.fromkeys(found, total * _UNLIKELY_SHARE)
        return weights | dict.fromkeys(found[-1:], total * _NO_MORE_NEEDED / (1 - _NO_MORE_NEEDED))

    def _first_broken_prefix(self, order: list[int], weights: dict[int, float], enough: float) -> Steps[list[int]]:
        mended: set[Subset] = set()
        while True:
            prefixes = [0, *accumulate((1 << hunk for hunk in order), or_)]
            # The whole order is taken to be broken, so the whole change's runs stand for it.
            chain = [*prefixes[:-1], self.whole]
            tallies = [self.tallies.get(subset, [0, 0]) for subset in chain]
            search = _bisection(tallies, np.array([weights[hunk] for hunk in order]))
            search.runnable = np.array([subset not in self._lacks for subset in chain])
            if (best := search.best()).chance >= enough:
                return order[: best.last]
            place = search.next_commit()
            subset = chain[place]
            while True:
                yield subset
                lacks = self._lacks.get(subset, 0) & prefixes[-1] & ~subset
                if not lacks or subset in mended:
                    break
                mended.add(subset)
                order = [*order[:place], *sorted(order[place:], key=lambda hunk: not lacks >> hunk & 1)]
                place, subset = place + lacks.bit_count(), subset | lacks
                if subset in self._lacks or subset == prefixes[-1]:
                    break

    def _confirmed(self, subset: Subset) -> Steps[Cause | None]:
        """The subset, or a part of it that is enough."""
        self._proposed = subset
        chance, decisive = (yield from self._chance_of_break(subset)), 0
        if chance is None or chance < 0.5:
            return None
        for hunk in hunks_in(subset):
            without = yield from self._chance_of_break(subset & ~(1 << hunk))
            if without is not None and without > 0.5:
                return (yield from self._confirmed(subset & ~(1 << hunk)))
            decisive |= (without is not None) << hunk
            chance *= 1 - (without or 0)
        # Hunks that only need each other, as the halves of a rename do, cannot be left out one at a time.
        for core in [decisive] if decisive else [1 << hunk for hunk in hunks_in(subset)]:
            part = yield from self._runnable(core, subset)
            if part != subset and ((yield from self._chance_of_break(part)) or 0) > 0.5:
                return (yield from self._confirmed(part))
        while (fall := self._chance_of_fall()) < CERTAINTY:
            if self._ends().is_unchanged:
                return None
            yield self._least_run(self.whole, 0)
        # A part may break a case that the whole change does not, as one half of a moved line does.
        if not self.has_fallen and ((yield from self._chance_of_break(self.whole, _WHOLE_IS_BROKEN)) or 0) < 0.5:
            return None
        self.has_fallen = True
        return Cause(subset, decisive, chance * fall)

    def _runnable(self, part: Subset, whole: Subset) -> Steps[Subset]:
        """The part with what it lacks, or the whole where that is not known."""
        while part != whole:
            if part not in self._lacks and not sum(self.tallies[part]):
                yield part
            elif part not in self._lacks:
                break
            else:
                part |= self._lacks[part] & whole & ~part or whole
        return part

    def _chance_of_fall(self) -> float:
        """The proposal was picked to fit the runs, so their evidence is shared among all that could have been."""
        fitted = _bisection(self._pooled()).chance_of(1)
        rivals = self.whole.bit_length() ** min(self._proposed.bit_count(), _MOST_COUNTED)
        return max(self._ends().chance_of(1), fitted / (fitted + rivals * (1 - fitted)))

    def _chance_of_break(self, subset: Subset, prior: float = 0.5) -> Steps[float | None]:
        """Near 0 or near 1; None if it cannot run."""
        while (chance := self._chance_so_far(subset, prior)) is not None and 1 - CERTAINTY < chance < CERTAINTY:
            # Its own runs tell little more than is known of the two rates.
            runs = [sum(tally) for tally in (self.tallies[subset], *self._pooled(subset))]
            yield (subset, 0, self.whole)[runs.index(min(runs))]
        return chance

    def _chance_so_far(self, subset: Subset, prior: float) -> float | None:
        if subset in self._lacks:
            return None
        if not subset or subset == self._proposed == self.whole:
            return float(bool(subset))
        fine, broken = self._pooled(subset)
        return _bisection([fine, self.tallies[subset], broken], np.array([prior, 1 - prior])).chance_of(1)

    def _pooled(self, besides: Subset | None = None) -> tuple[Tally, Tally]:
        """The runs of the subsets that hold no cause, proposed or found, and of those that hold one."""
        causes, pools = [self._proposed, *(cause.hunks for cause in self.causes)], ([0, 0], [0, 0])
        for subset, (passes, failures) in self.tallies.items():
            if subset != besides:
                pool = pools[any(cause & subset == cause for cause in causes)]
                pool[:] = pool[0] + passes, pool[1] + failures
        return pools

    def _ends(self) -> Bisection:
        return _bisection([self.tallies[0], self.tallies[self.whole]])


def _bisection(tallies: Sequence[Tally], weights: Floats | None = None) -> Bisection:
    """With `weights`, the question is only where the rate falls."""
    search = Bisection(len(tallies), weights, is_fall_known=weights is not None)
    search.passes, search.failures = np.array(tallies, dtype=float).T
    return search
