"""Files to text, and text to values that know their place."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from agentlens.core.limits import MAX_NESTING
from agentlens.core.text_files import MAX_FILE_BYTES, UTF8, Encoding, NotText, read_text
from agentlens.core.values import meaning
from agentlens.suite.parsing.formats import without_free_keys
from agentlens.suite.parsing.json_text import parse_json
from agentlens.suite.parsing.problems import Keys, Parsed, Place, Problems, Reading, Tally, Unreadable
from agentlens.suite.parsing.yaml_text import parse_yaml

Entry = tuple[Any, Place]

# Deep enough for the line of each case. Deeper lines are only needed for errors, which parse the file again.
_EAGER_DEPTH = 2
_LINE = re.compile(r"[^\n]*+\n|[^\n]+")


def entries(value: Any, place: Place) -> Iterator[Entry]:
    """A list's entries, where one entry may stand for the list."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield item, place.at(index)
    elif meaning(value) is not None:
        yield value, place


def read_source(
    path: Path, problems: Problems, encoding: Encoding = UTF8, most_bytes: int = MAX_FILE_BYTES
) -> str | None:
    try:
        text = read_text(path, encoding, most_bytes)
    except NotText as error:
        problems.add(path, error.line, error.problem)
        return None
    if text.startswith("```"):
        problems.add(path, 1, "the content is inside a Markdown code fence; remove the lines with ```.")
        return None
    return text


def read_document(
    path: Path, reading: Reading, only: Collection[str] | None = None, encoding: Encoding = UTF8
) -> Entry | None:
    """A YAML or JSON file. With `only`, flaws under other top-level keys are let through."""
    text = read_source(path, reading.problems, encoding)
    if text is None:
        return None
    parse = parse_json if path.suffix.lower() == ".json" else parse_yaml
    try:
        parsed = parse(text, _EAGER_DEPTH)
    except Unreadable as error:
        reading.problems.add(path, error.line, str(error))
        return None
    for flaw in parsed.flaws:
        if only is None or not flaw.keys or flaw.keys[0] in only:
            reading.problems.add(path, flaw.line, flaw.message)
    shallow = parsed.lines
    deep = cache(lambda: parse(text, MAX_NESTING).lines)

    def line_of(keys: Keys) -> int:
        lines = shallow if len(keys) <= _EAGER_DEPTH else deep()
        # What came through an alias has no line of its own.
        while keys not in lines:
            keys = keys[:-1]
        return lines[keys]

    return parsed.value, Place(reading, path, line_of)


def read_top_mapping(path: Path, remedy: str, only: Collection[str] | None = None) -> tuple[dict[str, Any], Place]:
    """Starts the reading of a suite or a gates file. Raises UsageError when there is nothing to go on with."""
    path = Path(os.path.realpath(path))
    reading = Reading(path)
    if document := read_document(path, reading, only):
        value, place = without_free_keys(document[0]), document[1]
        if value and isinstance(value, dict):
            return value, place
        place.report(f"the file is {'not a mapping of keys to values' if value else 'empty'}; {remedy}.")
    raise reading.problems.as_error()


def read_json_lines(path: Path, reading: Reading, encoding: Encoding = UTF8) -> Iterator[Entry]:
    text = read_source(path, reading.problems, encoding) or ""
    if re.match(r"\s*(\[|\{ *\n)", text):
        reading.problems.add(path, 1, "the file does not hold one JSON object per line; rename it to .json.")
        return
    tally = Tally()
    for number, line in enumerate(lines_of(text), 1):
        place = Place.on_line(reading, path, number)
        # Files that were joined repeat their byte-order mark.
        line = line.removeprefix("\ufeff").removesuffix("\n")
        if line.strip() and (parsed := parse_fragment(line, parse_json, place)):
            tally.add(place, parsed.values)
            yield parsed.value, place


def lines_of(text: str) -> Iterator[str]:
    """Not splitlines(), which copies the whole text, and also breaks at separators that a value may hold."""
    return (match[0] for match in _LINE.finditer(text))


def parse_fragment(text: str, parse: Callable[[str, int], Parsed], place: Place) -> Parsed | None:
    """A line or a cell that is a document of its own."""
    try:
        parsed = parse(text, 0)
    except Unreadable as error:
        place.report(str(error))
        return None
    for flaw in parsed.flaws:
        place.report(flaw.message)
    return parsed
