"""JSON values as users wrote them, and as text."""

import json
import re
from functools import lru_cache
from typing import Annotated, Any, Self

from msgspec import Meta

from agentlens.core.limits import MAX_COUNT

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]

_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|[\w.-]*\d[\w.-]*")


class WrittenFloat(float):
    """A number that remembers its spelling, so that `expected: 1.50` matches the output "1.50"."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


_WORDS = {"true": True, "false": False, "null": None}
SPELLINGS = {spell(word): meant for word, meant in _WORDS.items() for spell in (str.title, str.upper)} | {"~": None}
"""YAML 1.2's other ways to write JSON's three words."""


class WrittenWord:
    """A boolean or null that remembers its spelling, so that `expected: True` matches the output "True" too.

    Python lets nothing inherit from those types, so this only compares and tests like one.
    """

    __slots__ = ("text", "value")

    def __init__(self, text: str) -> None:
        self.text, self.value = text, SPELLINGS[text]

    def __bool__(self) -> bool:
        return bool(self.value)

    def __eq__(self, other: object) -> bool:
        return bool(self.value == meaning(other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return self.text


def meaning(value: Any) -> Any:
    """For code that asks whether a value `is None`, or is a `bool`."""
    return value.value if isinstance(value, WrittenWord) else value


def as_text(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, WrittenFloat | WrittenWord):
        return value.text
    return json.dumps(value, ensure_ascii=False, indent=indent, default=encode_written)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def encode_written(value: Any) -> float | bool | None:
    """The `enc_hook` that lets msgspec encode case data, and the `default` that lets `json`."""
    if isinstance(value, WrittenWord):
        return value.value
    if isinstance(value, WrittenFloat):
        return float(value)
    raise TypeError(f"{type(value).__name__} is not JSON data")


@lru_cache(maxsize=4096)
def in_general(message: str) -> str:
    """Without the ids, numbers and quotations that differ from case to case."""
    return _PARTICULARS.sub("#", message)
