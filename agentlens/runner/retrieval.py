"""A trace's context, from the tools that a suite names as retrievers, and over a conversation."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentlens.core.records import Document, Trace
from agentlens.evaluators.budgets import unknown_calls
from agentlens.worker import documents


def with_context(trace: Trace, retrievers: Sequence[str]) -> Trace:
    """What the agent reports itself is believed. If a call or its result may be missing, the context is unknown."""
    if not retrievers or trace.context is not None or unknown_calls(trace, retrievers):
        return trace
    results = [call.result for call in trace.tool_calls if call.name in retrievers and call.error is None]
    if any(result is None for result in results):
        return trace
    return replace(trace, context=tuple(Document(**each) for result in results for each in documents.read(result)))


def whole_context(replies: Sequence[Trace], retrievers: Sequence[str]) -> tuple[Document, ...] | None:
    """Without `retrievers`, a turn that shows no context is taken to have needed none."""
    known = [reply.context for reply in replies if reply.context is not None]
    if not known or (retrievers and len(known) < len(replies)):
        return None
    return tuple(document for context in known for document in context)
