"""Trials of one case on subsets of a change's hunks. None of them reaches the store."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from agentlens.core.errors import DeadBase
from agentlens.core.records import Finished, Trial
from agentlens.core.trajectories import Trajectory
from agentlens.gateway.replays import label
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.side import Side, working_tree
from agentlens.sides.subsets import Subsets, files_read
from agentlens.stats.blame import Subset, hunks_in

_MOST_OPEN = 4
"""Each holds a tree and a loaded agent."""


class _Draws:
    """The model answers of this search's own trials. The store merges those that are alike, which would skew a rate."""

    def __init__(self) -> None:
        self.trajectories: list[Trajectory] = []

    def of_case(self, case: str) -> list[Trajectory]:
        """Always the same list, so that a reader sees what comes later."""
        return self.trajectories

    def add(self, new: Sequence[Trajectory]) -> None:
        known = {each.digest for each in self.trajectories}
        self.trajectories += [replace(each, digest=each.names[0]) for each in new if each.names[0] not in known]


@dataclasses.dataclass
class SubsetTrials:
    subsets: Subsets
    runner: Runner
    _finished: list[Finished]
    files_read: set[Path] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        self._open: dict[Subset, tuple[Side, AsyncExitStack]] = {}
        """The one that ran last is last."""
        self._names: defaultdict[Subset, str] = defaultdict(lambda: f"subset {len(self._names) + 1}")
        self._draws, self._uses = _Draws(), Counter[str | None]()
        self.runner.trajectories, self.runner.replays = self._draws, self.subsets.checkout.options.share

    async def run(self, subset: Subset) -> Trial | None:
        """None if the budget is spent. Raises DeadBase."""
        side = await self._side(subset)
        assert self.runner.stored
        used = self.runner.stored.findings.used.setdefault(side.name, set())
        used_before = set(used)
        self._draws.trajectories.sort(key=lambda each: self._uses[each.digest])  # So that subsets meet different ones.
        await self.runner.run("blame", {side: side.observations.depth() + 1})
        if not self._finished:
            return None
        _, trial, summary = self._finished.pop()
        self._uses[trial.trace.trajectory] += 1
        if summary.replayed:  # A whole replay uses up its likes, but each is a draw of its own.
            used &= used_before
        used.update(label(each) for each in self._draws.trajectories if each.digest == trial.trace.trajectory)
        self.files_read |= files_read(side)
        return trial

    async def _side(self, subset: Subset) -> Side:
        if subset not in self._open and len(self._open) == _MOST_OPEN:
            await self._open.pop(next(iter(self._open)))[1].aclose()
        self._open[subset] = self._open.pop(subset) if subset in self._open else await self._start(subset)
        return self._open[subset][0]

    async def _start(self, subset: Subset) -> tuple[Side, AsyncExitStack]:
        stack = await self.runner.stack.enter_async_context(AsyncExitStack())
        try:
            side = stack.enter_context(self.subsets.side(hunks_in(subset), self._names[subset]))
            await stack.enter_async_context(self.runner.started(side))
        except DeadBase:
            await stack.aclose()
            raise
        return side, stack


@asynccontextmanager
async def open_subset_trials(subsets: Subsets) -> AsyncIterator[SubsetTrials]:
    finished: list[Finished] = []
    async with open_runner(working_tree(subsets.checkout), finished.extend) as runner:
        yield SubsetTrials(subsets, runner, finished)
