"""OpenAI's embeddings: no step of the agent, but part of its bill, and of an offline replay."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import Answer, Data, Usage

NAME = "embeddings"


def matches(path: str) -> bool:
    return path.endswith("/embeddings")


def messages(request: Data) -> list[Any]:
    return []


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return iter(())


def read(events: list[Data]) -> Answer:
    usage = events[0].get("usage")
    return Answer(events[0].get("model"), usage=Usage(usage["prompt_tokens"], 0) if usage else None)
