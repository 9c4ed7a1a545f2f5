"""Files to text, and text to values that know their place."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from agentlens.suite.formats import without_free_keys
from agentlens.suite.parse_json import parse_json
from agentlens.suite.parse_yaml import parse_yaml
from agentlens.suite.parsed import MAX_FILE_BYTES, MAX_NESTING, Parsed
from agentlens.suite.problems import Keys, Place, Problems, Reading, Unreadable, suggestion

Entry = tuple[Any, Place]

# Deep enough for the line of each case. Deeper lines are only needed for errors, which parse the file again.
_EAGER_DEPTH = 2


def entries(value: Any, place: Place) -> Iterator[Entry]:
    """A list's entries, where one entry may stand for the list."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield item, place.at(index)
    elif value is not None:
        yield value, place


def read_text(path: Path, problems: Problems) -> str | None:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            problems.add(path, 0, f"the file is larger than {MAX_FILE_BYTES >> 20} MB; split it.")
        elif (text := path.read_text(encoding="utf-8-sig")).startswith("```"):
            problems.add(path, 1, "the content is inside a Markdown code fence; remove the lines with ```.")
        else:
            return text
    except FileNotFoundError:
        problems.add(path, 0, f"no such file{missing_file_hint(path)}")
    except OSError as error:
        problems.add(path, 0, f"cannot be read ({error.strerror}); give the path of a readable file.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problems.add(path, line, 'the file is not UTF-8; save it as UTF-8 ("CSV UTF-8" in a spreadsheet).')
    return None


def missing_file_hint(path: Path, remedy: str = "check the path") -> str:
    return suggestion(path.name, [sibling.name for sibling in path.parent.glob("*")], remedy)


def read_document(path: Path, reading: Reading, only: Collection[str] | None = None) -> Entry | None:
    """A YAML or JSON file. With `only`, flaws under other top-level keys are let through."""
    text = read_text(path, reading.problems)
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


def read_json_lines(path: Path, reading: Reading) -> Iterator[Entry]:
    text = read_text(path, reading.problems) or ""
    if re.match(r"\s*(\[|\{ *\n)", text):
        reading.problems.add(path, 1, "the file does not hold one JSON object per line; rename it to .json.")
        return
    # Not splitlines(), which also breaks at separators that JSON allows inside strings.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = Place.on_line(reading, path, number)
            if parsed := parse_fragment(line, parse_json, place):
                yield parsed.value, place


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
