"""Pairing expected items with actual ones. `fits[e][a]` says whether actual item `a` satisfies expected item `e`."""

from collections.abc import Sequence

Fits = Sequence[Sequence[bool]]


def match_in_order(fits: Fits) -> dict[int, int]:
    """The most pairs, expected to actual, that keep both orders: a longest common subsequence."""
    rows, columns = len(fits), len(fits[0]) if fits else 0
    best = [[0] * (columns + 1) for _ in range(rows + 1)]
    for e in reversed(range(rows)):
        for a in reversed(range(columns)):
            best[e][a] = best[e + 1][a + 1] + 1 if fits[e][a] else max(best[e + 1][a], best[e][a + 1])
    pairs, e, a = {}, 0, 0
    while e < rows and a < columns:
        if fits[e][a]:
            pairs[e] = a
            e, a = e + 1, a + 1
        elif best[e][a + 1] >= best[e + 1][a]:
            a += 1
        else:
            e += 1
    return pairs


def match_in_any_order(fits: Fits) -> dict[int, int]:
    """The most pairs, expected to actual, by augmenting paths.

    Taking the first fit is not enough: a loose expectation could use up the only item that a precise one accepts.
    """
    owners: dict[int, int] = {}

    def place(e: int, visited: set[int]) -> bool:
        candidates = [a for a, fit in enumerate(fits[e]) if fit]
        # Free items first, so that a run of identical calls does not recurse.
        for a in sorted(candidates, key=owners.__contains__):
            if a not in visited:
                visited.add(a)
                if a not in owners or place(owners[a], visited):
                    owners[a] = e
                    return True
        return False

    for e in range(len(fits)):
        place(e, set())
    return {e: a for a, e in owners.items()}
