"""What the parsers share: their results, and the problems they find, which one message reports together."""

from collections import Counter
from collections.abc import Callable, Collection
from math import isfinite
from pathlib import Path
from typing import Any, NoReturn

from msgspec import Struct

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.limits import MAX_ALIASED_BYTES, MAX_NESTING, MAX_VALUES
from agentlens.core.values import WrittenFloat, shorten

MAX_SHOWN = 50
# One mistake repeated in every row must not crowd out the others.
MAX_SHOWN_ALIKE = 5
# A large file of the wrong kind is refused as quickly as a small one.
MAX_COLLECTED = 10_000

Keys = tuple[str | int, ...]
"""The way from the top of a document to one value."""
TOO_MANY_VALUES = f"the file holds more than {MAX_VALUES:,} values; split it."
TOO_MUCH_ALIASED = f"aliases expand to more than {MAX_ALIASED_BYTES >> 20} MiB; use fewer, or split the file."


class Problems:
    def __init__(self) -> None:
        self._found: dict[tuple[Path, int, str], None] = {}
        self.count = 0
        """Counts repeats too, so that a caller can tell whether a step reported anything."""

    def add(self, file: Path, line: int, message: str) -> None:
        """Line 0 stands for the whole file."""
        self._found[file, line, message] = None
        self.count += 1
        if len(self._found) >= MAX_COLLECTED:
            raise UsageError(f"{self.as_error()}\nReading stopped after {MAX_COLLECTED:,} problems.")

    def raise_if_any(self) -> None:
        if self._found:
            raise self.as_error()

    def as_error(self) -> UsageError:
        order = {file: rank for rank, file in enumerate(dict.fromkeys(file for file, _, _ in self._found))}
        alike: Counter[str] = Counter()
        lines: list[str] = []
        for file, line, message in sorted(self._found, key=lambda found: (order[found[0]], found[1])):
            alike[message] += 1
            if alike[message] <= MAX_SHOWN_ALIKE and len(lines) < MAX_SHOWN:
                lines.append(f"{location(file, line)}: {message}")
        if hidden := len(self._found) - len(lines):
            lines.append(f"… and {hidden:,} more.")
        return UsageError("\n".join(lines))


class Reading:
    """What one load gathers on its way through a suite's files."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.problems = Problems()
        self.files: dict[Path, None] = {path: None}


class Place(Struct, frozen=True, gc=False):
    """Where a value was written. Its line is only worked out when someone asks."""

    reading: Reading
    file: Path
    line_of: Callable[[Keys], int]
    keys: Keys = ()

    @classmethod
    def on_line(cls, reading: Reading, file: Path, line: int) -> "Place":
        return cls(reading, file, lambda _: line)

    def at(self, key: str | int) -> "Place":
        return Place(self.reading, self.file, self.line_of, (*self.keys, key))

    @property
    def line(self) -> int:
        return self.line_of(self.keys)

    @property
    def label(self) -> str:
        """What a message calls the value."""
        name = next((key for key in reversed(self.keys) if isinstance(key, str)), None)
        if name is None:
            return "this entry"
        return quoted(name) if name == self.keys[-1] else f"an entry of {quoted(name)}"

    def report(self, message: str) -> None:
        self.reading.problems.add(self.file, self.line, message)

    def stop(self, message: str) -> NoReturn:
        """For a limit, past which reading on would cost what the limit is there to save."""
        self.report(message)
        raise self.reading.problems.as_error()


class Unreadable(Exception):
    """A problem after which the rest of a file means nothing."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def location(file: Path, line: int = 0) -> str:
    cwd = Path.cwd()
    shown = file.relative_to(cwd) if file.is_relative_to(cwd) else file
    return f"{shown}:{line}" if line else str(shown)


def quoted(text: str) -> str:
    """What cannot be seen is escaped, since a pasted no-break space may be the very problem."""
    return "`" + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shorten(text, 80)) + "`"


def suggestion(word: str, known: Collection[str], remedy: str = "") -> str:
    """The end of a message about an unknown name: the near names, or else the remedy, or else every name."""
    if near := did_you_mean(word, known):
        return f".{near}"
    return f"; {remedy or ('use ' + ', '.join(map(quoted, known)) if known else 'remove it')}."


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
