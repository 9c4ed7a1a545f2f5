"""What the columns of a table of cases mean."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from agentlens.core.text_files import Encoding
from agentlens.suite.parsing.documents import Entry, parse_fragment
from agentlens.suite.parsing.formats import CaseEntry
from agentlens.suite.parsing.parsed import Tally
from agentlens.suite.parsing.problems import Place, Reading, quoted
from agentlens.suite.parsing.tables import read_table
from agentlens.suite.parsing.yaml_text import parse_yaml

_CASE_KEYS = CaseEntry.__struct_fields__
_KEYS_WITH_PARTS = ("input", "expected", "metadata")
# Close enough for `expcted` and `tag`, but not for `expected_actions`.
_TYPO_SIMILARITY = 0.75

_Target = tuple[str, str]
"""A case's key, and the name within it, if any."""


def read_case_table(path: Path, reading: Reading, encoding: Encoding) -> Iterator[Entry]:
    table = read_table(path, ("id", "input"), reading.problems, encoding)
    if table is None:
        return
    targets = _targets(table.columns, Place.on_line(reading, path, table.header_line))
    if targets is None:
        return
    tally = Tally()
    for row in table.rows:
        place = Place.on_line(reading, path, row.line)
        # An empty input is worth testing, but an id alone is a footer or an unfinished row.
        has_content = sum(1 for cell in row.cells.values() if cell.strip()) > 1
        case: dict[str, Any] = {}
        for column, cell in row.cells.items():
            key, part = targets[column]
            if not cell.strip() and not (key == "input" and has_content):
                continue
            if part:
                case.setdefault(key, {})[part] = cell
            else:
                case[key] = _cell_value(key, cell, place, tally)
        yield case, place


def _targets(columns: tuple[str, ...], header: Place) -> dict[str, _Target] | None:
    before = header.reading.problems.count
    has_expected = any(column.partition(".")[0] == "expected" for column in columns)
    targets: dict[str, _Target] = {}
    for column in columns:
        key, _, part = column.partition(".")
        keep_it = f"name it {quoted('metadata.' + column)} to keep it as a note"
        if column in _CASE_KEYS or (part and key in _KEYS_WITH_PARTS):
            targets[column] = key, part
        elif near := get_close_matches(key, _CASE_KEYS, n=1, cutoff=_TYPO_SIMILARITY):
            header.report(f"unknown column {quoted(column)}. Did you mean `{near[0]}`? If not, {keep_it}.")
        elif not has_expected:
            # Taking a column such as `answer` for a note would let every case pass unchecked.
            header.report(f"unknown column {quoted(column)}; name it `expected` if it holds the answers, or {keep_it}.")
        else:
            targets[column] = "metadata", column
    for column, (key, part) in targets.items():
        if part and key in targets:
            header.report(f"the columns `{key}` and {quoted(column)} both fill `{key}`; use only `{key}.NAME` columns.")
    return targets if header.reading.problems.count == before else None


def _cell_value(key: str, cell: str, place: Place, tally: Tally) -> Any:
    if key in ("input", "expected"):
        return cell
    cell = cell.strip()
    if key == "tags" and not cell.startswith("["):
        return [tag.strip() for tag in re.split(r"[,;|\n]", cell) if tag.strip()]
    if key in ("tags", "evaluators", "metadata"):
        parsed = parse_fragment(cell, parse_yaml, place)
        if parsed is None:
            return None
        tally.add(place, parsed.values, parsed.aliased_bytes)
        return parsed.value
    if key == "min_score":  # At most 1, so a comma cannot mark thousands.
        return cell.replace(",", ".")
    return cell
