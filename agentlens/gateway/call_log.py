"""One trial's model calls."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from agentlens.core.faults import Fault
from agentlens.core.records import ModelCall, ToolCall, Trace
from agentlens.gateway.http import Request
from agentlens.gateway.recordings import Recorded
from agentlens.gateway.wire.base import Data, RequestedTool
from agentlens.worker.unseen import NO_CALL_SEEN

if TYPE_CHECKING:
    from agentlens.gateway.replays import Replay

_LONGEST_TAIL_S = 30


class CallLog(Struct, eq=False):
    case: str
    repetition: int
    side: str
    fresh: bool = False
    """A confirmation run: it takes no answer that anyone else got."""
    paired: bool = False
    """The other side runs this case and repetition too, so it may want the same answers."""
    faults: Sequence[Fault] = ()
    struck: set[str] = set()
    """The faults of the model's API that have been dealt."""
    calls: list[ModelCall] = []
    tools: list[RequestedTool] = []
    results: dict[int, Any] = {}
    """By position in `tools`."""
    sent: dict[str, int] = {}
    to_record: list[Recorded] = []
    last_messages: list[Any] = []
    replay: "Replay | None" = None
    pending: list[tuple[float, Request]] = []
    """Each with the time that it was sent."""
    was_delayed: bool = False
    _settled: tuple[int, int] = (0, 0)
    busy_until: float = 0.0
    owed_s: float = 0.0
    """To add to the measured latency: the time that reused answers took, less the time lost to retries."""
    outage: str | None = None
    refusal: str | None = None
    """Each stands only until a later call succeeds: the agent may have a fallback."""
    unanswered: dict[str, str] = {}
    """Requests that an outage left without an answer. A trial that then fails may not be the agent's fault."""
    miss: str | None = None
    ambiguous: bool = False
    """A call arrived that may have been this trial's, or another's."""
    model: str | None = None
    """To ask in place of the one that the agent names."""
    misuse: str | None = None
    """Why the command cannot go on as it was given."""
    unseen: str | None = None
    unpriced: str | None = None
    """As in `Trace`."""
    unreadable: str | None = None
    """Of the latest answer. If the agent could not use it either, that is an outage."""

    @property
    def saved_usd(self) -> float:
        return sum(call.cost_usd or 0 for call in self.calls if call.source != "live") if self.calls else 0

    @property
    def spent_usd(self) -> float:
        return sum(call.cost_usd or 0 for call in self.calls if call.source == "live") if self.calls else 0

    def keep_results(self, results: Iterable[tuple[str, Data, str]]) -> None:
        """Each request repeats the earlier results, so the newest of an id are those of its newest calls."""
        places = defaultdict(list)
        for place, tool in enumerate(self.tools):
            places[tool.id].append(place)
        for call, holder, key in reversed(list(results)):
            if places[call]:
                self.results.setdefault(places[call].pop(), holder.get(key))

    def new_messages(self, messages: list[Any]) -> list[Any]:
        """Each request repeats the conversation so far; a trace that kept them all would grow with its square."""
        same = next((i for i, (a, b) in enumerate(zip(messages, self.last_messages, strict=False)) if a != b), None)
        start, self.last_messages = min(len(messages), len(self.last_messages)) if same is None else same, messages
        return messages[start:]

    async def settle(self, trace: Trace) -> Trace:
        """The agent's own account, completed by the calls since the last time. What the agent reports is believed."""
        if self.pending or self.was_delayed:
            await self._see_calls_out(trace)
        if self.struck and trace.fault:  # Our own doing, and what the trial is there to test.
            trace = replace(trace, fault=None, error=trace.fault)
        (first_call, first_tool), self._settled = self._settled, (len(self.calls), len(self.tools))
        calls, seen, owed_s, self.owed_s = self.calls[first_call:], self.tools[first_tool:], self.owed_s, 0
        if trace.error and self.unreadable:
            self.outage = self.outage or self.unreadable
        trace = self._with_gaps(trace)
        if not (calls or self.outage or self.refusal or self.miss):
            return trace if trace.steps is not None else replace(trace, steps=_steps(trace, calls))
        # Some providers do not count embeddings, which is no reason to lose the count of the rest.
        tokens = [call.tokens for call in calls if call.tokens is not None or call.api != "embeddings"]
        costs = [call.cost_usd for call in calls]
        measured = {
            "steps": _steps(trace, calls),
            "tokens": None if trace.unseen or None in tokens or not tokens else sum(filter(None, tokens)),
            "cost_usd": None if trace.unseen or trace.unpriced or not calls else sum(filter(None, costs)),
        }
        fault = self.miss or self.outage or trace.fault
        asked = [
            ToolCall(tool.name, tool.arguments, self.results.get(place), only_asked=True)
            for place, tool in enumerate(seen, first_tool)
        ]
        return replace(
            trace,
            **{name: value for name, value in measured.items() if getattr(trace, name) is None},
            model_calls=tuple(calls),
            tool_calls=_merged(asked, trace.tool_calls),
            latency_ms=None if trace.latency_ms is None else max(trace.latency_ms + 1000 * owed_s, 0),
            fault=fault,
            error=None if fault else trace.error or self.refusal,
        )

    def _with_gaps(self, trace: Trace) -> Trace:
        unseen, unpriced = self.unseen or trace.unseen, self.unpriced or trace.unpriced
        if unseen == NO_CALL_SEEN and any(call.api != "embeddings" for call in self.calls):
            unseen = None
        if not (unseen or unpriced or trace.unseen or trace.watched_tools):
            return trace
        watched = trace.watched_tools if unseen else ()
        return replace(
            trace, unseen=unseen, watched_tools=watched, unpriced=unpriced if trace.cost_usd is None else None
        )

    async def _see_calls_out(self, trace: Trace) -> None:
        """An agent may stop reading a stream before its end, which is where the tokens are told."""
        is_held_up = any(request.delayed for _, request in self.pending)
        if trace.timed_out:
            nearly_all = 0.9 * (trace.latency_ms or 0) / 1000
            is_silent = any(time.perf_counter() - sent > nearly_all for sent, _ in self.pending)
            if is_held_up or is_silent or self.was_delayed:
                self.outage = f"the provider was throttling, failing or silent, and the trial {trace.error}"
            return
        owed_s, deadline = self.owed_s, time.monotonic() + _LONGEST_TAIL_S
        while self.pending and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        self.owed_s = owed_s
        if is_held_up:
            self.unanswered[""] = "the agent gave up on a call that the provider was throttling or failing"
            self.outage = self.unanswered[""] if trace.error else self.outage


def _steps(trace: Trace, calls: list[ModelCall]) -> int | None:
    answers = sum(call.api != "embeddings" for call in calls) if calls else 0
    if trace.unseen and (answers or not (trace.tools_recorded or trace.watched_tools or trace.tool_calls)):
        return None
    return answers or len(trace.tool_calls) + 1


def _merged(asked: list[ToolCall], recorded: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    """A call that the model asked for and the worker also saw is one call, best described by the worker."""
    unmatched, merged = list(recorded), []
    for call in asked:
        named = [each for each in unmatched if each.name == call.name]
        alike = [each for each in named or unmatched if each.arguments == call.arguments and call.arguments]
        if twin := next(iter(alike or named), None):
            position = unmatched.index(twin)
            # Calls that the code made by itself, earlier, keep their place.
            own = [each for each in unmatched[:position] if all(each.name != other.name for other in asked)]
            unmatched = [each for each in unmatched if each is not twin and not any(each is other for other in own)]
            merged += own
        merged.append(twin or call)
    return (*merged, *unmatched)
