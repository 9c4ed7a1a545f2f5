"""A table's rows as case entries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentlens.core.text_files import Encoding
from agentlens.suite.parsing.datasets.rows import (
    INPUT_KEYS,
    as_data,
    is_foreign,
    near_case_key,
    paths_in,
    read_rows,
    split_names,
)
from agentlens.suite.parsing.documents import Entry, parse_fragment
from agentlens.suite.parsing.formats import CASE_KEYS, CaseFile, KeyMap
from agentlens.suite.parsing.problems import Place, Tally, quoted
from agentlens.suite.parsing.tables import Table, column_name, read_table
from agentlens.suite.parsing.yaml_text import parse_yaml

_KEYS_WITH_PARTS = ("input", "expected", "metadata")
_PREFIXES = {"input_": "inputs", "output_": "outputs"}
"""LangSmith's export has a column for each key of these mappings."""
_LISTS = ("inputs", "outputs", "reference_outputs", "ground_truths")

_Target = tuple[str, str]
"""A case's key, and the name within it, if any."""


def read_case_table(path: Path, source: CaseFile, encoding: Encoding, named_at: Place) -> Iterator[Entry]:
    reading, source = named_at.reading, _with_column_names(source)
    mapped = paths_in(source.map.input)[0].partition(".")[0] if source.map and source.map.input else None
    if mapped:
        table = read_table(path, (mapped,), reading.problems, encoding)
    else:
        remedy = f" To take it from another column, write `{{file: {source.file}, map: {{input: COLUMN}}}}`."
        table = read_table(path, ("input",), reading.problems, encoding, _as_input, remedy)
    if table is None:
        return
    header, names = Place.on_line(reading, path, table.header_line), {each.partition(".")[0] for each in table.columns}
    is_own = "input" in names and ({"id", "expected"} <= names or not is_foreign(names))
    if source.map or source.ignore or not is_own:
        yield from read_rows(_rows(table, _dataset_targets(table.columns, source), header, source), source, named_at)
    elif targets := _targets(table.columns, header):
        yield from _rows(table, targets, header)


def _as_input(column: str) -> str:
    return "input" if column in INPUT_KEYS or column.startswith("input_") else column


def _with_column_names(source: CaseFile) -> CaseFile:
    def named(keys: Any) -> Any:
        if isinstance(keys, str):
            return column_name(keys)
        pairs = keys.items() if isinstance(keys, dict) else zip(keys, keys, strict=True)
        return {name: column_name(key) for name, key in pairs}

    key_map = source.map and KeyMap(**{role: named(keys) for role, keys in source.map.given().items()})
    return replace(source, map=key_map, ignore=tuple(map(column_name, source.ignore)))


def _rows(table: Table, targets: dict[str, _Target], header: Place, dataset: CaseFile | None = None) -> Iterator[Entry]:
    """The rows of a `dataset` have every column, with None for an empty cell."""
    tally, inputs, as_written = Tally(), INPUT_KEYS, set[str]()
    if dataset and dataset.map:
        inputs = frozenset(paths_in(dataset.map.input)) if dataset.map.input else inputs
        as_written = {path for keys in dataset.map.given().values() for path in paths_in(keys)}
    empty = dict.fromkeys(key for key, _ in targets.values()) if dataset else {}
    for row in table.rows:
        place = Place.on_line(header.reading, header.file, row.line)
        # An empty input is worth testing, but an id alone is a footer or an unfinished row.
        has_content = sum(1 for cell in row.cells.values() if cell.strip()) > 1
        case: dict[str, Any] = {}
        for column, cell in row.cells.items():
            key, part = targets[column]
            if not cell.strip() and not (key in inputs and has_content):
                continue
            if part:
                case.setdefault(key, {})[part] = cell
            elif column in as_written or (dataset and key not in CASE_KEYS):
                case[key] = as_data(cell) if key in _LISTS else cell
            else:
                case[key] = _cell_value(key, cell, place, tally)
        yield {key: None for key in empty if key not in inputs} | case, place


def _dataset_targets(columns: tuple[str, ...], source: CaseFile) -> dict[str, _Target]:
    has_prefixes = not source.map and INPUT_KEYS.isdisjoint(column.partition(".")[0] for column in columns)
    targets = {}
    for column in columns:
        key, _, part = column.partition(".")
        prefix = next(filter(column.startswith, _PREFIXES), None) if has_prefixes else None
        if prefix:
            targets[column] = _PREFIXES[prefix], column.removeprefix(prefix)
        else:
            has_parts = part and key in (*_KEYS_WITH_PARTS, *_PREFIXES.values()) and key not in columns
            targets[column] = (key, part) if has_parts else (column, "")
    return targets


def _targets(columns: tuple[str, ...], header: Place) -> dict[str, _Target] | None:
    before = header.reading.problems.count
    has_expected = any(column.partition(".")[0] in ("expected", "expected_any") for column in columns)
    targets: dict[str, _Target] = {}
    for column in columns:
        key, _, part = column.partition(".")
        keep_it = f"name it {quoted('metadata.' + column)} to keep it as a note"
        if column in CASE_KEYS or (part and key in _KEYS_WITH_PARTS):
            targets[column] = key, part
        elif near := near_case_key(key):
            header.report(f"unknown column {quoted(column)}. Did you mean `{near}`? If not, {keep_it}.")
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
    if key in ("tags", "images") and not cell.startswith("["):
        return split_names(cell)
    if key in ("tags", "images", "evaluators", "metadata", "history", "expected_any"):
        parsed = parse_fragment(cell, parse_yaml, place)
        if parsed is None:
            return None
        tally.add(place, parsed.values, parsed.aliased_bytes)
        return parsed.value
    if key == "min_score":  # At most 1, so a comma cannot mark thousands.
        return cell.replace(",", ".")
    return cell
