"""What an agent returned or raised, as the fields of a trace."""

from __future__ import annotations

import contextlib
import json
import os
import traceback
from collections.abc import Collection, Iterator
from typing import Any

from agentlens.worker.plain import plain
from agentlens.worker.recording import Recording

_REPORTED = {"tool_calls", "messages", "steps", "tokens", "usage", "cost_usd", "agents"}
_MODEL_CLIENTS = {"openai", "anthropic", "groq", "cohere", "mistralai", "litellm", "google", "pydantic_ai"}
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


def is_described(value: Any, metrics: Collection[str]) -> bool:
    """`metrics` are the names of the suite's own."""
    reports_metrics = isinstance(value, dict) and bool(metrics) and "metrics" in value
    return isinstance(value, dict) and "output" in value and (reports_metrics or bool(_REPORTED & value.keys()))


def _is_known(amount: Any) -> bool:
    """`plain` spells out a number that is not finite."""
    return amount not in (None, "nan", "inf", "-inf")


def returned(value: Any, metrics: Collection[str]) -> dict[str, Any]:
    """A mapping with `output` and any of the reported keys describes its own run; all else is just output."""
    value = plain(value)
    if not is_described(value, metrics):
        return {"output": value}
    trace = {name: value.get(name) for name in ("output", "details")}
    usage = {name: amount for name, amount in (value.get("usage") or {}).items() if _is_known(amount)}
    parts = [usage.get(f"{part}_tokens") for part in ("input", "output", "prompt", "completion")]
    if "total_tokens" in usage or any(part is not None for part in parts):
        trace["tokens"] = usage.get("total_tokens") or sum(part or 0 for part in parts)
    if "cost_usd" in usage:
        trace["cost_usd"] = usage["cost_usd"]
    trace.update((name, value[name]) for name in ("steps", "tokens", "cost_usd") if _is_known(value.get(name)))
    own = {name: (value.get("metrics") or {}).get(name) for name in metrics}
    trace["metrics"] = {name: int(it) if isinstance(it, bool) else it for name, it in own.items() if _is_known(it)}

    messages = [message for message in value.get("messages") or () if isinstance(message, dict)]
    turns = sum(message.get("role", message.get("type")) in ("assistant", "ai") for message in messages)
    if turns:
        trace.setdefault("steps", turns)
    if isinstance(value.get("agents"), list):
        trace["agents"] = [{"name": each} if isinstance(each, str) else each for each in value["agents"]]
    calls = [_tool_call(call) for call in value.get("tool_calls") or ()] or _calls_in(messages)
    return dict(trace, tool_calls=calls) if calls else trace


def _calls_in(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    calls, by_id = [], {}
    for message in messages:
        for call in message.get("tool_calls") or ():
            calls.append(_tool_call(call))
            by_id[call.get("id")] = calls[-1]
        if message.get("tool_call_id") and message["tool_call_id"] in by_id:
            by_id[message["tool_call_id"]]["result"] = message.get("content")
    return calls


def _tool_call(call: Any) -> dict[str, Any]:
    if isinstance(call, str):
        return {"name": call}
    fields = call.get("function", call)
    arguments = next((fields[key] for key in ("arguments", "args", "kwargs", "input") if key in fields), None)
    if isinstance(arguments, str):
        try:  # noqa: SIM105
            arguments = plain(json.loads(arguments))
        except (ValueError, RecursionError):
            pass  # Models do write invalid JSON, and the trace should show it.
    return {"name": fields["name"], "arguments": arguments, "result": call.get("result"), "error": call.get("error")}


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:2000].removesuffix(": ")


def raised(error: BaseException) -> dict[str, Any]:
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        frame for frame in shown.stack if not frame.filename.startswith((_PACKAGE, "<", contextlib.__file__))
    ]
    kind = "fault" if any(map(_tells_of_outage, _causes(error))) else "error"
    return {kind: summary(error), "traceback": "".join(shown.format())[-16_000:]}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__


def is_transient(status: int) -> bool:
    """Whether asking a provider again may help."""
    return status in (408, 409, 429) or status >= 500


def is_outage(status: int) -> bool:
    """A provider that is down, throttling or refusing the account is not the agent's fault; a bad request is."""
    return is_transient(status) or status in (401, 402)


def _tells_of_outage(error: BaseException) -> bool:
    if type(error).__module__.partition(".")[0] not in _MODEL_CLIENTS:
        return False
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(status, int):
        return is_outage(status)
    return any(kind.__name__ == "APIConnectionError" for kind in type(error).__mro__)


def noted(recording: Recording) -> dict[str, Any]:
    trace: dict[str, Any] = {"tool_calls": recording.tool_calls, "printed": "".join(recording.printed)}
    trace["agents"] = recording.agents
    if recording.caught:
        trace["caught"] = recording.caught
    totals: dict[str, Any] = {}
    for name, amount in recording.usage:
        totals[name] = totals.get(name, 0) + amount
    return dict(trace, **{name: total for name, total in plain(totals).items() if _is_known(total)})
