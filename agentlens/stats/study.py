"""Everything that a comparison rests on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.budget import LOOKS
from agentlens.stats.observations import Observations


class Margin(NamedTuple):
    """A change counts only beyond both."""

    share: float = 0.0
    absolute: float = 0.0


DEFAULT_MARGINS = {
    "steps": Margin(0.1),
    "tokens": Margin(0.1),
    "cost_usd": Margin(0.1),
    "latency_ms": Margin(0.1, 50.0),
}


def is_resource(metric: str) -> bool:
    """Lower is better and there is no upper limit. All other metrics run from 0 to 1."""
    return metric in DEFAULT_MARGINS or metric == "latency_p95_ms"


@dataclass(kw_only=True)
class Study:
    candidate: Observations
    base: Observations | None = None
    """Trials run in pairs with the candidate's: repetition k of a case with repetition k."""
    stored: Observations | None = None
    """Baseline trials from another time. With `base` too, these only point out what to run again."""
    screening: int | None = None
    """The repetitions that every case was due. None when no trial was run because of another's outcome."""
    stored_is_stale: bool = False
    """The base has moved on since, so a case that failed then may pass on it now."""
    stored_rounds: int | None = None
    """How many of the stored repetitions every case had; later ones are a selected sample."""
    candidate_rounds: int | None = None
    """The same, for a candidate that was stored too."""
    groups: Ints | None = None
    scopes: Mapping[str, Mask] = field(default_factory=dict)
    """Named parts of the suite whose metrics are tested too."""
    margins: Mapping[str, Margin] = field(default_factory=lambda: DEFAULT_MARGINS)
    excused: Mask | None = None
    """Cases whose failure is intended: left out of every test of the metrics."""
    is_accepted: Callable[[str], bool] = lambda metric: False
    shards: int = 1
    """This is one of so many parts of a suite, which share the error budget and cannot see each other's results."""
    one_break_blocks: bool = False
    """Then a confirmed case settles the verdict, and no further round could change it."""
    known_flaky: Mask | None = None

    def nobody(self) -> Mask:
        return np.zeros(self.candidate.cases, dtype=bool)

    def counted(self) -> Mask:
        return ~(self.nobody() if self.excused is None else self.excused)

    def is_live(self) -> bool:
        """Whether the metrics' baseline is the paired trials."""
        if self.base is None or self.stored is None:
            return self.base is not None
        return int(self.base.depth().min()) >= (self.screening or 1)

    def rounds(self) -> int | None:
        """Repetitions that every case has. Metrics use only these, because the others go to suspects."""
        if self.screening is None:
            return self.candidate_rounds
        sides = [self.candidate, self.base] if self.base and self.is_live() else [self.candidate]
        whole = min(int(side.depth().min()) for side in sides)
        return min(max(whole, self.screening), self.screening + LOOKS - 1)

    def drifted(self) -> Mask:
        """Cases that always passed in the stored baseline, and never on the base when it was run again."""
        if self.base is None or self.stored is None:
            return self.nobody()
        (stored_passes, stored_trials), (passes, trials) = self.stored.tally(), self.base.tally()
        drifted: Mask = (stored_trials > 0) & (stored_passes == stored_trials) & (trials > 0) & (passes == 0)
        return drifted


class Paired:
    """A study's per-case means as they stand; make a new one after more trials."""

    def __init__(self, study: Study) -> None:
        self.study, self.rounds = study, study.rounds()
        live = study.is_live()
        self.baseline = study.base if live else study.stored
        self.baseline_rounds = self.rounds if live else study.stored_rounds
        self.look = None if self.rounds is None or study.screening is None else self.rounds - study.screening + 1
        self._drifted = study.nobody() if live else study.drifted()
        self._means: dict[str, tuple[Floats, Floats]] = {}

    def metrics(self) -> list[str]:
        return list(dict.fromkeys([*self.study.candidate.metrics, *(self.baseline.metrics if self.baseline else ())]))

    def means(self, metric: str) -> tuple[Floats, Floats]:
        if metric not in self._means:
            after = self.study.candidate.means(metric, self.rounds)
            before = self.baseline.means(metric, self.baseline_rounds) if self.baseline else np.full_like(after, np.nan)
            if self.study.base and self._drifted.any():
                before = np.where(self._drifted, self.study.base.means(metric), before)
            self._means[metric] = before, after
        return self._means[metric]
