"""What a log says of one case: what the user said, and what the tools returned."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from agentlens.core.values import as_text
from agentlens.worker import transcripts
from agentlens.worker.transcripts import Message

Call = dict[str, Any]
"""`name`, and `result` or `error` if the log has one."""


class Conversation(NamedTuple):
    history: list[Message]
    said: list[Any]
    """The input, and the user's further messages."""
    calls: list[Call]


def parsed(value: Any, starts: str = "[{") -> Any:
    """Logs keep lists and mappings as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(tuple(starts)):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def read_messages(value: Any) -> list[Message]:
    """In any provider's shape, or in that of OpenTelemetry. Raises UnknownShape."""
    entries = [_as_known(entry) for entry in (value if isinstance(value, list) else [value])]
    try:
        return [message for message in transcripts.read(entries) if message["role"] != "system"]
    except (AttributeError, TypeError, KeyError, RecursionError):  # A log may hold anything under a known key.
        raise transcripts.UnknownShape(None) from None


def _as_known(entry: Any) -> Any:
    if isinstance(entry, dict) and "from" in entry and "value" in entry:  # ShareGPT
        return {"role": "assistant" if entry["from"] == "gpt" else entry["from"], "content": entry["value"]}
    if not isinstance(entry, dict) or not isinstance(parts := entry.get("parts"), list):
        return entry
    is_result = [isinstance(part, dict) and str(part.get("type")).endswith("tool_call_response") for part in parts]
    return {
        **entry,
        "parts": [{**it, "type": "tool_result"} if so else it for it, so in zip(parts, is_result, strict=True)],
    }


def dialogue_in(value: Any) -> list[Any] | None:
    """The messages of a record, a request or an agent's input, if it has any."""
    if isinstance(value, dict):
        keys = ("messages", "conversation", "conversations", "traj", "contents", "input", "request", "body")
        return next(filter(None, (dialogue_in(value[key]) for key in keys if key in value)), None)
    if not isinstance(value, list):
        return None
    is_spoken = (
        isinstance(each, dict) and ("role" in each or "from" in each or each.get("type") in ("human", "ai"))
        for each in value
    )
    return value if any(is_spoken) else None


def user_turns(messages: list[Message]) -> list[int]:
    return [place for place, message in enumerate(messages) if message["role"] == "user"]


def from_chat(messages: list[Message], each_turn: bool) -> Iterator[Conversation]:
    starts = user_turns(messages)
    # A last word that got no reply, such as thanks, asks nothing of the agent.
    while len(starts) > 1 and starts[-1] == len(messages) - 1:
        messages, starts = messages[:-1], starts[:-1]
    if starts and not each_turn:
        said = [messages[start]["content"] for start in starts]
        yield Conversation(messages[: starts[0]], said, transcripts.calls_in(messages[starts[0] :]))
        return
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        yield Conversation(messages[:start], [messages[start]["content"]], transcripts.calls_in(messages[start:end]))


def as_chat_message(message: Message) -> Message:
    """In the form of OpenAI's chat API, which a case's `history` has."""
    chat = {**message, "content": as_text(message["content"])}
    if calls := message.get("tool_calls"):
        functions = ({"name": call["name"], "arguments": as_text(call["arguments"] or {})} for call in calls)
        chat["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": function}
            for call, function in zip(calls, functions, strict=True)
        ]
    return chat
