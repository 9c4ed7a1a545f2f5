"""The OpenAI Agents SDK."""

from __future__ import annotations

import json
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_dialogue, plumbing
from agentlens.worker.frameworks.tool_classes import after_init, records_itself
from agentlens.worker.recording import RECORDED, Calling, recorded
from agentlens.worker.stand_ins import known_tools, served_tools


class _Invocation(Calling):
    def __init__(self, tool: Any) -> None:
        self._tool, self._function = tool, getattr(tool, "__wrapped__", None)

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        context, text = args
        name = getattr(context, "tool_name", self._tool.name)  # A copy of the tool may have another.
        is_served = name in served_tools and getattr(self._tool, "_mcp_server_ref", None) is not None
        if is_served or records_itself(self._function, name):
            return None
        try:
            return name, json.loads(text or "{}")
        except ValueError:
            return name, text


def _record(tool: Any) -> None:
    known_tools.add(tool.name)
    # A decorated function's errors are caught in `on_invoke_tool`, and a fault must be caught there too.
    is_decorated = hasattr(tool.on_invoke_tool, "_invoke_tool_impl")
    holder, name = (tool.on_invoke_tool, "_invoke_tool_impl") if is_decorated else (tool, "on_invoke_tool")
    invoke = getattr(holder, name)
    if not hasattr(invoke, RECORDED):
        setattr(holder, name, recorded(invoke, _Invocation(tool), is_async=True))


class OpenAIAgents(Adapter):
    name, takes_deps = "the OpenAI Agents SDK", True

    def __init__(self, package: Any) -> None:
        self._package, self._runner = package, package.Runner
        after_init(package.FunctionTool, _record)
        after_init(package.Handoff, lambda handoff: plumbing.add(handoff.tool_name))

    def runs(self, agent: Any) -> bool:
        return isinstance(agent, self._package.Agent)

    async def run(self, agent: Any, turn: Turn) -> Any:
        agent, earlier = turn.session.state or (agent, [])
        if turn.images:
            images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in turn.images]
            given = [{"role": "user", "content": [{"type": "input_text", "text": turn.text()}, *images]}]
        else:
            asked = turn.input if is_dialogue(turn.input) else [{"role": "user", "content": turn.text()}]
            given = [item for message in asked for item in _items(message)]
        result = await self._runner.run(agent, [*earlier, *given], context=turn.session.deps)
        turn.session.state = result.last_agent, result.to_input_list()
        return result

    def read(self, result: Any) -> Any:
        if isinstance(result, self._package.RunResultStreaming):
            return _streamed(result)
        return _reply(result) if isinstance(result, self._package.RunResult) else None

    def read_stream(self, chunks: list[Any]) -> Any:
        if not isinstance(chunks[0], self._package.AgentUpdatedStreamEvent):
            return None
        items = [event.item for event in chunks if event.type == "run_item_stream_event"]
        said = [item for item in items if item.type == "message_output_item"]
        text = self._package.ItemHelpers.text_message_outputs(said[-1:])
        return Reply(text, [item.to_input_item() for item in items], [item.agent.name for item in items])


def _items(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The SDK takes tool calls and their results as items of the Responses API, not as chat messages."""
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    if not message.get("tool_calls"):
        return [message]
    said = [{"role": message["role"], "content": message["content"]}] if message.get("content") else []
    return said + [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message["tool_calls"]
    ]


async def _streamed(result: Any) -> Reply:
    async for _ in result.stream_events():
        pass
    return _reply(result)


def _reply(result: Any) -> Reply:
    asked = [result.input] if isinstance(result.input, str) else [it for it in result.input[-1:] if "role" in it]
    items = [item for item in result.new_items if item.type != "tool_approval_item"]
    return Reply(result.final_output, [*asked, *(it.to_input_item() for it in items)], [it.agent.name for it in items])
