"""Finding the commit that broke a case, when neither the good commits nor the bad ones are sure to show it."""

from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, log_likelihood

CERTAINTY = 0.99
_RATES = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_LEAST_FALL = 0.25


class Located(NamedTuple):
    """The culprit is one of `first` to `last`: several only where the commits between cannot be run."""

    first: int
    last: int
    chance: float


class Bisection:
    """Bayesian. Commit 0 is the good end; the pass rate falls once, at an unknown commit, or never."""

    MOST_RUNS = 400

    def __init__(self, commits: int, weights: Floats | None = None, is_fall_known: bool = False) -> None:
        """`weights` say how likely each commit from 1 is to be the culprit, before any run."""
        weights = np.ones(commits - 1) if weights is None else weights
        self._log_prior, self._is_fall_known = np.log(weights / weights.sum())[:, None], is_fall_known
        self.passes, self.failures = np.zeros((2, commits))
        self.runnable = np.ones(commits, dtype=bool)
        before, after = np.meshgrid(_RATES, _RATES)
        falls = before - after >= _LEAST_FALL
        self._before, self._after = before[falls], after[falls]

    def observe(self, commit: int, passed: bool) -> None:
        (self.passes if passed else self.failures)[commit] += 1

    def _posterior(self) -> tuple[Floats, float]:
        """By first bad commit (from 1) and pair of rates; and the chance that nothing changed."""
        passes, failures = self.passes.cumsum()[:, None], self.failures.cumsum()[:, None]
        fell = log_likelihood(passes[:-1], failures[:-1], self._before)
        fell += log_likelihood(passes[-1] - passes[:-1], failures[-1] - failures[:-1], self._after)
        fell += self._log_prior - np.log(len(self._after))
        same = log_likelihood(passes[-1], failures[-1], _RATES) - np.log(len(_RATES))
        same -= np.inf if self._is_fall_known else 0
        top = max(fell.max(), same.max())
        fell, unchanged = np.exp(fell - top), np.exp(same - top).sum()
        return fell / (fell.sum() + unchanged), float(unchanged / (fell.sum() + unchanged))

    @property
    def is_found(self) -> bool:
        return self.best().chance >= CERTAINTY

    @property
    def is_unchanged(self) -> bool:
        return self._posterior()[1] >= CERTAINTY

    def chance_of(self, commit: int) -> float:
        return float(self._posterior()[0][commit - 1].sum())

    def best(self) -> Located:
        stretch = self.runnable.cumsum()[:-1]  # Culprits with no runnable commit between them cannot be told apart.
        chances = np.bincount(stretch, self._posterior()[0].sum(axis=1))
        members = np.flatnonzero(stretch == chances.argmax()) + 1
        return Located(int(members[0]), int(members[-1]), float(chances.max()))

    def next_commit(self) -> int:
        """The one whose next result tells most about where the fall is."""
        fell, unchanged = self._posterior()
        if unchanged > 0.2:  # First see that there is a fall at all.
            runs = self.passes + self.failures
            return 0 if runs[0] <= runs[-1] else len(runs) - 1
        weights = fell.sum(axis=1) + 1e-300
        if_good, if_bad = fell @ self._before, fell @ self._after

        def at_each_commit(good: Floats, bad: Floats) -> Floats:
            """Commit i is still good for the culprits after it."""
            total: Floats = np.append(good[::-1].cumsum()[::-1], 0) + np.append(0, bad.cumsum())
            return total

        doubt = _entropy(at_each_commit(if_good, if_bad) / weights.sum()) * weights.sum()
        noise = at_each_commit(weights * _entropy(if_good / weights), weights * _entropy(if_bad / weights))
        return int(np.where(self.runnable, doubt - noise, -1).argmax())


def _entropy(chances: Floats) -> Floats:
    chances = chances.clip(1e-12, 1 - 1e-12)
    entropy: Floats = -chances * np.log(chances) - (1 - chances) * np.log1p(-chances)
    return entropy
