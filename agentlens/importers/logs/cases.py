"""`import cases`: a log to case entries."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agentlens.core.errors import UsageError
from agentlens.core.limits import MAX_NESTING
from agentlens.core.secrets import MASK, Secrets
from agentlens.core.values import count
from agentlens.importers.logs.conversations import (
    Conversation,
    as_chat_message,
    dialogue_in,
    from_chat,
    parsed,
    read_messages,
)
from agentlens.importers.logs.masking import without_secrets
from agentlens.importers.logs.records import Skipped, read_records
from agentlens.importers.logs.sampling import Sample
from agentlens.importers.logs.spans import spans_in
from agentlens.importers.logs.traces import SpansByTrace, from_trace, has_outcome
from agentlens.suite.env_files import read_env_file
from agentlens.suite.parsing.case_ids import id_for
from agentlens.worker.plain import plain

MockForm = Literal["data", "text", "none"]

_UNKNOWN = "in a shape that is not known"
_NO_INPUT = "with no message from a user"
_DEEPEST = MAX_NESTING - 10
_LISTS_OF_RECORDS = ("data", "traces", "spans")
# A record may hold any JSON value where its format has a list or a mapping.
_MISSHAPEN = (AttributeError, KeyError, TypeError, ValueError, RecursionError)


class Imported(NamedTuple):
    cases: list[dict[str, Any]]
    notes: list[str]


def import_cases(path: Path, limit: int, each_turn: bool = False, mocks: MockForm = "data") -> Imported:
    sample, skipped, secrets = Sample(limit), Skipped(), _own_secrets()
    for conversation in _conversations(path, each_turn, skipped):
        sample.add(conversation)
    if not sample.read:
        wanted = (
            "Give chat JSONL with `messages`, or OpenTelemetry, OpenInference or Langfuse traces with their content."
        )
        raise UsageError(secrets.hide("\n".join([f"{path}: no conversation was found.", *skipped.lines(), wanted])))
    chosen = sample.chosen()
    # Two may differ only in a secret.
    cases = {entry["id"]: entry for entry in (_entry(each, mocks, secrets) for each in chosen)}
    used = {call["name"] for each in chosen for call in each.calls}
    notes = [
        f"Read {count(sample.read, 'conversation')}, and dropped {count(sample.duplicates, 'duplicate')}.",
        *skipped.lines(),
        f"Chose {count(len(cases), 'case')}, with {len(used)} of the log's {count(len(sample.tools), 'tool')}.",
    ]
    if masked := sum(MASK in json.dumps(case) for case in cases.values()):
        notes.append(f"Masked secrets in {count(masked, 'case')}.")
    return Imported(list(cases.values()), notes)


def _own_secrets() -> Secrets:
    secrets = Secrets(os.environ)
    for file in Path.cwd().glob(".env*"):
        if file.suffix not in (".example", ".sample"):
            with suppress(UsageError):
                secrets.learn(read_env_file(file))
    return secrets


def _conversations(path: Path, each_turn: bool, skipped: Skipped) -> Iterator[Conversation]:
    with closing(SpansByTrace()) as traces:
        for line, value in read_records(path, skipped):
            for record in _records_in(value):
                try:
                    if (spans := spans_in(record)) is not None:
                        traces.add(spans, line)
                    elif found := list(from_chat(read_messages(dialogue_in(record) or []), each_turn)):
                        yield from found
                    else:
                        skipped.add(_NO_INPUT, line)
                except _MISSHAPEN:
                    skipped.add(_UNKNOWN, line)
        for line, spans in traces:
            try:
                if conversation := from_trace(spans):
                    yield conversation
                else:
                    skipped.add(_NO_INPUT, line)
            except _MISSHAPEN:
                skipped.add(_UNKNOWN, line)


def _records_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return next((value[key] for key in _LISTS_OF_RECORDS if isinstance(value.get(key), list)), [value])
    is_dialogue = isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]
    return value if isinstance(value, list) and not is_dialogue else [value]


def _entry(conversation: Conversation, form: MockForm, secrets: Secrets) -> dict[str, Any]:
    mocks: dict[str, list[Any]] = {}
    for call in filter(has_outcome, conversation.calls) if form != "none" else ():
        result = parsed(call.get("result")) if form == "data" else call.get("result")
        mocks.setdefault(call["name"], []).append({"raises": call["error"]} if "error" in call else {"returns": result})
    parts = {
        "history": [as_chat_message(message) for message in conversation.history],
        "input": conversation.said[0],
        "turns": conversation.said[1:],
        "tags": sorted({call["name"] for call in conversation.calls}),
        "mocks": mocks,
    }
    # The arguments are not kept, but they may show that a word of the user's is a password.
    arguments = [call.get("arguments") for call in conversation.calls]
    entry, _ = without_secrets(_writable([parts, arguments]), secrets)
    name = id_for(entry["input"], entry["history"], entry["turns"])
    return {"id": name, **{key: value for key, value in entry.items() if value or key == "input"}}


def _writable(value: Any, depth: int = 0) -> Any:
    """Without what a case file cannot hold: deep nesting, half a character, or a number that is not finite."""
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return {_writable(key): _writable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_writable(item, depth + 1) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else plain(value)
