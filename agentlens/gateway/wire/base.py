"""What every model API's answer comes down to."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

Data = dict[str, Any]


class Usage(NamedTuple):
    """What a provider said of a call's size, for genai-prices to read."""

    maker: str
    flavor: str
    """Whose format it is in, as genai-prices names them."""
    data: Data
    total: int | None = None
    tier: str | None = None
    other: Mapping[str, int] = {}
    """What is billed, but shows only in the answer, such as web searches."""


def counted(input_tokens: int, output_tokens: int) -> Usage:
    return in_chat_form({"usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}})


def in_chat_form(response: Data) -> Usage:
    usage = {**response["usage"], "completion_tokens": response["usage"].get("completion_tokens") or 0}
    return Usage("openai", "chat", {"usage": usage}, usage.get("total_tokens"), response.get("service_tier"))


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
    unreadable: str | None = None
    """Why the answer is not known here, though the agent may have got it."""
    holds_state: bool = False
    """It made something on the server, such as a container, that later calls can change."""


class Wire(Protocol):
    """A module that reads one API."""

    NAME: str

    def messages(self, request: Data) -> list[Any]: ...

    def tool_results(self, request: Data) -> Iterator[tuple[str, Data, str]]:
        """The id of each one's call, and where it is: the mapping that holds it, and its key."""

    def read(self, events: list[Data]) -> Answer:
        """From a stream's events, or from a whole response as the only one."""


CUT_SHORT = "the stream ended before the answer did"
LATER = "its answer is made in the background, and fetched later"


def parsed_arguments(text: Any) -> Any:
    """Models do write invalid JSON, and the trace should show it."""
    try:
        return json.loads(text or "{}") if isinstance(text, str) else text
    except ValueError:
        return text


def error_text(error: Any) -> str:
    return str(error.get("message") or error) if isinstance(error, dict) else str(error)
