"""A prompt that is only continued: OpenAI's Completions, and Llama, Mistral and Titan as Bedrock serves them."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, counted, error_text, in_chat_form

NAME = "completions"


def messages(request: Data) -> list[Any]:
    return [{"role": "user", "content": request.get("prompt", request.get("inputText"))}]


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return iter(())


def read(events: list[Data]) -> Answer:
    answer = Answer()
    for event in events:
        if event.get("error"):
            return Answer(failure=error_text(event["error"]))
        answer.model = event.get("model") or answer.model
        for piece in next((event[key] for key in ("choices", "outputs", "results") if key in event), [event])[:1]:
            answer.text += piece[next((key for key in ("generation", "outputText") if key in piece), "text")] or ""
            reasons = map(piece.get, ("finish_reason", "stop_reason", "completionReason"))
            answer.finish = next(filter(None, reasons), answer.finish)
        if event.get("usage"):
            answer.usage = in_chat_form(event)
        elif event.get("prompt_token_count"):
            answer.usage = counted(event["prompt_token_count"], event["generation_token_count"])
        elif "results" in event:
            answer.usage = counted(event["inputTextTokenCount"], sum(each["tokenCount"] for each in event["results"]))
    answer.truncated = answer.finish in ("length", "LENGTH")
    answer.failure = CUT_SHORT if len(events) > 1 and not answer.finish else None
    return answer
