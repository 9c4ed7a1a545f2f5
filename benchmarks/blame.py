"""`blame`'s search on simulated pull requests of 16 hunks: python -m benchmarks.blame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agentlens.stats.bisection import Bisection
from agentlens.stats.blame import Search, Subset, subset_of

HUNKS, ATTEMPTS = 16, 200
Causes = Callable[[list[int]], list[Subset]]
"""From the hunks in a random order."""
SHAPES: dict[str, Causes] = {
    "One hunk": lambda hunks: [subset_of(hunks[:1])],
    "Two hunks, only together": lambda hunks: [subset_of(hunks[:2])],
    "Either of two hunks": lambda hunks: [subset_of(hunks[:1]), subset_of(hunks[1:2])],
    "No hunk": lambda hunks: [],
}


class Attempt(NamedTuple):
    is_right: bool
    names_innocent: bool
    runs: int


def attempt(seed: int, shape: Causes, before: float, after: float, hunks: int = HUNKS) -> Attempt:
    generator = np.random.default_rng(seed)
    causes, search, runs = shape(generator.permutation(hunks).tolist()), Search(hunks), 0
    for runs, subset in enumerate(search.steps(), 1):
        is_broken = any(cause & subset == cause for cause in causes)
        search.observe(subset, generator.random() < (after if is_broken else before))
        if runs == Bisection.MOST_RUNS:
            break
    named = [cause.hunks for cause in search.causes]
    return Attempt(sorted(named) == sorted(causes), any(each & ~sum(causes) for each in named), runs)


if __name__ == "__main__":
    print(f"| What breaks the case | Pass rate | Right, of {ATTEMPTS} | Names an innocent hunk | Median runs |")
    print("|---|---|---|---|---|")
    settings = [(name, 0.9, 0.1) for name in SHAPES]
    for name, *rates in (*settings, ("One hunk", 1, 0), ("One hunk", 0.9, 0.4), ("One hunk", 0.7, 0.3)):
        right, wrong, runs = np.array([attempt(seed, SHAPES[name], *rates) for seed in range(ATTEMPTS)]).T
        falls = f"{rates[0]}" if name == "No hunk" else f"{rates[0]} to {rates[1]}"
        print(f"| {name} | {falls} | {right.mean():.1%} | {wrong.mean():.1%} | {np.median(runs):.0f} |", flush=True)
