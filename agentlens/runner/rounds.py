"""The order of trials. In a round, no side runs a case twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from itertools import groupby

import numpy as np

from agentlens.sides.side import Side
from agentlens.stats.arrays import Ints

Schedule = list[tuple[Side, int, int]]
"""The side, case and repetition of each trial."""


class Pace(Enum):
    ALONE = auto()
    TOGETHER = auto()
    """One round, at the suite's concurrency."""
    OVERLAPPING = auto()
    """Several rounds, each in processes of its own."""


def interleave(wanted: Mapping[Side, Ints]) -> Schedule:
    """The missing trials: a pair's two together, each side first in every other pair."""
    sides, missing = list(wanted), [side.observations.missing(depth) for side, depth in wanted.items()]
    side = np.concatenate([np.full(len(cases), index) for index, (cases, _) in enumerate(missing)])
    case, repetition = (np.concatenate(column) for column in zip(*missing, strict=True))
    turn = (side + np.unique(case, return_inverse=True)[1] + repetition) % len(wanted)
    order = np.lexsort((turn, case, repetition))
    in_order = (sides[index] for index in side[order].tolist())
    return list(zip(in_order, case[order].tolist(), repetition[order].tolist(), strict=True))


def in_pairs(schedule: Iterable[tuple[Side, int, int]]) -> Iterator[Schedule]:
    return (list(pair) for _, pair in groupby(schedule, key=lambda trial: trial[1:]))


def in_rounds(schedule: Schedule) -> list[Schedule]:
    if not schedule or schedule[0][2] == schedule[-1][2]:
        return [schedule] if schedule else []
    rounds, turns = defaultdict[int, Schedule](list), Counter[int]()
    for pair in in_pairs(schedule):
        rounds[turns[pair[0][1]]] += pair
        turns[pair[0][1]] += 1
    return list(rounds.values())
