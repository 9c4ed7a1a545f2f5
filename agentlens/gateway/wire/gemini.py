"""Gemini's generateContent."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, error_text

NAME = "gemini"


def messages(request: Data) -> list[Any]:
    instruction = request.get("systemInstruction") or request.get("system_instruction")
    system = [{**instruction, "role": "system"}] if instruction else []
    return system + list(request.get("contents") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    """A call need have no id; its name then stands for it."""
    parts = (part for content in messages(request) for part in content.get("parts") or ())
    results = (part[key] for part in parts for key in ("functionResponse", "function_response") if key in part)
    return ((result.get("id") or result["name"], result, "response") for result in results)


def read(events: list[Data]) -> Answer:
    answer, usage, queries = Answer(), None, list[str]()
    for event in events:
        answer.model = event.get("modelVersion") or answer.model
        answer.finish = (event.get("promptFeedback") or {}).get("blockReason") or answer.finish
        if event.get("error"):
            answer.failure = error_text(event["error"])
        usage = event.get("usageMetadata") or usage
        for candidate in (event.get("candidates") or ())[:1]:
            answer.finish = candidate.get("finishReason") or answer.finish
            queries = (candidate.get("groundingMetadata") or {}).get("webSearchQueries") or queries
            for part in (candidate.get("content") or {}).get("parts") or ():
                if call := part.get("functionCall"):
                    answer.tools.append(RequestedTool(call.get("id") or call["name"], call["name"], call.get("args")))
                elif code := part.get("executableCode"):
                    answer.tools.append(RequestedTool("", "code_execution", code))
                elif part.get("thought"):
                    answer.reasoning += part.get("text", "")
                else:
                    answer.text += part.get("text", "")
    if queries:
        answer.tools.insert(0, RequestedTool("", "google_search", {"queries": queries}))
    if usage:
        # Up to Gemini 2.5, a prompt is billed once, however many searches it takes.
        searches = min(len(queries), 1) if "gemini-2" in (answer.model or "") else len(queries)
        answer.usage = Usage("google", "default", {"usageMetadata": usage}, other={"web_searches": searches})
    answer.truncated = answer.finish == "MAX_TOKENS"
    answer.failure = answer.failure or (None if answer.finish else CUT_SHORT)
    return answer
