"""A request in the form of OpenAI's chat API, as the providers that have another form want it."""

import base64
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote_to_bytes

from agentlens.gateway.wire.base import Data, parsed_arguments

DEFAULT_MAX_TOKENS = 4096
"""For Anthropic only, which demands one."""
_INFERENCE = {
    "max_tokens": "maxTokens",
    "max_completion_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
}
_SYSTEM = ("system", "developer")


def for_claude(body: Data) -> Data:
    system = _text([each for each in body["messages"] if each["role"] in _SYSTEM])
    messages = [_claude_message(each) for each in body["messages"] if each["role"] not in _SYSTEM]
    return {"max_tokens": DEFAULT_MAX_TOKENS, **body, "messages": messages} | ({"system": system} if system else {})


def for_converse(body: Data) -> Data:
    claude = for_claude(body)
    turns = groupby(claude["messages"], key=lambda message: message["role"])  # Its roles must alternate.
    made = {
        "system": [{"text": claude["system"]}] if "system" in claude else None,
        "messages": [{"role": role, "content": list(map(_converse_block, _parts(list(run))))} for role, run in turns],
        "inferenceConfig": {
            theirs: [body[ours]] if isinstance(body[ours], str) else body[ours]
            for ours, theirs in _INFERENCE.items()
            if ours in body
        },
    }
    params = {name: value for name, value in body.items() if name not in ("model", "messages", *_INFERENCE)}
    own = {name: params.pop(name) for name in list(params) if name.endswith("Config")}
    return {name: value for name, value in (made | {"additionalModelRequestFields": params}).items() if value} | own


def for_replicate(body: Data) -> Data:
    """A prediction's input. Raises ValueError."""
    messages = body["messages"]
    images = [_image_url(part) for part in _parts(messages) if part["type"] == "image_url"]
    if len(images) > 1:
        raise ValueError("Replicate's models take one image at most")
    made = {
        "system_prompt": _text([each for each in messages if each["role"] in _SYSTEM]),
        "prompt": _text([each for each in messages if each["role"] not in _SYSTEM]),
        "image": next(iter(images), None),
    }
    params = {name: value for name, value in body.items() if name not in ("model", "messages")}
    return params | {name: value for name, value in made.items() if value}


def _parts(messages: list[Data]) -> Iterator[Data]:
    for message in messages:
        content = message.get("content") or []
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(messages: list[Data]) -> str:
    return "\n\n".join(part["text"] for part in _parts(messages) if part["type"] == "text")


def _claude_message(message: Data) -> Data:
    blocks = [_claude_block(part) for part in _parts([message])]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
        return {"role": "user", "content": [result]}
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], parsed_arguments(call["function"].get("arguments", ""))
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    is_plain = isinstance(message.get("content"), str) and not message.get("tool_calls")
    return {"role": message["role"], "content": message["content"] if is_plain else blocks}


def _claude_block(part: Data) -> Data:
    if part["type"] == "image_url":
        return {"type": "image", "source": _claude_source(_image_url(part))}
    if part["type"] == "file" and "file_data" in part["file"]:
        return {"type": "document", "source": _claude_source(part["file"]["file_data"])}
    return part


def _converse_block(block: Data) -> Data:
    """From Claude's form of it."""
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    if block["type"] == "tool_result":
        return {
            "toolResult": {"toolUseId": block["tool_use_id"], "content": list(map(_converse_block, block["content"]))}
        }
    if block["type"] == "image":
        if block["source"]["type"] != "base64":
            raise ValueError("Bedrock takes an image only as a data: URL")
        kind = block["source"]["media_type"].removeprefix("image/")
        return {"image": {"format": kind, "source": {"bytes": block["source"]["data"]}}}
    return {"text": block["text"]}


def _image_url(part: Data) -> str:
    image = part["image_url"]
    return str(image if isinstance(image, str) else image["url"])


def _claude_source(url: str) -> Data:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    kind, _, data = url.removeprefix("data:").partition(",")
    data = data if kind.endswith(";base64") else base64.b64encode(unquote_to_bytes(data)).decode()
    return {"type": "base64", "media_type": kind.partition(";")[0], "data": data}
