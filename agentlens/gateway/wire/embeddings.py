"""Embeddings: no step of the agent, but part of its bill, and of an offline replay."""

from collections.abc import Iterator
from typing import Any

from agentlens.gateway.wire.base import Answer, Data, counted

NAME = "embeddings"


def messages(request: Data) -> list[Any]:
    return []


def tool_results(request: Data) -> Iterator[tuple[str, Data, str]]:
    return iter(())


def read(events: list[Data]) -> Answer:
    (response,) = events
    usage = response.get("usage") or {}
    statistics = (each["embeddings"].get("statistics", {}) for each in response.get("predictions") or ())
    tokens = (
        usage.get("prompt_tokens")
        or usage.get("total_tokens")
        or response.get("prompt_eval_count")
        or response.get("inputTextTokenCount")
        or response.get("usageMetadata", {}).get("promptTokenCount")
        or sum(each.get("token_count", 0) for each in statistics)
    )
    return Answer(response.get("model"), usage=counted(int(tokens), 0) if tokens else None)
