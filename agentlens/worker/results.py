"""What an agent returned or raised, as the fields of a trace."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from agentlens.worker import documents, transcripts
from agentlens.worker.frameworks.base import Reply
from agentlens.worker.plain import plain, plain_output
from agentlens.worker.recording import Recording
from agentlens.worker.transcripts import Message

REPORTED = {"tool_calls", "messages", "steps", "tokens", "usage", "cost_usd", "agents", "retrieved_context"}
MODEL_CLIENTS = {"openai", "anthropic", "groq", "cohere", "mistralai", "litellm", "google", "ollama"}
_ONLY_READ = ("context", "contexts", "docs", "documents", "source_documents", "retrieval_context", "intermediate_steps")
"""Where an output keeps what the agent was given, beside what it said."""
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


def is_described(value: Any, metrics: Collection[str]) -> bool:
    """`metrics` are the names of the suite's own."""
    reports_metrics = isinstance(value, dict) and bool(metrics) and "metrics" in value
    return isinstance(value, dict) and "output" in value and (reports_metrics or bool(REPORTED & value.keys()))


def _is_known(amount: Any) -> bool:
    """`plain` spells out a number that is not finite."""
    return amount not in (None, "nan", "inf", "-inf")


def returned(
    value: Any,
    metrics: Collection[str],
    recorded: Sequence[dict[str, Any]] = (),
    news: Callable[[list[Message]], list[Message]] = lambda messages: messages,
) -> dict[str, Any]:
    """A mapping with `output` and any of the reported keys describes its own run; all else is just output.

    `recorded` are the tool calls that the worker saw, and `news` leaves out the messages of earlier turns.
    """
    if isinstance(value, Reply):
        trace = {**_output(value.output, value.is_mixed), "details": plain(value.details)}
        agents = {"agents": [{"name": name} for name in value.agents]} if len(value.agents) > 1 else {}
        return {**trace, **agents, **_dialogue(news(transcripts.read(plain(value.messages))), recorded)}
    fields: Any = value if isinstance(value, (str, dict)) else plain(value)
    if not is_described(fields, metrics):
        return _output(value)
    trace, value = _output(fields["output"], fields.get("is_mixed") is True), plain(fields)
    trace["details"] = value.get("details")
    if value.get("retrieved_context") is not None:
        trace["context"] = documents.read(value["retrieved_context"])
    usage = {name: amount for name, amount in (value.get("usage") or {}).items() if _is_known(amount)}
    parts = [usage.get(f"{part}_tokens") for part in ("input", "output", "prompt", "completion")]
    if "total_tokens" in usage or any(part is not None for part in parts):
        trace["tokens"] = usage.get("total_tokens") or sum(part or 0 for part in parts)
    if "cost_usd" in usage:
        trace["cost_usd"] = usage["cost_usd"]
    trace.update((name, value[name]) for name in ("steps", "tokens", "cost_usd") if _is_known(value.get(name)))
    own = {name: (value.get("metrics") or {}).get(name) for name in metrics}
    trace["metrics"] = {name: int(it) if isinstance(it, bool) else it for name, it in own.items() if _is_known(it)}

    messages = news(transcripts.read(value.get("messages") or []))
    if turns := sum(message["role"] == "assistant" for message in messages):
        trace.setdefault("steps", turns)
    if isinstance(value.get("agents"), list):
        trace["agents"] = [{"name": each} if isinstance(each, str) else each for each in value["agents"]]
    trace.update(_dialogue(messages, recorded))
    if calls := [_reported_call(call) for call in value.get("tool_calls") or ()]:
        trace["tool_calls"] = calls
    return dict(trace, tools_recorded=True) if value.get("tool_calls") is not None else trace


def _output(value: Any, is_mixed: bool = False) -> dict[str, Any]:
    output = plain_output(value)
    holds_sources = isinstance(output, dict) and any(output.get(name) for name in _ONLY_READ)
    if is_mixed or holds_sources or _holds_dialogue(output):
        return {"output": output, "is_mixed": True}
    return {"output": output}


def _holds_dialogue(output: Any) -> bool:
    """As the whole result of an unknown framework does. A check would find its words in a prompt or a tool's result."""
    roles = set(_roles_in(output))
    return bool(roles & {"assistant", "model"}) and bool(roles & {"system", "developer", "user", "tool"})


def _roles_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        if isinstance(data.get("role"), str) and ("content" in data or "parts" in data):
            yield data["role"]
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            if isinstance(part, (dict, list)):
                yield from _roles_in(part)


def _dialogue(messages: list[Message], recorded: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The recorded calls, and in their places those that only the messages show, such as hand-offs."""
    if not messages:
        return {}
    calls, unmatched, place = list(recorded), list(recorded), 0
    for call in transcripts.calls_in(messages):
        named = [each for each in unmatched if each["name"] == call["name"]]
        alike = [each for each in named or unmatched if each["arguments"] == call["arguments"] and call["arguments"]]
        if twin := next(iter(alike or named), None):
            unmatched = [each for each in unmatched if each is not twin]
            place = max(place, 1 + next(index for index, each in enumerate(calls) if each is twin))
        else:
            calls.insert(place, call)
            place += 1
    return {"messages": messages, "tool_calls": calls, "tools_recorded": True}


def _reported_call(call: Any) -> dict[str, Any]:
    if isinstance(call, str):
        return {"name": call}
    read = transcripts.tool_call(call)
    return {
        "name": read["name"],
        "arguments": read["arguments"],
        "result": call.get("result"),
        "error": call.get("error"),
    }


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
    if type(error).__module__.partition(".")[0] not in (*MODEL_CLIENTS, "pydantic_ai"):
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
