"""A trace's context, from the tools that a suite names as retrievers, and over a conversation."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentlens.core.records import Document, Trace, Trial
from agentlens.evaluators.budgets import unknown_calls
from agentlens.evaluators.reasons import listing
from agentlens.suite.model import Case, Suite
from agentlens.worker import documents


def with_context(trace: Trace, retrievers: Sequence[str]) -> Trace:
    """What the agent reports itself is believed. If a call or its result may be missing, the context is unknown."""
    if not retrievers or trace.context is not None or unknown_calls(trace, retrievers):
        return trace
    results = [call.result for call in trace.tool_calls if call.name in retrievers and call.error is None]
    if any(result is None for result in results):
        return trace
    context = tuple(Document(**each) for result in results for each in documents.read(result))
    return replace(trace, context=context, context_from_tools=True)


def whole_context(replies: Sequence[Trace], retrievers: Sequence[str]) -> tuple[Document, ...] | None:
    """Without `retrievers`, a turn that shows no context is taken to have needed none."""
    known = [reply.context for reply in replies if reply.context is not None]
    if not known or (retrievers and len(known) < len(replies)):
        return None
    return tuple(document for context in known for document in context)


class UncalledRetrievers:
    """A command or a service does not list its tools, so only a call shows that a retriever's name is right."""

    def __init__(self, suite: Suite) -> None:
        self._names = set() if isinstance(suite.subject.agent, str) else set(suite.retrievers)

    def notice(self, trace: Trace) -> None:
        self._names -= {call.name for call in trace.tool_calls}

    def put_in_doubt(self, case: Case, trace: Trace) -> bool:
        """Whether a check of the case may have taken a wrong name for "retrieved nothing"."""
        replies = (trace, *(turn.reply for turn in trace.turns))
        is_assumed = bool(self._names) and not trace.error and any(each.context_from_tools for each in replies)
        return is_assumed and any(check.evaluator.reads_context() for check in case.checks)

    def unscored(self, trial: Trial) -> Trial:
        reason = (
            f"the retrieved context is unknown, since no trial has called {listing(sorted(self._names))}. "
            "Check the name under `retrievers`, or have the agent return `retrieved_context`"
        )
        return replace(trial, passed=None, score=None, scores=(), unscored=reason)
