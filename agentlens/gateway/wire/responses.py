"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, error_text, parsed_arguments

NAME = "responses"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def matches(path: str) -> bool:
    return path.endswith("/responses")


def messages(request: Data) -> list[Any]:
    given = request.get("input") or []
    system = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    return system + (given if isinstance(given, list) else [{"role": "user", "content": given}])


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    outputs = (each for each in messages(request) if each.get("type") == "function_call_output")
    return ((each["call_id"], each, "output") for each in outputs)


def read(events: list[Data]) -> Answer:
    response = next((event["response"] for event in events if event.get("type") in _ENDINGS), events[-1])
    if "output" not in response:
        return Answer(failure=response.get("message") or CUT_SHORT)
    reason = (response.get("incomplete_details") or {}).get("reason")
    answer = Answer(
        response.get("model"), finish=reason or response.get("status"), truncated=reason == "max_output_tokens"
    )
    answer.failure = error_text(response["error"]) if response.get("error") else None
    for item in response["output"] or ():
        if item.get("type") == "function_call":
            answer.tools.append(RequestedTool(item["call_id"], item["name"], parsed_arguments(item.get("arguments"))))
        elif item.get("type") == "message":
            answer.text += "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
        elif item.get("type") == "reasoning":
            answer.reasoning += "".join(part["text"] for part in item.get("content") or item.get("summary") or ())
        elif item.get("type", "").endswith("_call"):  # A tool that the provider runs, such as web search.
            name = item.get("name") or item["type"].removesuffix("_call")
            answer.tools.append(RequestedTool(item.get("id", ""), name, parsed_arguments(item.get("arguments"))))
    if usage := response.get("usage"):
        cache = usage.get("input_tokens_details") or {}
        counts = (
            usage["input_tokens"],
            usage["output_tokens"],
            cache.get("cached_tokens"),
            cache.get("cache_write_tokens"),
        )
        answer.usage = Usage(*(count or 0 for count in counts))
    return answer
