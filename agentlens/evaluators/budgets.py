"""Evaluators of how a trial ran, whatever it said: its errors, its cost, its turns and its hand-offs."""

import fnmatch
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar

from agentlens.core.records import Trace
from agentlens.core.values import count
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import listing, show

_TRANSFER = "transfer_to_"


def unknown_calls(trace: Trace, patterns: Sequence[str] = ()) -> str | None:
    """The calls that the trace may lack: to any tool, or to those that the `patterns` name."""
    if trace.unseen is None or trace.tools_recorded:
        return None
    if unwatched := [pattern for pattern in patterns if not fnmatch.filter(trace.watched_tools, pattern)]:
        return f"calls to {listing(unwatched)}"
    return None if trace.watched_tools else "the tool calls"


def require_tool_calls(trace: Trace, patterns: Sequence[str] = ()) -> None:
    if what := unknown_calls(trace, patterns):
        raise CannotScore(
            f"{what} are unknown, since {trace.unseen}. Have the agent return `tool_calls`, even when there are none, "
            "or list a Python agent's tools under `tools`"
        )


class NoError(Evaluator, frozen=True, kw_only=True):
    tools: bool = False
    """Also fail when a tool raised, even if the agent recovered."""

    def evaluate(self, sample: Sample) -> Outcome:
        trace = sample.trace
        if trace.error is not None:
            return Outcome(0.0, False, f"the agent failed: {trace.error}")
        if self.tools and (failed := [call for call in trace.tool_calls if call.error is not None]):
            return Outcome(0.0, False, listing([f"{call.name} raised {show(call.error)}" for call in failed]))
        if self.tools:
            require_tool_calls(trace)
        return Outcome(1.0, True, "finished without an error")


class Budget(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "limit"
    measure: ClassVar[str]
    """The attribute of the trace."""
    wording: ClassVar[str]

    limit: float

    def __post_init__(self) -> None:
        if not self.limit >= 0:
            raise ValueError("`limit` must be 0 or more")

    def evaluate(self, sample: Sample) -> Outcome:
        used = getattr(sample.trace, self.measure)
        if used is None:
            if self.measure == "cost_usd" and sample.trace.unpriced and not sample.trace.unseen:
                raise CannotScore(f"`cost_usd` is unknown, since {sample.trace.unpriced}")
            cause = f", since {sample.trace.unseen}" if sample.trace.unseen else ""
            raise CannotScore(
                f'`{self.measure}` is unknown{cause}; have the agent return {{"output": ..., "{self.measure}": ...}}, '
                "or remove this check"
            )
        # A sum of prices such as 0.1 + 0.2 must not exceed 0.3.
        passed = round(used, 12) <= self.limit
        relation = "within" if passed else "over"
        return Outcome(float(passed), passed, f"{self.wording.format(used)}, {relation} the limit of {self.limit:.10g}")


class MaxSteps(Budget, frozen=True, kw_only=True):
    measure = "steps"
    wording = "step count is {}"


class MaxLatency(Budget, frozen=True, kw_only=True):
    measure = "latency_ms"
    wording = "took {:.1f} ms"


class MaxCost(Budget, frozen=True, kw_only=True):
    measure = "cost_usd"
    wording = "cost {:.6g} USD"


class MaxTurns(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "limit"

    limit: int

    def evaluate(self, sample: Sample) -> Outcome:
        turns = len(sample.trace.turns) or 1
        passed = turns <= self.limit
        return Outcome(
            float(passed),
            passed,
            f"{count(turns, 'turn')}, {'within' if passed else 'over'} the limit of {self.limit}",
        )


class Workflow(Evaluator, frozen=True, kw_only=True):
    """Every hand-off follows an edge of the graph."""

    edges: dict[str, tuple[str, ...]]
    start: str | None = None
    visit: tuple[str, ...] = ()
    """Agents that must take part."""

    def evaluate(self, sample: Sample) -> Outcome:
        traces = [turn.reply for turn in sample.trace.turns] or [sample.trace]
        for trace in traces:
            if not trace.agents:
                require_tool_calls(trace)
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
