"""Evaluators of a conversation's length, and of hand-offs between agents."""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

from agentlens.core.records import Trace
from agentlens.evaluators.base import Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import counted, listing

_TRANSFER = "transfer_to_"


class MaxTurns(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "limit"

    limit: int

    def evaluate(self, sample: Sample) -> Outcome:
        turns = len(sample.trace.turns) or 1
        passed = turns <= self.limit
        return Outcome(
            float(passed),
            passed,
            f"{counted(turns, 'turn')}, {'within' if passed else 'over'} the limit of {self.limit}",
        )


class Workflow(Evaluator, frozen=True, kw_only=True):
    """Every hand-off follows an edge of the graph."""

    edges: dict[str, tuple[str, ...]]
    start: str | None = None
    visit: tuple[str, ...] = ()
    """Agents that must take part."""

    def evaluate(self, sample: Sample) -> Outcome:
        traces = [turn.reply for turn in sample.trace.turns] or [sample.trace]
        hops = [hop for trace in traces for hop in self._hand_offs(trace)]
        if not hops:
            return Outcome(0.0, False, "no sub-agent ran; list them under `agents`, or give `start` for transfer tools")
        seen = [target for _, target in hops]
        problems = [f"handed from {a} to {b}" for a, b in hops if a is not None and b not in self.edges.get(a, ())]
        problems += [f"started with {seen[0]}"] * (self.start not in (None, seen[0]))
        problems += [f"never reached {agent}" for agent in self.visit if agent not in seen]
        path = " → ".join(seen)
        return Outcome(
            float(not problems), not problems, f"{listing(problems)}; ran {path}" if problems else f"ran {path}"
        )

    def _hand_offs(self, trace: Trace) -> Iterator[tuple[str | None, str]]:
        """An agent is handed to by the one that it runs inside, or else by the one before it."""
        if not trace.agents:
            transfers = [
                call.name.removeprefix(_TRANSFER) for call in trace.tool_calls if call.name.startswith(_TRANSFER)
            ]
            path = [self.start, *transfers] if self.start else transfers
            yield from pairwise([None, *path])
        previous = None
        for agent in trace.agents:
            yield previous if agent.parent is None else trace.agents[agent.parent].name, agent.name
            previous = agent.name if agent.parent is None else previous
