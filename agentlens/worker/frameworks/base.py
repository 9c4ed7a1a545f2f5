"""What an adapter is given, and what it gives back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentlens.worker import transcripts
from agentlens.worker.transcripts import Message

plumbing: set[str] = set()
"""The names of the tools with which the imported frameworks end a run or hand it over."""


class Session:
    """What lasts from one turn of a trial to the next."""

    deps: Any = None
    state: Any = None
    """The adapter's own."""

    def __init__(self, id: str) -> None:
        self.id = id
        self._earlier: list[Message] = []

    def begin(self, given: Any) -> None:
        """Tool calls in the messages that a case starts with are not the agent's."""
        if not self._earlier and is_dialogue(given):
            with suppress(transcripts.UnknownShape):
                self._earlier = transcripts.read(given[:-1])

    def news(self, messages: list[Message]) -> list[Message]:
        """A framework may return the whole conversation after each turn."""
        # The agent may put a system prompt of its own before them.
        earlier, spoken = ([each for each in it if each["role"] != "system"] for it in (self._earlier, messages))
        self._earlier = messages
        is_continued = 0 < len(earlier) < len(spoken) and spoken[: len(earlier)] == earlier
        return spoken[len(earlier) :] if is_continued else messages


def is_dialogue(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and all(isinstance(each, dict) and "role" in each for each in given)


def _parts(message: Message) -> list[dict[str, Any]]:
    """Its content, if that is a list of OpenAI's texts and images."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    return parts if all(isinstance(part, dict) and part.get("type") in ("text", "image_url") for part in parts) else []


def _text(message: Message) -> str:
    if parts := _parts(message):
        return "\n".join(part["text"] for part in parts if "text" in part)
    content = message.get("content")
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


class UnfitInput(TypeError):
    pass


class Turn:
    def __init__(self, input: Any, history: list[Message] | None, session: Session) -> None:
        self.input, self.history, self.session = input, history, session

    @property
    def messages(self) -> list[Message]:
        """The input alone."""
        return list(self.input) if is_dialogue(self.input) else [{"role": "user", "content": self.input}]

    @property
    def dialogue(self) -> list[Message]:
        """With the earlier turns."""
        return [*(self.history or ()), *self.messages]

    def split(self) -> Turn:
        """For an agent that takes the newest message apart from the history, when the input is a dialogue."""
        if not is_dialogue(self.input) or self.input[-1]["role"] != "user" or "content" not in self.input[-1]:
            return self
        return Turn(self.input[-1]["content"], self.dialogue[:-1], self.session)

    @property
    def images(self) -> list[str]:
        """The addresses of those in the input, which are mostly data URLs."""
        return [part["image_url"]["url"] for each in self.messages for part in _parts(each) if "image_url" in part]

    def text(self, with_history: bool = False) -> str:
        """For a framework that takes one text."""
        messages = [*((self.history or ()) if with_history else ()), *self.messages]
        if len(messages) == 1:
            return _text(messages[0])
        return "\n".join(f"{each['role']}: {_text(each)}" for each in messages)

    def fields(self, names: Sequence[str]) -> dict[str, Any]:
        """For a framework that takes named inputs."""
        if isinstance(self.input, dict):
            return self.input
        if len(names) != 1:
            wanted = ", ".join(f"`{name}`" for name in names) or "no named input"
            raise UnfitInput(f"the agent takes {wanted}, so the case's `input` must be a mapping of its inputs")
        return {names[0]: self.text(with_history=True) if self.history or is_dialogue(self.input) else self.input}


class Reply:
    """`messages` may have any shape that `transcripts` reads, and `agents` are those that had the run in turn.

    An output `is_mixed` if it is a mapping in which the reply cannot be told from what the agent only read.
    """

    def __init__(
        self,
        output: Any,
        messages: Sequence[Any] = (),
        agents: Sequence[str] = (),
        details: Any = None,
        is_mixed: bool = False,
    ) -> None:
        self.output, self.messages, self.details, self.is_mixed = output, list(messages), details, is_mixed
        self.agents = [name for place, name in enumerate(agents) if not place or name != agents[place - 1]]


class Adapter:
    """Made with the framework's module, once that is imported. That is when it has the tools' calls recorded."""

    name = ""
    takes_deps = False
    records_functions = True
    """Whether it sees the calls of the project's own tools, wherever they are defined."""

    def runs(self, agent: Any) -> bool:
        return False

    def builds_agents(self, kind: type) -> bool:
        """Whether this class, called with no arguments, makes an agent."""
        return False

    def prepare(self) -> None:
        """Load what `run` needs, so that no trial pays for it."""

    def run(self, agent: Any, turn: Turn) -> Any:
        """A reply, or anything that an agent's function may return."""
        raise NotImplementedError

    def read(self, result: Any) -> Any:
        """The reply in one of the framework's result objects, or what leads to it. None for anything else."""
        return None

    def read_stream(self, chunks: list[Any]) -> Any:
        """The same for all the chunks of a stream, of which there is at least one."""
        return None


def is_a(value: Any, package: str, *names: str) -> bool:
    """`isinstance`, for classes that may not have been imported. Without names, for any class of the package."""
    return derives_from(type(value), package, *names)


def derives_from(kind: type, package: str, *names: str) -> bool:
    return any(
        (not names or base.__name__ in names) and f"{base.__module__}.".startswith(f"{package}.")
        for base in kind.__mro__
    )
