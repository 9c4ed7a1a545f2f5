"""What the YAML and the JSON parser have in common: their result, their limits and their numbers."""

from math import isfinite
from typing import Any

from msgspec import Struct

from agentlens.suite.problems import Keys, Unreadable, quoted
from agentlens.values import WrittenFloat

MAX_FILE_BYTES = 256 * 2**20
# Everything that later walks case data recurses, and Python's stack ends at about 1,000 frames.
MAX_NESTING = 100


class Flaw(Struct, frozen=True):
    """A problem that leaves the rest of the document readable."""

    keys: Keys
    line: int
    message: str


class Parsed(Struct, frozen=True):
    value: Any
    lines: dict[Keys, int]
    """The line of each key and list entry, down to the depth that was asked for."""
    flaws: list[Flaw]


def duplicate_key(keys: Keys, line: int) -> Flaw:
    return Flaw(keys, line, f"duplicate key {quoted(str(keys[-1]))}; keep only one of them.")


def nested_too_deeply(line: int) -> Unreadable:
    return Unreadable(line, f"values are nested more than {MAX_NESTING} levels deep; flatten them.")


def read_float(text: str) -> WrittenFloat | str:
    """What no float can hold, such as the hash `12e4567`, stays text."""
    number = WrittenFloat(text)
    return number if isfinite(number) else text


def read_integer(text: str) -> int | WrittenFloat | str:
    if text == "-0":
        return WrittenFloat(text)
    try:
        return int(text)
    except ValueError:  # More digits than Python converts.
        return text
