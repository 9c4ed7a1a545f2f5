"""Anthropic Messages, also as Bedrock and Vertex serve it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import CUT_SHORT, Answer, Data, RequestedTool, Usage, error_text, parsed_arguments

NAME = "anthropic"


def messages(request: Data) -> list[Any]:
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    return system + list(request.get("messages") or ())


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    blocks = (block for each in messages(request) if isinstance(each["content"], list) for block in each["content"])
    return ((block["tool_use_id"], block, "content") for block in blocks if block.get("type") == "tool_result")


def read(events: list[Data]) -> Answer:
    message = events[0] if "content" in events[0] else _assembled(events)
    answer = Answer(message.get("model"), finish=message.get("stop_reason"), failure=message.get("failure"))
    answer.truncated = answer.finish in ("max_tokens", "model_context_window_exceeded")
    for block in message["content"]:
        if block["type"] == "text":
            answer.text += block["text"]
        elif block["type"] == "thinking":
            answer.reasoning += block["thinking"]
        elif block["type"].endswith("tool_use"):
            answer.tools.append(RequestedTool(block["id"], block["name"], block.get("input")))
    answer.holds_state = bool(message.get("container"))
    if usage := message.get("usage"):
        answer.usage = Usage("anthropic", "default", {"usage": usage})
    return answer


def _assembled(events: list[Data]) -> Data:
    message: Data = {"usage": {}, "failure": CUT_SHORT}
    blocks: dict[int, Data] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind == "message_start":
            message |= event["message"]
        elif kind == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            pieces[event["index"]].append(delta.get("text") or delta.get("thinking") or delta.get("partial_json") or "")
        elif kind == "message_delta":  # Its counts are totals so far, not increments.
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            message |= {**delta, "usage": {**message["usage"], **counts}}
        elif kind in ("message_stop", "error"):
            message["failure"] = error_text(event["error"]) if kind == "error" else None
    for index, block in blocks.items():
        if joined := "".join(pieces[index]):
            kind = block["type"]
            block |= (
                {kind: block[kind] + joined} if kind in ("text", "thinking") else {"input": parsed_arguments(joined)}
            )
    return message | {"content": list(blocks.values())}
