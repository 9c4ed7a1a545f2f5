"""Pydantic AI."""

from __future__ import annotations

from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_a, plumbing
from agentlens.worker.frameworks.tool_classes import after_init, records_itself
from agentlens.worker.on_import import when_imported
from agentlens.worker.recording import Calling, recorded
from agentlens.worker.stand_ins import known_tools


class _Toolset(Calling):
    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        given = {**dict(zip(("self", "name", "tool_args"), args)), **kwargs}
        name = given["name"]
        function = getattr(given["self"].tools.get(name), "function", None)
        return None if records_itself(function, name) else (name, given["tool_args"])


def _record_toolsets(module: Any) -> None:
    module.FunctionToolset.call_tool = recorded(module.FunctionToolset.call_tool, _Toolset())


def _note_tools(module: Any) -> None:
    after_init(module.Tool, lambda tool: known_tools.add(tool.name))
    after_init(module.ToolDefinition, lambda tool: plumbing.update([tool.name] if tool.kind == "output" else []))


class PydanticAI(Adapter):
    name, takes_deps = "Pydantic AI", True

    def __init__(self, package: Any) -> None:
        self._package = package
        when_imported("pydantic_ai.toolsets.function", _record_toolsets)
        when_imported("pydantic_ai.tools", _note_tools)

    def runs(self, agent: Any) -> bool:
        return is_a(agent, "pydantic_ai", "AbstractAgent", "Agent")

    async def run(self, agent: Any, turn: Turn) -> Any:
        session = turn.session
        prompt = [turn.text(), *map(self._image, turn.images)] if turn.images else turn.text()
        result = await agent.run(prompt, deps=session.deps, message_history=session.state)
        session.state = result.all_messages()
        return result

    def _image(self, url: str) -> Any:
        return (
            self._package.BinaryContent.from_data_uri(url) if url.startswith("data:") else self._package.ImageUrl(url)
        )

    def read(self, result: Any) -> Any:
        if is_a(result, "pydantic_ai", "AgentRunResult"):
            return _reply(result.output, result)
        if is_a(result, "pydantic_ai", "StreamedRunResultSync"):
            return _reply(result.get_output(), result)
        return _streamed(result) if is_a(result, "pydantic_ai", "StreamedRunResult") else None

    def read_stream(self, chunks: list[Any]) -> Any:
        return chunks[-1].result if is_a(chunks[-1], "pydantic_ai", "AgentRunResultEvent") else None


async def _streamed(result: Any) -> Reply:
    return _reply(await result.get_output(), result)


def _reply(output: Any, result: Any) -> Reply:
    return Reply(output, [{"kind": each.kind, "parts": each.parts} for each in result.new_messages()])
