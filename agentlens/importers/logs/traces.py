"""Spans, which a log has in any order, to one conversation for each trace."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec import structs

from agentlens.importers.logs.conversations import Call, Conversation, dialogue_in, read_messages, user_turns
from agentlens.importers.logs.spans import Span
from agentlens.worker import transcripts
from agentlens.worker.transcripts import Message


class SpansByTrace:
    """In a temporary database, since the last line of a large log may complete its first trace."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE spans (trace, line, span)")

    def add(self, spans: Iterable[Span], line: int) -> None:
        rows = ((span.trace or span.id, line, json.dumps(structs.astuple(span))) for span in spans)
        self._database.executemany("INSERT INTO spans VALUES (?, ?, ?)", rows)

    def __iter__(self) -> Iterator[tuple[int, list[Span]]]:
        """Each trace's first line, and its spans in the order in which they began."""
        rows = self._database.execute("SELECT trace, line, span FROM spans ORDER BY trace, rowid")
        for _, group in groupby(rows, itemgetter(0)):
            _, lines, spans = zip(*group, strict=True)
            yield lines[0], sorted((Span(*json.loads(span)) for span in spans), key=_start)

    def close(self) -> None:
        self._database.close()


def _start(span: Span) -> tuple[int, str]:
    return len(span.start) if span.start.isdigit() else 0, span.start


def from_trace(spans: list[Span]) -> Conversation | None:
    """A trace is one turn. None if it does not show what the agent was asked."""
    by_span: dict[str, list[Any]] = {}
    for span in spans:
        by_span.setdefault(span.id, []).extend(span.messages)
    dialogues = [messages for messages in map(read_messages, by_span.values()) if user_turns(messages)]
    first = dialogues[0] if dialogues else []
    given = next((_argument(span.input) for span in spans if span.is_root and _argument(span.input)), None)
    own = read_messages(found) if (found := dialogue_in(given)) else []
    if given is not None and not user_turns(own):
        # What a model is sent may be a prompt that the agent has built around its input.
        place = max((place for place in user_turns(first) if first[place]["content"] == given), default=0)
        return Conversation(first[:place], [given], _calls(spans, dialogues))
    if not (opening := own or first):
        return None
    place = user_turns(opening)[-1]
    return Conversation(opening[:place], [opening[place]["content"]], _calls(spans, dialogues))


def _argument(given: Any) -> Any:
    """Decorators log a function's arguments as `args` and `kwargs`."""
    if not isinstance(given, dict) or given.keys() != {"args", "kwargs"}:
        return given
    if isinstance(given["args"], list) and given["args"]:
        return given["args"][0]
    named = given["kwargs"]
    return next(iter(named.values())) if isinstance(named, dict) and len(named) == 1 else named


def _calls(spans: list[Span], dialogues: list[list[Message]]) -> list[Call]:
    """A tool's own spans come first. Without them, its results are in what a model was sent next."""
    turns = [transcripts.calls_in(messages[user_turns(messages)[-1] :]) for messages in dialogues]
    own = [span.call for span in spans if span.call]
    calls = []
    for name in dict.fromkeys(call["name"] for each in (own, *turns) for call in each):
        accounts = ([call for call in each if call["name"] == name] for each in (own, *turns))
        calls += max(accounts, key=lambda account: (sum(map(has_outcome, account)), len(account)))
    return calls


def has_outcome(call: Call) -> bool:
    return "result" in call or "error" in call
