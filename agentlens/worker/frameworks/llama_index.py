"""LlamaIndex: agents, workflows, and query and chat engines."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, derives_from, is_a
from agentlens.worker.frameworks.retrievers import note_final, record_retrievers
from agentlens.worker.frameworks.tool_classes import ToolClass
from agentlens.worker.on_import import when_imported

_CORE = "llama_index.core"


class _Tools(ToolClass):
    methods = ("call", "acall")
    package, plumbing = _CORE, ("handoff",)

    def __init__(self, module: Any) -> None:
        self._output = module.ToolOutput
        self.record(module.AsyncBaseTool)

    def name(self, tool: Any) -> str:
        return str(tool.metadata.get_name())

    def function(self, tool: Any) -> Any:
        return getattr(tool, "real_fn", None)

    def value_in(self, result: Any, args: tuple[Any, ...]) -> Any:
        return result.content if is_a(result.raw_output, _CORE) else result.raw_output

    def result_of(self, value: Any, args: tuple[Any, ...]) -> Any:
        return self._output(content=str(value), tool_name=self.name(args[0]), raw_input={}, raw_output=value)


class LlamaIndex(Adapter):
    name = "LlamaIndex"

    def __init__(self, package: Any) -> None:
        when_imported(f"{_CORE}.tools.types", _Tools)
        # An engine's own methods give what is left after its postprocessors.
        for module, kind, methods in (
            ("base.base_retriever", "BaseRetriever", ("retrieve", "aretrieve")),
            ("base.base_query_engine", "BaseQueryEngine", ("retrieve", "aretrieve")),
            ("chat_engine.types", "BaseChatEngine", ("_get_nodes", "_aget_nodes")),
        ):
            when_imported(f"{_CORE}.{module}", functools.partial(_record_retrievers, kind, methods))

    def runs(self, agent: Any) -> bool:
        return is_a(agent, "workflows", "Workflow") or is_a(agent, _CORE, "BaseQueryEngine", "BaseChatEngine")

    def builds_agents(self, kind: type) -> bool:
        return derives_from(kind, "workflows", "Workflow")

    def run(self, agent: Any, turn: Turn) -> Any:
        if is_a(agent, _CORE, "BaseQueryEngine"):
            return agent.query(turn.text(with_history=True))
        if is_a(agent, _CORE, "BaseChatEngine"):  # Given a history, it forgets the one that it has.
            return agent.chat(turn.text(), chat_history=[_message(each) for each in turn.history or ()])
        return _run_workflow(agent, turn)

    def read(self, result: Any) -> Any:
        if is_a(result, _CORE, "AgentOutput"):
            return Reply(result.structured_response or result.response.content or "")
        if is_a(result, _CORE, "AsyncStreamingResponse"):
            return result.get_response()
        if is_a(result, _CORE, "StreamingAgentChatResponse"):
            return result.async_response_gen() if result.achat_stream else result.response_gen
        if is_a(result, _CORE, "StreamingResponse"):
            return result.get_response()
        if is_a(result, _CORE, "Response", "PydanticResponse", "AgentChatResponse"):
            if result.source_nodes:
                note_final(result.source_nodes, _node_fields)
            return Reply(result.response or "", details=[node.get_content() for node in result.source_nodes] or None)
        if is_a(result, _CORE, "ChatResponse", "ChatMessage"):
            return Reply(getattr(result, "message", result).content or "")
        return Reply(result.text) if is_a(result, _CORE, "CompletionResponse") else None

    def read_stream(self, chunks: list[Any]) -> Any:
        if is_a(chunks[-1], "workflows", "WorkflowFailedEvent", "WorkflowTimedOutEvent", "WorkflowCancelledEvent"):
            raise getattr(chunks[-1], "exception", None) or RuntimeError(type(chunks[-1]).__name__)
        if is_a(chunks[-1], _CORE, "ChatResponse", "CompletionResponse"):  # Each holds the text so far.
            return chunks[-1]
        return next((chunk for chunk in reversed(chunks) if is_a(chunk, _CORE, "AgentOutput")), None)


def _record_retrievers(kind: str, methods: tuple[str, ...], module: Any) -> None:
    record_retrievers(getattr(module, kind), methods, _node_fields)


def _node_fields(found: Any) -> Any:
    """A chunk goes by the id of the document that it was cut from."""
    node = getattr(found, "node", found)
    return {"text": node.get_content(), "id": node.ref_doc_id or node.node_id, "metadata": node.metadata}


def _message(message: dict[str, Any]) -> Any:
    return importlib.import_module(f"{_CORE}.llms").ChatMessage(role=message["role"], content=str(message["content"]))


async def _run_workflow(agent: Any, turn: Turn) -> Any:
    session = turn.session
    context, memory = session.state or (importlib.import_module(f"{_CORE}.workflow").Context(agent), None)
    session.state = context, memory
    if not is_a(agent, _CORE, "BaseWorkflowAgent", "AgentWorkflow"):
        return await agent.run(ctx=context, **turn.fields(list(agent.start_event_class.model_fields)))
    asked = _message({"role": "user", "content": turn.text()})
    asked.blocks += [importlib.import_module(f"{_CORE}.llms").ImageBlock(url=url) for url in turn.images]
    handler = agent.run(user_msg=asked, ctx=context, memory=memory)  # A context may drop its memory between runs.
    names = [event.current_agent_name async for event in handler.stream_events() if is_a(event, _CORE, "AgentInput")]
    result, memory = await handler, await context.store.get("memory")
    session.state = context, memory
    return Reply(result.structured_response or result.response.content or "", await memory.aget_all(), names)
