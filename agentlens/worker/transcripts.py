"""A dialogue in any provider's or framework's shape, as messages of one shape.

That shape is `{role, content}`, with `tool_calls` (`{id, name, arguments}`) for the assistant and `tool_call_id` for a
tool. Whatever could hide a tool call, and is not understood, is refused: a check must not pass on what nobody read.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from agentlens.worker.plain import plain

Message = dict[str, Any]

_ROLES = {"ai": "assistant", "model": "assistant", "human": "user", "function": "tool", "developer": "system"}
_ROLES |= {"response": "assistant", "request": "user", "AIMessageChunk": "assistant", "chatbot": "assistant"}
_ROLES |= {role: role for role in ("assistant", "user", "tool", "system")}
_KINDS = ("type", "part_kind", "block_type")
_NAMES = ("name", "tool_name", "toolName")
_ARGUMENTS = ("arguments", "args", "kwargs", "tool_kwargs", "input", "action")
_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_RESULTS = ("output", "result", "response", "content")
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_LISTS_OF_CALLS = ("tool_calls", "toolCalls", "invalid_tool_calls")
_READ_KEYS = {*_CALL_KEYS, *_RESULT_KEYS, *_LISTS_OF_CALLS, "tool_call_chunks", "tools"}
_CALL = re.compile(r"(^|[-_])(call|tool_use)$|^mcp_approval_request$")
_RESULT = re.compile(r"(call_output|[-_]result|tool-return|tool-error|retry-prompt)$")
_NEITHER = re.compile(r"mcp_list_tools|approval.response|tool-approval-request|tool-availability")
_SILENT_ITEMS = ("reasoning", "thinking", "compaction", "item_reference", "text", "output_text")
_SUSPECT = re.compile(r"tool|function|call|invo[ck]|action", re.IGNORECASE)


class UnknownShape(TypeError):
    def __init__(self, what: Any) -> None:
        super().__init__(
            f"`messages` holds {json.dumps(what)[:200]}, whose shape is unknown and may hide a tool call; "
            "return OpenAI's `{role, content, tool_calls}` instead"
        )


def read(entries: list[Any]) -> list[Message]:
    """`entries` are JSON data."""
    messages: list[Message] = []
    for entry in entries:
        for message in _messages_in(entry):
            # The Responses API makes an item of each call, where the others make one message of a step.
            is_item = isinstance(entry, dict) and "role" not in entry and _CALL.search(_kind(entry))
            if is_item and message["role"] == "assistant" and messages and messages[-1]["role"] == "assistant":
                messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
            else:
                messages.append(message)
    return messages


def calls_in(messages: list[Message]) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    unanswered: list[tuple[Any, dict[str, Any]]] = []
    for message in messages:
        for call in message.get("tool_calls", ()):
            calls.append({"name": call["name"], "arguments": call["arguments"]})
            unanswered.append((call["id"], calls[-1]))
        if message["role"] == "tool":
            asked = next((each for each in unanswered if each[0] == message["tool_call_id"]), None)
            if asked:
                unanswered = [each for each in unanswered if each is not asked]
                asked[1]["result"] = message["content"]
    return calls


def tool_call(call: dict[str, Any]) -> dict[str, Any]:
    fields = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    # A provider's own tools, such as `web_search_call`, have only a type.
    name = _first(fields, _NAMES) or (_kind(call).endswith("_call") and _kind(call).removesuffix("_call"))
    if not isinstance(name, str):
        raise UnknownShape(call)
    arguments = _first(fields, _ARGUMENTS)
    if isinstance(arguments, str):
        try:  # noqa: SIM105
            arguments = plain(json.loads(arguments))
        except (ValueError, RecursionError):
            pass  # Models do write invalid JSON, and the trace should show it.
    return {"id": _first(call, _IDS), "name": name, "arguments": arguments}


def _messages_in(entry: Any) -> Iterator[Message]:
    if isinstance(entry, str):
        entry = {"role": "user", "content": entry}
    elif isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], str):
        entry = {"role": entry[0], "content": entry[1]}
    if not isinstance(entry, dict):
        raise UnknownShape(entry)
    if isinstance(entry.get("data"), dict) and entry.get("type") in _ROLES:  # LangChain's `messages_to_dict`
        entry = {"type": entry["type"], **entry["data"]}
    named = _first(entry, ("role", "type", "kind"))
    if isinstance(entry.get("role"), str) or (isinstance(named, str) and named in _ROLES):
        yield from _spoken(_ROLES.get(named.lower(), _ROLES.get(named, named)), entry)
    elif kind := _kind(entry):
        if not (_CALL.search(kind) or _RESULT.search(kind) or _NEITHER.search(kind) or kind in _SILENT_ITEMS):
            raise UnknownShape(entry)
        yield from _from_parts("assistant", [entry], [])
    else:
        yield from _spoken("user", entry)


def _spoken(role: str, entry: dict[str, Any]) -> Iterator[Message]:
    extra = entry.get("additional_kwargs") or {}
    content = _first(entry, ("parts", "blocks", "content", "refusal", "text"))
    if content is None and not _READ_KEYS & entry.keys() and "content" not in entry:
        raise UnknownShape(entry)
    _refuse_what_hides_calls(entry)
    parts = content if isinstance(content, list) else [] if content is None else [content]
    answered = _first(entry, ("tool_call_id", "toolCallId")) or extra.get("tool_call_id")
    if role == "tool" and (answered or not any(isinstance(part, dict) and _result_in(part) for part in parts)):
        yield _answer(answered, content)
        return
    listed = [call for key in _LISTS_OF_CALLS for call in entry.get(key) or ()] or extra.get("tool_calls") or []
    listed = listed or [each for each in (entry.get("function_call"), extra.get("function_call")) if each]
    yield from _from_parts(role, parts, [tool_call(call) for call in listed])


def _from_parts(role: str, parts: list[Any], listed: list[dict[str, Any]]) -> Iterator[Message]:
    texts, calls, answers, system = [], list(listed), [], []
    for part in parts:
        if not isinstance(part, dict):
            texts.append(part if isinstance(part, str) else json.dumps(part))
        elif answer := _result_in(part):
            answers.append(answer)
        elif call := _call_in(part):
            if not any((call["id"], call["name"]) == (each["id"], each["name"]) for each in listed):
                calls.append(call)
            if part.get("output") is not None:
                answers.append(_answer(call["id"], part["output"]))
        elif _kind(part) == "system-prompt":
            system.append({"role": "system", "content": _text_in(part)})
        else:
            texts.append(_text_in(part))
    text = "".join(texts)
    said = [{"role": role, "content": text, **({"tool_calls": calls} if calls else {})}] if text or calls else []
    yield from system + (said + answers if role == "assistant" else answers + said)


def _call_in(part: dict[str, Any]) -> dict[str, Any] | None:
    if inner := _first(part, _CALL_KEYS):
        return tool_call(inner)
    kind = _kind(part)
    if _CALL.search(kind) or kind == "dynamic-tool":
        return tool_call(part)
    if kind.startswith("tool-") and "toolCallId" in part and not _NEITHER.search(kind):  # The AI SDK's UI messages
        return tool_call({**part, "name": kind.removeprefix("tool-")})
    return None


def _result_in(part: dict[str, Any]) -> Message | None:
    fields = _first(part, _RESULT_KEYS) or (part if _RESULT.search(_kind(part)) else None)
    return fields and _answer(_first(fields, _IDS), _first(fields, _RESULTS))


def _answer(call: Any, content: Any) -> Message:
    parts = content if isinstance(content, list) else []
    if parts and all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        content = "".join(part["text"] for part in parts)
    return {"role": "tool", "content": content, "tool_call_id": call}


def _text_in(part: dict[str, Any]) -> str:
    kind = _kind(part)
    if part.get("thought") or re.search("reason|think", kind) or _NEITHER.search(kind):
        return ""
    if _SUSPECT.search(kind) and kind != "compaction":
        raise UnknownShape(part)
    _refuse_what_hides_calls(part)
    text = _first(part, ("text", "refusal", "content"))
    if isinstance(text, list):
        return "".join(
            each if isinstance(each, str) else _text_in(each) for each in text if isinstance(each, (str, dict))
        )
    return text if isinstance(text, str) else ""


def _refuse_what_hides_calls(fields: dict[str, Any]) -> None:
    for key, value in fields.items():
        if value and isinstance(value, (dict, list)) and key not in _READ_KEYS and _SUSPECT.search(key):
            raise UnknownShape({key: value})


def _kind(part: dict[str, Any]) -> str:
    return str(_first(part, _KINDS) or "")


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
