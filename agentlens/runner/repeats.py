"""Notices a trial that only repeated an earlier answer, from a cache that no fresh start could clear."""

from collections import defaultdict

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.core.values import as_text
from agentlens.worker.unseen import NO_CALL_SEEN

_REPEATED = (
    "it repeated an earlier trial's answer without asking the model, so it is no new evidence. "
    "Turn the agent's cache off for these runs"
)


class Repeats:
    def __init__(self) -> None:
        self._answers: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        """By case and answer, the sides that got it from a model."""
        self._echoing: set[str] = set()
        """Sides that gave the other's answer. One may have rules where the other asks a model, but not both."""

    def checked(self, side: str, case: str, trace: Trace) -> Trace:
        if not (trace.model_calls or self._answers) or trace.error or trace.fault:
            return trace
        answer = case, hash(as_text(trace.output))
        if trace.asked_a_model:
            self._answers[answer].add(side)
        elif trace.unseen in (None, NO_CALL_SEEN) and (sides := self._answers.get(answer)):
            self._echoing.add(side)
            if side in sides or len(self._echoing) > 1:
                return replace(trace, fault=_REPEATED)
        return trace
