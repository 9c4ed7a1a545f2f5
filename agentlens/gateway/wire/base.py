"""What every model API's answer comes down to."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

Data = dict[str, Any]


class Usage(NamedTuple):
    input: int
    """Cached tokens included."""
    output: int
    """Reasoning included."""
    cache_read: int = 0
    cache_write: int = 0


class RequestedTool(NamedTuple):
    id: str
    name: str
    arguments: Any


@dataclass
class Answer:
    model: str | None = None
    text: str = ""
    reasoning: str = ""
    tools: list[RequestedTool] = field(default_factory=list)
    usage: Usage | None = None
    finish: str | None = None
    truncated: bool = False
    failure: str | None = None
    """A stream can fail, or stop short, after its status has said 200."""


class Wire(Protocol):
    """A module that reads one API."""

    NAME: str

    def matches(self, path: str) -> bool: ...

    def messages(self, request: Data) -> list[Any]: ...

    def tool_results(self, request: Data) -> Iterator[tuple[str, Data, str]]:
        """The id of each one's call, and where it is: the mapping that holds it, and its key."""

    def read(self, events: list[Data]) -> Answer:
        """From a stream's events, or from a whole response as the only one."""


CUT_SHORT = "the stream ended before the answer did"


def parsed_arguments(text: Any) -> Any:
    """Models do write invalid JSON, and the trace should show it."""
    try:
        return json.loads(text or "{}") if isinstance(text, str) else text
    except ValueError:
        return text


def error_text(error: Any) -> str:
    return str(error.get("message") or error) if isinstance(error, dict) else str(error)
