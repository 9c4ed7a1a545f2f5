"""OpenAI Responses."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import (
    CUT_SHORT,
    LATER,
    Answer,
    Data,
    RequestedTool,
    Usage,
    error_text,
    parsed_arguments,
)

NAME = "responses"
_RESULTS = ("function_call_output", "custom_tool_call_output")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def messages(request: Data) -> list[Any]:
    given = request.get("input") or []
    system = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    return system + (given if isinstance(given, list) else [{"role": "user", "content": given}])


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    outputs = (each for each in messages(request) if each.get("type") in _RESULTS)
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
            arguments = parsed_arguments(item.get("arguments", item.get("input")))
            answer.tools.append(RequestedTool(item.get("call_id") or item.get("id", ""), name, arguments))
            answer.holds_state |= bool(item.get("container_id"))
    if response.get("status") in ("queued", "in_progress"):
        answer.unreadable = LATER
    if usage := response.get("usage"):
        searches = Counter(filter(None, map(_billed_search, response["output"] or ())))
        tier = response.get("service_tier")
        answer.usage = Usage("openai", "responses", {"usage": usage}, usage.get("total_tokens"), tier, searches)
    return answer


def _billed_search(item: Data) -> str | None:
    """Opening a page that a search found is free."""
    if item.get("type") == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search":
        return "web_searches"
    return "storage_searches" if item.get("type") == "file_search_call" else None
