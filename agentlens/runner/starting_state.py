"""Where a change edits the hooks, whether a case still starts from the state that it starts from on the base."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentlens.core.records import StateChange, Trace
from agentlens.gateway.call_log import CallLog
from agentlens.runner.agents.base import Agent, Attempt
from agentlens.sides.side import Side
from agentlens.worker.end_state import changes


class Start(NamedTuple):
    value: Any
    """None if there is nothing to read yet."""
    varying: list[tuple[Any, ...]]
    """The paths that differ from one `setup` to the next, such as a timestamp's."""

    def compared(self, trace: Trace) -> Trace:
        if not (former := trace.former_state) or former.error:
            return trace
        found = tuple(
            StateChange(**change)
            for change in changes(self.value, former.before)
            if not any(change["path"][: len(path)] == path for path in self.varying)
        )
        return replace(trace, former_state=replace(former, before=None, other_start=found))


class StartingStates:
    def __init__(self) -> None:
        self._found: dict[str, asyncio.Future[Start | None]] = {}

    async def on_base(self, side: Side, attempt: Attempt, agents: Mapping[Side, Agent]) -> Start | None:
        """For a candidate's trial. It must not hold a slot yet, since the base may need the same database."""
        edit, case = side.checkout.state_edit, attempt.case
        if (
            not edit
            or side.is_base
            or case.id not in edit.kept
            or not any(c.evaluator.reads_state for c in case.checks)
        ):
            return None
        if case.id not in self._found:
            base = next((agent for each, agent in agents.items() if each.is_base), None)
            if base is None:
                return None
            self._found[case.id] = asyncio.ensure_future(_start_of(base, attempt))
        return await self._found[case.id]


async def _start_of(base: Agent, attempt: Attempt) -> Start | None:
    """From two trials in which the agent does nothing. None if the base cannot set the case up at all."""
    values = []
    for _ in range(2):
        log = CallLog(attempt.case.id, attempt.log.repetition, "base")
        async with base.slot(Attempt(attempt.case, log, round=attempt.round)) as slot:
            trace = await slot.finish(Trace())
        if not (trace.state or (trace.error or "").startswith("in state:")):
            return None
        values.append(trace.state and trace.state.value)
    return Start(values[0], [change["path"] for change in changes(values[0], values[1])])
