"""The official MCP client, which the frameworks use too. Its session is the same over stdio and HTTP."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, is_a
from agentlens.worker.plain import plain
from agentlens.worker.recording import MCP, Call, current
from agentlens.worker.stand_ins import RUN, known_tools, served_tools


class MCPClient(Adapter):
    name, records_functions = "MCP", False

    def __init__(self, module: Any) -> None:
        sessions = module.ClientSession
        self._call_tool, self._list_tools = sessions.call_tool, sessions.list_tools
        self._schemas: dict[str, Any] = {}
        """Of each tool's structured result."""

        @functools.wraps(sessions.list_tools)
        async def list_tools(session: Any, *args: Any, **kwargs: Any) -> Any:
            return self._noted(await self._list_tools(session, *args, **kwargs))

        @functools.wraps(sessions.call_tool)
        async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
            real = functools.partial(self._call_tool, session, name, arguments, *args, **kwargs)
            if (recording := current()) is None or kwargs.get("input_responses"):  # That continues an earlier call.
                return await real()
            if name not in self._schemas:
                await session.list_tools()
            with Call(recording, name, arguments or {}, MCP) as call:
                return await self._result(call, name, real)

        sessions.list_tools, sessions.call_tool = list_tools, call_tool

    def _noted(self, listing: Any) -> Any:
        self._schemas.update((tool["name"], tool.get("outputSchema")) for tool in map(_on_the_wire, listing.tools))
        known_tools.update(self._schemas)
        served_tools.update(self._schemas)
        return listing

    async def _result(self, call: Call, name: str, real: Any) -> Any:
        try:
            value = call.stand_in()
        except Exception as error:  # A server tells of a tool's exception in its result.
            call.failed(f"{type(error).__name__}: {error}")
            return _result({"content": [_text(f"Error executing tool {name}: {error}")], "isError": True})
        if value is not RUN:
            return self._made_of(call.delivered(value), name)
        result = await real()
        fields = _on_the_wire(result)
        if fields.get("isError"):
            call.failed(str(_content_in(fields)))
            return result
        value = self._value_in(fields, name)
        delivered = call.delivered(value)
        return result if delivered is value else self._made_of(delivered, name)

    def _is_wrapped(self, name: str) -> bool:
        """A structured result is an object, so servers put any other value under `result`."""
        return list((self._schemas.get(name) or {}).get("properties", ())) == ["result"]

    def _value_in(self, fields: dict[str, Any], name: str) -> Any:
        if (structured := fields.get("structuredContent")) is None:
            return _content_in(fields)
        return structured.get("result") if self._is_wrapped(name) else structured

    def _made_of(self, value: Any, name: str) -> Any:
        fields: dict[str, Any] = {"content": [] if value is None else [_text(plain(value))]}
        if self._schemas.get(name):
            is_object = isinstance(value, dict) and not self._is_wrapped(name)
            fields["structuredContent"] = value if is_object else {"result": value}
        return _result(fields)

    def read(self, result: Any) -> Any:
        is_result = is_a(result, "mcp", "CallToolResult") or is_a(result, "mcp_types", "CallToolResult")
        return Reply(_content_in(_on_the_wire(result))) if is_result else None


def _on_the_wire(model: Any) -> dict[str, Any]:
    """The SDK's versions spell their fields differently, but the protocol does not."""
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _result(fields: dict[str, Any]) -> Any:
    return sys.modules["mcp.types"].CallToolResult.model_validate(fields)


def _text(value: Any) -> dict[str, str]:
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}


def _content_in(fields: dict[str, Any]) -> Any:
    values = [_block(block) for block in fields.get("content", ())]
    return values[0] if len(values) == 1 else values or None


def _block(block: dict[str, Any]) -> Any:
    if block["type"] == "image":
        return f"data:{block['mimeType']};base64,{block['data']}"
    text = block.get("text", "")
    try:
        return json.loads(text) if text.startswith(("{", "[")) else block.get("text", block)
    except ValueError:
        return text
