"""JSON values as users wrote them, and as text."""

import json
from typing import Annotated, Any, Self

from msgspec import Meta

from agentlens.core.limits import MAX_COUNT

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class WrittenFloat(float):
    """A number that remembers its spelling, so that `expected: 1.50` matches the output "1.50"."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


def as_text(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, WrittenFloat):
        return value.text
    return json.dumps(value, ensure_ascii=False, indent=indent)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def encode_written(value: Any) -> float:
    """The `enc_hook` that lets msgspec encode case data."""
    if isinstance(value, WrittenFloat):
        return float(value)
    raise NotImplementedError(type(value))
