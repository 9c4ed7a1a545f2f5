"""LangChain and LangGraph."""

from __future__ import annotations

import functools
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from agentlens.worker import transcripts
from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_a, plumbing
from agentlens.worker.frameworks.retrievers import note_final, record_retrievers
from agentlens.worker.frameworks.tool_classes import ToolClass, after_init
from agentlens.worker.on_import import when_imported
from agentlens.worker.plain import plain
from agentlens.worker.recording import current
from agentlens.worker.results import REPORTED

_REPLY_KEYS = ("structured_response", "answer", "final_answer", "output", "response", "reply", "result", "generation")
_INTERRUPT = "__interrupt__"
_SEARCHES = [
    f"{prefix}{kind}_search{ending}"
    for prefix in ("", "a")
    for kind in ("similarity", "max_marginal_relevance")
    for ending in ("", "_by_vector", "_with_score", "_with_relevance_scores")
]


class _Tools(ToolClass):
    methods = ("_run", "_arun")

    def arguments(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        shown = tool.args  # What the model is offered, which leaves out injected state.
        given = {**dict(zip(shown, args)), **kwargs}
        return {
            name: given[name] for name in given if name in shown or not (shown or name in ("config", "run_manager"))
        }

    def is_plumbing(self, tool: Any) -> bool:
        return any("handoff" in key for key in tool.metadata or ())  # As langgraph-supervisor and -swarm mark theirs.

    def value_in(self, result: Any, args: tuple[Any, ...]) -> Any:
        return result[0] if _has_artifact(args[0]) and isinstance(result, tuple) else result

    def result_of(self, value: Any, args: tuple[Any, ...]) -> Any:
        return (value, None) if _has_artifact(args[0]) else value


def _has_artifact(tool: Any) -> bool:
    return bool(tool.response_format == "content_and_artifact")


class LangChain(Adapter):
    name, takes_deps = "LangChain", True

    def __init__(self, package: Any) -> None:
        when_imported("langchain_core.tools.base", lambda module: _Tools().record(module.BaseTool))
        when_imported(
            "langchain_core.retrievers",
            lambda module: record_retrievers(module.BaseRetriever, ("invoke", "ainvoke"), _document_fields),
        )
        when_imported(
            "langchain_core.vectorstores.base",
            lambda module: record_retrievers(module.VectorStore, _SEARCHES, _document_fields),
        )
        when_imported("langgraph.pregel", lambda module: _note_runs(module.Pregel))
        when_imported(
            "langchain.agents.structured_output",
            lambda module: after_init(module.OutputToolBinding, lambda binding: plumbing.add(binding.tool.name)),
        )

    def runs(self, agent: Any) -> bool:
        return is_a(agent, "langchain_core", "Runnable")

    def run(self, agent: Any, turn: Turn) -> Any:
        session, graph = turn.session, getattr(agent, "bound", agent)
        config = {"configurable": {"thread_id": session.id, "session_id": session.id}}
        options = {} if session.deps is None else {"context": session.deps}
        if is_a(graph, "langgraph", "Pregel"):
            given = _graph_input(graph, turn)
        elif options:
            raise TypeError("nothing would use the suite's `deps`: only a graph takes a context")
        else:
            remembers = is_a(agent, "langchain_core", "RunnableWithMessageHistory")
            given = turn.dialogue if turn.history and not remembers else turn.input

        def read(result: Any) -> Any:
            session.state = result
            return _final_state(result, given, graph) if isinstance(result, dict) else result

        async def run_async() -> Any:
            return read(await agent.ainvoke(given, config, **options))

        return run_async() if _needs_async(graph) else read(agent.invoke(given, config, **options))

    def read(self, result: Any) -> Any:
        if _is_message(result):
            return Reply(_text(result))
        if is_a(result, "langgraph", "GraphOutput"):
            return _final_state({**result.value, _INTERRUPT: result.interrupts}, None)
        if isinstance(result, dict) and (run := _graph_run()) and run.result is result:
            return _final_state(result, run.given, run.graph)
        if isinstance(result, dict) and "output" not in result and _are_messages(result.get("messages")):
            return _final_state(result, None)
        if isinstance(result, dict) and _has_documents(result) and not REPORTED & result.keys():
            _note_documents(result)
            return Reply(result, is_mixed=True)
        return _final_state({"messages": result}, None) if _are_messages(result) else None

    def read_stream(self, chunks: list[Any]) -> Any:
        if all(isinstance(chunk, dict) and {"type", "ns", "data"} <= chunk.keys() for chunk in chunks):
            chunks = [chunk["data"] for chunk in chunks]
        chunks = [chunk[0] if isinstance(chunk, tuple) and _is_message(chunk[0]) else chunk for chunk in chunks]
        if all(map(_is_message, chunks)):  # Tokens, among which a graph puts its tools' results.
            start = max((place + 1 for place, chunk in enumerate(chunks) if chunk.type == "tool"), default=0)
            return Reply("".join(map(_text, chunks[start:] or chunks[-1:])))
        if not all(isinstance(chunk, dict) for chunk in chunks):
            return None
        if _are_messages(chunks[-1].get("messages")):  # The whole state after each step.
            return _final_state(chunks[-1], None)
        if chunks[-1].get("event") == "on_chain_end":
            return chunks[-1]["data"]["output"]
        run = _graph_run()
        if run and chunks[-1] and chunks[-1].keys() <= {*run.graph.channels, _INTERRUPT}:
            return _final_state(chunks[-1], run.given, run.graph)
        state: dict[str, Any] = {"messages": []}
        for update in (each for chunk in chunks for each in chunk.values() if isinstance(each, dict)):
            added = update.get("messages") or []
            state |= {**update, "messages": state["messages"] + (added if isinstance(added, list) else [added])}
        if run and all(chunk.keys() <= {*run.graph.nodes, _INTERRUPT} for chunk in chunks):
            return _final_state(state, run.given, run.graph)
        return _final_state(state, None) if _are_messages(state["messages"]) else None


class _GraphRun(NamedTuple):
    graph: Any
    given: Any
    result: Any = None
    """None if it was streamed."""


def _graph_run() -> _GraphRun | None:
    """The trial's last."""
    recording = current()
    return recording.graph_run if recording else None


def _note_runs(graphs: Any) -> None:
    invoke, ainvoke, stream, astream = graphs.invoke, graphs.ainvoke, graphs.stream, graphs.astream

    def noted(graph: Any, given: Any, result: Any = None) -> Any:
        if recording := current():
            recording.graph_run = _GraphRun(graph, given, result)
        return result

    @functools.wraps(invoke)
    def invoke_and_note(self: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        return noted(self, input, invoke(self, input, *args, **kwargs))

    @functools.wraps(ainvoke)
    async def ainvoke_and_note(self: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        return noted(self, input, await ainvoke(self, input, *args, **kwargs))

    # At the end, so that a graph is noted after its subgraphs.
    @functools.wraps(stream)
    def stream_and_note(self: Any, input: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from stream(self, input, *args, **kwargs)
        noted(self, input)

    @functools.wraps(astream)
    async def astream_and_note(self: Any, input: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        chunks = astream(self, input, *args, **kwargs)
        try:
            async for chunk in chunks:
                yield chunk
        finally:
            await chunks.aclose()
        noted(self, input)

    graphs.invoke, graphs.ainvoke = invoke_and_note, ainvoke_and_note
    graphs.stream, graphs.astream = stream_and_note, astream_and_note


def _graph_input(graph: Any, turn: Turn) -> Any:
    earlier = turn.session.state if isinstance(turn.session.state, dict) else {}
    if earlier.get(_INTERRUPT):
        return sys.modules["langgraph.types"].Command(resume=turn.input)
    if isinstance(turn.input, dict) or "__start__" not in graph.channels or not hasattr(graph, "builder"):
        return turn.dialogue if turn.history and not graph.checkpointer else turn.input
    if "messages" in graph.channels:
        if graph.checkpointer:
            return {"messages": turn.messages}
        kept = {name: value for name, value in earlier.items() if name != "structured_response"}
        return {**kept, "messages": [*earlier.get("messages", ()), *turn.messages]}
    names = list(graph.builder.schemas[graph.builder.input_schema])
    asked = [name for name in names if name in ("input", "question", "query", "message")]
    return turn.fields(asked or names)


def _needs_async(graph: Any) -> bool:
    """Sync checkpointers and middleware refuse `ainvoke`, and async nodes and tools refuse `invoke`."""
    steps = [getattr(node, "bound", None) for node in getattr(graph, "nodes", {}).values()] or [graph]
    steps += [tool for step in steps for tool in getattr(step, "tools_by_name", {}).values()]
    steps += getattr(graph, "steps", None) or getattr(graph, "tools", None) or []
    middleware = sys.modules.get("langchain.agents.middleware.types")
    hooks = [vars(kind) for kind in middleware.AgentMiddleware.__subclasses__()] if middleware else []
    return (
        any(
            _is_async_only(step) or (is_a(step, "langgraph", "Pregel") and step is not graph and _needs_async(step))
            for step in steps
        )
        or type(getattr(graph, "checkpointer", None)).__name__.startswith("Async")
        or any(f"a{hook}" in own and hook not in own for own in hooks for hook in ("wrap_model_call", "wrap_tool_call"))
    )


def _is_async_only(step: Any) -> bool:
    return not getattr(step, "func", None) and bool(getattr(step, "afunc", None) or getattr(step, "coroutine", None))


def _final_state(state: dict[str, Any], given: Any, graph: Any = None) -> Reply:
    """A state holds the question and the documents too, which a check must not take for the reply."""
    asked = given if isinstance(given, dict) else {"input": given}
    echoed = [name for name in asked if name in state and plain(asked[name]) == plain(state[name])]
    rest = {name: state[name] for name in state if name not in ("messages", _INTERRUPT, *echoed)}
    _note_documents(state)
    messages = state.get("messages") or []
    read = transcripts.read(plain(messages))
    has_answered = bool(read) and read[-1]["role"] in ("assistant", "tool")
    speakers = [each.name for each in messages if _is_message(each) and each.type == "ai" and each.name]
    key = next((key for key in _REPLY_KEYS if rest.get(key) is not None), None)
    if interrupts := state.get(_INTERRUPT):
        output = interrupts[0].value if len(interrupts) == 1 else [each.value for each in interrupts]
    elif key == "structured_response" or (key and not has_answered):
        output = rest.pop(key)
    elif has_answered:
        output = _text(messages[-1]) if _is_message(messages[-1]) else read[-1]["content"]
    else:
        # A graph leaves out the fields that no node wrote, and the reply may be one of them.
        channels = getattr(graph, "output_channels", None)
        fields = {*rest, *(channels if isinstance(channels, list) else ())} - {*asked, _INTERRUPT}
        if not rest or fields & {*_REPLY_KEYS}:
            return Reply("", messages, speakers, rest or None)
        is_state = isinstance(channels, list) or bool(messages or echoed)
        return Reply(
            rest, messages, speakers, is_mixed=_has_documents(rest) or (is_state and len(fields | {*rest}) > 1)
        )
    return Reply(output, messages, speakers, rest or None)


def _lists_of_documents(fields: dict[str, Any]) -> dict[str, list[Any]]:
    lists = ((name, value) for name, value in fields.items() if isinstance(value, list) and value)
    return {name: value for name, value in lists if is_a(value[0], "langchain_core", "Document")}


def _has_documents(fields: dict[str, Any]) -> bool:
    return bool(_lists_of_documents(fields))


def _note_documents(fields: dict[str, Any]) -> None:
    """An empty list is known to be of documents only by its name."""
    lists = _lists_of_documents(fields)
    if lists or any(fields.get(name) == [] for name in ("context", "documents", "docs", "source_documents")):
        note_final([each for found in lists.values() for each in found], _document_fields)


def _document_fields(document: Any) -> Any:
    if not is_a(document, "langchain_core", "Document"):
        return document
    return {"text": document.page_content, "id": document.id, "metadata": document.metadata}


def _is_message(value: Any) -> bool:
    return is_a(value, "langchain_core", "BaseMessage")


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _is_message(value[-1])


def _text(message: Any) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return "".join(
        each if isinstance(each, str) else each["text"]
        for each in blocks
        if isinstance(each, str) or each.get("type") == "text"
    )
