"""Tools that the candidate has begun or ceased to call, in trials that pass all the same."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import Observations
from agentlens.stats.tallies import binomial

_ALPHA = 0.01
_ALPHA_IF_STEADY = 1 / 8
"""For a tool that one side never calls, where no other call varies: three cases that ran once on each side."""


class Shift(NamedTuple):
    tool: str
    is_new: bool
    cases: Mask


class _Use:
    """Counts of a side's passing trials, by case: all of them, and those that called each tool."""

    def __init__(self, cases: int) -> None:
        self.trials: Ints = np.zeros(cases, dtype=np.int64)
        self.calls: defaultdict[str, Ints] = defaultdict(lambda: np.zeros(cases, dtype=np.int64))

    def add(self, side: Observations | None, among: Mask | bool = True) -> "_Use":
        for tools, cases in side.tools.items() if side else ():
            counts = np.bincount(cases, minlength=len(self.trials)) * among
            self.trials += counts
            for tool in tools:
                self.calls[tool] += counts
        return self


def shifts(comparison: Comparison) -> Iterator[Shift]:
    size, memory = len(comparison.cases), comparison.memory
    # What an ancestor of the base did may have been changed by another commit.
    before = _Use(size).add(comparison.base).add(comparison.stored, memory.is_current if memory else True)
    after = _Use(size).add(comparison.candidate).add(comparison.solo)
    compared = (before.trials > 0) & (after.trials > 0)
    varying, noisy = [], False
    for tool in sorted({*before.calls, *after.calls}):
        old, new = before.calls[tool], after.calls[tool]
        if (compared & (old + new > 0) & (old + new < before.trials + after.trials)).any():
            varying.append(tool)
            is_mixed = ((old > 0) & (old < before.trials)) | ((new > 0) & (new < after.trials))
            noisy |= bool(
                is_mixed.any() or ((compared & (old > new)).any() and (compared & (old == 0) & (new > 0)).any())
            )
    for tool in varying:
        for is_new, calling, silent in ((True, after, before), (False, before, after)):
            cases = compared & (calling.calls[tool] > 0) & (silent.calls[tool] == 0)
            is_clear_cut = not noisy and not silent.calls[tool].any()
            alpha = _ALPHA_IF_STEADY if is_clear_cut else _ALPHA / (2 * len(varying))
            if cases.any() and _chance(int(cases.sum()), tool, calling, silent, compared) <= alpha * (1 + 1e-9):
                yield Shift(tool, is_new, cases)


def _chance(found: int, tool: str, calling: _Use, silent: _Use, compared: Mask) -> float:
    """That so many cases have all their calls on one side, if any trial is as likely to make one as another."""
    calls = calling.calls[tool] + silent.calls[tool]
    able = compared & (calls > 0) & (calls <= calling.trials)
    tallies = Counter(zip(*(each[able].tolist() for each in (calls, calling.trials, silent.trials)), strict=True))
    chances: Floats = np.ones(1)
    for (made, ours, theirs), cases in tallies.items():
        chances = np.convolve(chances, binomial(cases, math.comb(ours, made) / math.comb(ours + theirs, made)))
    return float(chances[found:].sum())
