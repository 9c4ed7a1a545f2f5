"""Providers that are reached over HTTP."""

from __future__ import annotations

import json
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

from .prompts import messages_in
from .scripts import call_file, call_javascript, script_in
from .templates import render
from .text import parsed, to_text


def _send(url: str, headers: Mapping[str, str], body: Any, method: str = "POST") -> str:
    data = None if body is None else to_text(body).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "agentlens", **headers}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method), timeout=600) as response:
            return str(response.read().decode(errors="replace"))
    except urllib.error.HTTPError as error:
        raise RuntimeError(f"HTTP {error.code}: {error.read(500).decode(errors='replace')}") from None


def _post(api: Mapping[str, str], path: str, body: Mapping[str, Any]) -> Any:
    key = os.environ.get(api["key_variable"], "none")
    if api["format"] == "anthropic":
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    else:
        headers = {"Authorization": f"Bearer {key}"}
    suffix = api.get("url_suffix", "")
    custom = os.environ.get(api.get("url_variable", ""), "").rstrip("/")
    url = custom.removesuffix(suffix) + suffix if custom else api["url"]
    return json.loads(_send(url + path, headers, {"model": api["model"], **body}))


def ask_model(api: Mapping[str, str], params: Mapping[str, Any], prompt: str) -> dict[str, Any]:
    ask = _ask_anthropic if api["format"] == "anthropic" else _ask_openai
    response = ask(api, params, messages_in(prompt))
    if wants_json(params) and isinstance(response["output"], str):
        response["output"] = parsed(response["output"], response["output"])
    return response


def wants_json(params: Mapping[str, Any]) -> bool:
    return bool((params.get("response_format") or {}).get("type") == "json_schema")


def _ask_openai(api: Mapping[str, str], params: Mapping[str, Any], messages: list[dict[str, Any]]) -> dict[str, Any]:
    choice = _post(api, "/chat/completions", {"messages": messages, **params})["choices"][0]
    message = choice["message"]
    text, calls = message.get("content") or message.get("refusal") or "", message.get("tool_calls")
    output = (message if text else calls) if calls else text
    return {"output": output, "finishReason": choice.get("finish_reason"), "isRefusal": bool(message.get("refusal"))}


def _ask_anthropic(api: Mapping[str, str], params: Mapping[str, Any], messages: list[dict[str, Any]]) -> dict[str, Any]:
    system = "\n\n".join(to_text(each["content"]) for each in messages if each["role"] == "system")
    body = {"messages": [each for each in messages if each["role"] != "system"], **params}
    reply = _post(api, "/v1/messages", {**body, "system": system} if system else body)
    blocks = [block["text"] if block["type"] == "text" else to_text(block) for block in reply["content"]]
    return {"output": "\n\n".join(blocks), "finishReason": reply.get("stop_reason")}


def embed(api: Mapping[str, str], text: str) -> list[float]:
    return list(_post(api, "/embeddings", {"input": text})["data"][0]["embedding"])


def ask_service(url: str, config: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    request = render({"url": url, "headers": config.get("headers", {}), "body": config.get("body")}, variables)
    headers = {name.title(): to_text(value) for name, value in request["headers"].items()}
    text = _send(request["url"], headers, request["body"], config.get("method", "POST").upper())
    data, transform = parsed(text), config.get("transformResponse")
    if not transform:
        output = text if data is None else data
    elif script_in(transform):
        output = call_file(transform, "get_transform", data, text, {})
    else:
        output = call_javascript(transform, json=data, text=text, context={})
    return (
        output if transform and isinstance(output, dict) and {"output", "error"} & set(output) else {"output": output}
    )
