"""Gemini's generateContent."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, error_text

NAME = "gemini"


def matches(path: str) -> bool:
    return path.endswith((":generateContent", ":streamGenerateContent"))


def messages(request: Data) -> list[Any]:
    system = [{**request["systemInstruction"], "role": "system"}] if request.get("systemInstruction") else []
    return system + list(request.get("contents") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    """A call need have no id; its name then stands for it."""
    parts = (part for content in messages(request) for part in content.get("parts") or ())
    results = (part["functionResponse"] for part in parts if "functionResponse" in part)
    return ((result.get("id") or result["name"], result, "response") for result in results)


def read(events: list[Data]) -> Answer:
    answer = Answer()
    for event in events:
        answer.model = event.get("modelVersion") or answer.model
        answer.finish = (event.get("promptFeedback") or {}).get("blockReason") or answer.finish
        if event.get("error"):
            answer.failure = error_text(event["error"])
        if usage := event.get("usageMetadata"):
            prompt, tool_use, shown, thoughts, cached = (
                usage.get(f"{kind}TokenCount") or 0
                for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
            )
            answer.usage = Usage(prompt + tool_use, shown + thoughts, cached)
        for candidate in (event.get("candidates") or ())[:1]:
            answer.finish = candidate.get("finishReason") or answer.finish
            for part in (candidate.get("content") or {}).get("parts") or ():
                if call := part.get("functionCall"):
                    answer.tools.append(RequestedTool(call.get("id") or call["name"], call["name"], call.get("args")))
                elif part.get("thought"):
                    answer.reasoning += part.get("text", "")
                else:
                    answer.text += part.get("text", "")
    answer.truncated = answer.finish == "MAX_TOKENS"
    answer.failure = answer.failure or (None if answer.finish else CUT_SHORT)
    return answer
