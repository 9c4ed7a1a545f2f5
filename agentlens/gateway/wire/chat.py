"""OpenAI Chat Completions, and all that is compatible with it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, error_text, parsed_arguments

NAME = "chat"


def matches(path: str) -> bool:
    return path.endswith("/chat/completions")


def messages(request: Data) -> list[Any]:
    return list(request.get("messages") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return ((each["tool_call_id"], each, "content") for each in messages(request) if each.get("tool_call_id"))


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    return "".join(part if isinstance(part, str) else part.get("text", "") for part in parts)


def read(events: list[Data]) -> Answer:
    answer, streamed = Answer(), False
    calls: defaultdict[int, dict[str, str]] = defaultdict(lambda: {"id": "", "name": "", "arguments": ""})
    for event in events:
        answer.model = event.get("model") or answer.model
        if event.get("error"):
            answer.failure = error_text(event["error"])
        if usage := event.get("usage"):
            cache = usage.get("prompt_tokens_details") or {}
            counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"))
            answer.usage = Usage(
                *(n or 0 for n in (*counts, cache.get("cached_tokens"), cache.get("cache_write_tokens")))
            )
        for choice in (each for each in event.get("choices") or () if not each.get("index")):
            streamed |= "delta" in choice
            message = choice.get("delta") or choice.get("message") or {}
            content = message.get("content") or message.get("refusal") or ""
            answer.text += _text(content)
            answer.reasoning += _text(message.get("reasoning_content") or message.get("reasoning") or "")
            if not isinstance(content, str):  # Mistral's reasoning is a part of the content.
                answer.reasoning += "".join(_text(part.get("thinking", "")) for part in content)
            answer.finish = choice.get("finish_reason") or answer.finish
            for position, piece in enumerate(message.get("tool_calls") or ()):
                call, function = (
                    calls[piece.get("index", position) if streamed else position],
                    piece.get("function") or {},
                )
                call["id"], call["name"] = piece.get("id") or call["id"], function.get("name") or call["name"]
                arguments = function.get("arguments") or ""
                call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments
    answer.tools = [
        RequestedTool(each["id"], each["name"], parsed_arguments(each["arguments"])) for each in calls.values()
    ]
    answer.truncated = answer.finish == "length"
    if streamed and not (answer.finish or answer.usage):
        answer.failure = answer.failure or CUT_SHORT
    return answer
