"""Bedrock's Converse, which is also the Nova models' own format."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, parsed_arguments

NAME = "converse"


def messages(request: Data) -> list[Any]:
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    return system + list(request.get("messages") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    blocks = (block for each in messages(request) for block in each["content"])
    for result in (block["toolResult"] for block in blocks if "toolResult" in block):
        for part in result["content"][:1]:
            yield result["toolUseId"], part, "json" if "json" in part else "text"


def read(events: list[Data]) -> Answer:
    response = events[0] if "output" in events[0] else _assembled(events)
    answer = Answer(finish=response.get("stopReason"), failure=response.get("failure"))
    answer.truncated = answer.finish in ("max_tokens", "model_context_window_exceeded")
    for block in response["output"]["message"]["content"]:
        cited = block.get("citationsContent", {}).get("content", ())
        answer.text += "".join(part.get("text", "") for part in (block, *cited))
        answer.reasoning += block.get("reasoningContent", {}).get("reasoningText", {}).get("text", "")
        if call := block.get("toolUse"):
            answer.tools.append(RequestedTool(call["toolUseId"], call["name"], parsed_arguments(call["input"])))
    if usage := response.get("usage"):
        counts = {name.replace("TokenCount", "Tokens"): count for name, count in usage.items()}  # Nova's spelling.
        answer.usage = Usage("aws", "default", {"usage": counts})
    return answer


def _assembled(events: list[Data]) -> Data:
    response: Data = {"failure": CUT_SHORT}
    calls: dict[int, Data] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    blocks = []
    for event in events:
        if start := event.get("contentBlockStart"):
            if call := start["start"].get("toolUse"):
                calls[start["contentBlockIndex"]] = call
        elif change := event.get("contentBlockDelta"):
            delta = change["delta"]
            pieces[change["contentBlockIndex"]].append(delta.get("toolUse", {}).get("input", ""))
            thought = {"reasoningText": delta.get("reasoningContent", {})}
            blocks.append({"text": delta.get("text", ""), "reasoningContent": thought})
        elif "messageStop" in event:
            response |= {**event["messageStop"], "failure": None}
        elif "error" in event:
            response["failure"] = event["error"]
        elif "metadata" in event:
            response["usage"] = event["metadata"].get("usage")
    blocks += [{"toolUse": call | {"input": "".join(pieces[index])}} for index, call in calls.items()]
    return response | {"output": {"message": {"content": blocks}}}
