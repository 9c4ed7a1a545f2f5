"""OpenAI Chat Completions, and all that is compatible with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentlens.gateway.wire.base import (
    CUT_SHORT,
    Answer,
    Data,
    RequestedTool,
    error_text,
    in_chat_form,
    parsed_arguments,
)

NAME = "chat"


def messages(request: Data) -> list[Any]:
    return list(request.get("messages") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return ((each["tool_call_id"], each, "content") for each in messages(request) if each.get("tool_call_id"))


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    return "".join(part if isinstance(part, str) else part.get("text", "") for part in parts)


def read(events: list[Data]) -> Answer:
    answer, calls, streamed, has_choices = Answer(), _Calls(), False, False
    for event in events:
        answer.model = event.get("model") or answer.model
        if event.get("error"):
            answer.failure = error_text(event["error"])
        if event.get("usage"):
            answer.usage = in_chat_form(event)
        has_choices |= "choices" in event
        for choice in (each for each in event.get("choices") or () if not each.get("index")):
            streamed |= "delta" in choice
            message = choice.get("delta") or choice.get("message") or {}
            content = message.get("content") or message.get("refusal") or ""
            answer.text += _text(content)
            answer.reasoning += _text(message.get("reasoning_content") or message.get("reasoning") or "")
            if not isinstance(content, str):  # Mistral's reasoning is a part of the content.
                answer.reasoning += "".join(_text(part.get("thinking", "")) for part in content)
            answer.finish = choice.get("finish_reason") or answer.finish
            former = [{"function": message["function_call"]}] if message.get("function_call") else []
            for position, piece in enumerate(message.get("tool_calls") or former):
                calls.add(piece, piece.get("index", position) if streamed else position)
    if not (has_choices or answer.failure):
        raise LookupError("choices")
    answer.tools = [RequestedTool(each.id, each.name, parsed_arguments(each.arguments)) for each in calls.made]
    answer.truncated = answer.finish == "length"
    if streamed and not (answer.finish or answer.usage):
        answer.failure = answer.failure or CUT_SHORT
    return answer


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: Any = ""

    def is_another(self, piece: "_Call") -> bool:
        """Whether a piece at this call's index begins a new one. Gemini gives every call index 0, and some no id."""
        if not (piece.name and self.name):
            return False
        if piece.name != self.name or (piece.id and self.id and piece.id != self.id):
            return True
        is_whole = bool(self.arguments) and isinstance(parsed_arguments(self.arguments), dict)
        return is_whole and bool(piece.arguments)


class _Calls:
    """Joins the pieces of tool calls."""

    def __init__(self) -> None:
        self.made: list[_Call] = []
        self._latest: dict[object, _Call] = {}

    def add(self, given: Data, index: object) -> None:
        function = given.get("function") or given.get("custom") or {}
        arguments = function.get("arguments") or function.get("input") or ""
        piece = _Call(given.get("id") or "", function.get("name") or "", arguments)
        call = self._latest.get((index, piece.id)) or self._latest.get(index)
        if call is None or call.is_another(piece):
            self.made.append(call := _Call())
        self._latest[index] = self._latest[index, piece.id or None] = call
        call.id, call.name = call.id or piece.id, call.name or piece.name
        call.arguments = call.arguments + arguments if isinstance(arguments, str) else arguments
