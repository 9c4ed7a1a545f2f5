"""Reducing a failing probe, when the agent may fail it only now and then."""

import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from agentlens.core.records import Trial
from agentlens.explore.probe import Probe

Run = Callable[[Probe, int], Awaitable[list[Trial]]]

REPEATS = 5
_MISSED_FAILURE = 0.05
_MOST_TRIES = 8
_MOST_CUTS = 6
_FRAME = re.compile(r'File ".*?([^/"]+)", line (\d+)')


def exception_of(trial: Trial) -> str:
    return (trial.trace.error or "").partition(":")[0]


def symptom(trial: Trial) -> str | None:
    """What makes two failures the same: where the agent crashed, or the first property that it broke."""
    if trial.passed is not False:
        return None
    if trial.trace.error:
        frames = _FRAME.findall(trial.trace.traceback)
        return ":".join(frames[-1]) if frames else exception_of(trial)
    return next((score.name for score in trial.failed_checks), "score")


class Shrinker:
    def __init__(self, run: Run, probe: Probe, trial: Trial) -> None:
        self._run, self.probe, self.trial = run, probe, trial
        self._symptom = symptom(trial)
        self._tries = 1

    async def reproductions(self) -> tuple[int, int]:
        """How many fresh runs fail the same way, of how many."""
        trials = await self._run(self.probe, REPEATS)
        return sum(symptom(trial) == self._symptom for trial in trials), len(trials)

    async def shrink(self, message: str | None) -> tuple[int, int]:
        """First the changes, then the words. Returns the reproductions of what is left."""
        first, (failures, runs) = self.probe, await self.reproductions()
        # Try a smaller probe often enough that, if it fails as readily as this one, it will hardly pass every time.
        rate = (failures + 1) / (runs + 1.2)
        self._tries = min(math.ceil(math.log(_MISSED_FAILURE) / math.log(1 - rate)), _MOST_TRIES)
        for change in first.changes:
            await self._adopt(replace(self.probe, changes=tuple(each for each in self.probe.changes if each != change)))
        if message and self.probe.changes:
            await self._shorten(message.split(" "))
        return (failures, runs) if self.probe == first else await self.reproductions()

    async def _shorten(self, words: list[str]) -> None:
        size, start = (len(words) + 1) // 2, 0
        for _ in range(_MOST_CUTS):
            if start >= len(words):
                size, start = size // 2, 0
            if len(words) == 1 or not size:
                return
            kept = words[:start] + words[start + size :]
            # A cut that fails even without the faults has only made the request senseless.
            if kept and await self._adopt(replace(self.probe, message=" ".join(kept)), must_pass_alone=True):
                words, size = kept, min(size, (len(kept) + 1) // 2)
            else:
                start += size

    async def _adopt(self, smaller: Probe, must_pass_alone: bool = False) -> bool:
        for _ in range(min(self._tries, 2) if must_pass_alone else self._tries):
            for trial in await self._run(smaller, 1):
                if symptom(trial) == self._symptom:
                    controls = await self._run(replace(smaller, changes=()), 1) if must_pass_alone else [None]
                    if not controls or not all(each is None or each.passed for each in controls):
                        return False
                    self.probe, self.trial = smaller, trial
                    return True
        return False
