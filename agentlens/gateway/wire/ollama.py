"""Ollama's own chat and generate."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, counted, error_text

NAME = "ollama"


def messages(request: Data) -> list[Any]:
    texts = (("system", request.get("system")), ("user", request.get("prompt")))
    return list(request.get("messages") or ({"role": role, "content": text} for role, text in texts if text))


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    """A call's name stands for its id. A result that names no tool belongs to the next call."""
    waiting: list[str] = []
    for message in messages(request):
        if calls := message.get("tool_calls"):
            waiting = [call["function"]["name"] for call in calls]
        elif message["role"] == "tool":
            following = waiting.pop(0) if waiting else ""
            yield message.get("tool_name") or following, message, "content"


def read(events: list[Data]) -> Answer:
    answer, last = Answer(), events[-1]
    for event in events:
        message = event.get("message") or {}
        answer.text += message.get("content") or event.get("response") or ""
        answer.reasoning += message.get("thinking") or event.get("thinking") or ""
        for call in (each["function"] for each in message.get("tool_calls") or ()):
            answer.tools.append(RequestedTool(call["name"], call["name"], call.get("arguments")))
    if last.get("error") or not last["done"]:
        return Answer(failure=error_text(last.get("error") or CUT_SHORT))
    answer.model, answer.finish = last.get("model"), last.get("done_reason")
    answer.truncated = answer.finish == "length"
    # Ollama leaves out a count of zero.
    answer.usage = counted(last.get("prompt_eval_count") or 0, last.get("eval_count") or 0)
    return answer
