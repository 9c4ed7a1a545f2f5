"""What the YAML and the JSON parser have in common: their result, their refusals and their numbers."""

from math import isfinite
from typing import Any

from msgspec import Struct

from agentlens.core.limits import MAX_ALIASED_BYTES, MAX_NESTING, MAX_VALUES
from agentlens.core.values import WrittenFloat
from agentlens.suite.parsing.problems import Keys, Place, Unreadable, quoted

TOO_MANY_VALUES = f"the file holds more than {MAX_VALUES:,} values; split it."
TOO_MUCH_ALIASED = f"aliases expand to more than {MAX_ALIASED_BYTES >> 20} MiB; use fewer, or split the file."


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
    values: int
    aliased_bytes: int = 0


class Tally:
    """What the lines or cells of one file hold, which are parsed one by one but share the file's limits."""

    values = aliased_bytes = 0

    def add(self, place: Place, values: int, aliased_bytes: int = 0) -> None:
        self.values += values
        self.aliased_bytes += aliased_bytes
        if self.values > MAX_VALUES:
            place.stop(TOO_MANY_VALUES)
        if self.aliased_bytes > MAX_ALIASED_BYTES:
            place.stop(TOO_MUCH_ALIASED)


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
