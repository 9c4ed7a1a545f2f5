"""`bisect`'s search on simulated histories of 32 commits: python -m benchmarks.bisection."""

import numpy as np

from agentlens.stats.bisection import Bisection

COMMITS, ATTEMPTS = 32, 500


def attempt(generator: np.random.Generator, before: float, after: float) -> tuple[bool, int]:
    """Whether the faulty commit was named, and the runs that it took."""
    culprit, search, runs = generator.integers(1, COMMITS + 1), Bisection(COMMITS + 1), 0
    while not (search.is_found or search.is_unchanged) and runs < Bisection.MOST_RUNS:
        commit = search.next_commit()
        search.observe(commit, generator.random() < (before if commit < culprit else after))
        runs += 1
    return search.is_found and search.best().first == culprit, runs


if __name__ == "__main__":
    print(f"| Pass rate | Found, of {ATTEMPTS} | Median runs |\n|---|---|---|")
    for rates in ((1, 0), (0.9, 0.1), (0.9, 0.3), (0.8, 0.2), (1, 0.5), (0.7, 0.3)):
        seeded = np.random.default_rng(0)
        found, runs = np.array([attempt(seeded, *rates) for _ in range(ATTEMPTS)]).T
        print(f"| {rates[0]} to {rates[1]} | {found.mean():.1%} | {np.median(runs):.0f} |", flush=True)
