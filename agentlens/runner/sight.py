"""Tells a program that made no call from one whose calls go past the gateway. One trial cannot; the others can."""

from collections.abc import Iterable

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.worker.unseen import NO_CALL_SEEN


class Sight:
    def __init__(self) -> None:
        self._sides: set[str] = set()
        """Those that have been seen to call a model or a tool."""
        self._cases: set[str] = set()
        """Those in which some side asked a model."""

    def notice(self, side: str, case: str, trace: Trace) -> None:
        if asked := trace.model_calls and trace.asked_a_model:
            self._cases.add(case)
        if trace.tool_calls or asked:
            self._sides.add(side)

    def expect_calls(self, cases: Iterable[str]) -> None:
        """In cases whose stored trials asked a model."""
        self._cases.update(cases)

    def would_have_seen(self, side: str, case: str) -> bool:
        """Where the case asks a model at other times, the call may just have gone another way."""
        return side in self._sides and case not in self._cases


def trusted(trace: Trace) -> Trace:
    """With silence taken to mean that no call was made."""
    if trace.unseen != NO_CALL_SEEN:
        return trace
    turns = tuple(replace(turn, reply=trusted(turn.reply)) for turn in trace.turns)
    steps = len(trace.tool_calls) + (len(turns) or 1) if trace.steps is None else trace.steps
    return replace(trace, unseen=None, watched_tools=(), steps=steps, turns=turns)
