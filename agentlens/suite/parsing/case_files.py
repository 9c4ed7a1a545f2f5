"""Finds a suite's cases: inline, or in the files that its paths and globs name."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentlens.core.text_files import Encoding
from agentlens.suite.parsing.convert import read_struct, resolve_file
from agentlens.suite.parsing.documents import Entry, entries, read_document, read_json_lines
from agentlens.suite.parsing.formats import CaseFile, without_free_keys
from agentlens.suite.parsing.problems import Place, Reading, quoted


def find_cases(value: Any, place: Place) -> Iterator[Entry]:
    # A glob may match the suite itself, or a file that was already listed.
    seen = {place.file}
    for entry, entry_place in entries(value, place):
        if not _names_files(entry):
            yield entry, entry_place
        elif named := CaseFile(file=entry) if isinstance(entry, str) else read_struct(CaseFile, entry, entry_place):
            encoding = Encoding(named.encoding, f"{{file: {named.file}, encoding: ENCODING}}")
            for path in _matching_files(named.file, entry_place):
                if path not in seen:
                    seen.add(path)
                    yield from _cases_in(path, encoding, entry_place)


def _names_files(entry: Any) -> bool:
    if isinstance(entry, dict):
        return "id" not in entry and "input" not in entry and ("file" in entry or "encoding" in entry)
    return isinstance(entry, str)


def _matching_files(pattern: str, place: Place) -> list[Path]:
    folder = place.reading.folder
    names = [pattern]
    if glob.escape(pattern) != pattern and not glob.glob(glob.escape(pattern), root_dir=folder):
        names = sorted(
            name for name in glob.glob(pattern, root_dir=folder, recursive=True) if (folder / name).is_file()
        )
        if not names:
            place.report(f"{quoted(pattern)} matches no file; globs are relative to the suite's folder.")
    return [path for name in names if (path := resolve_file(name, place))]


def _cases_in(path: Path, encoding: Encoding, named_at: Place) -> Iterator[Entry]:
    reading = named_at.reading
    match path.suffix.lower():
        case ".yaml" | ".yml" | ".json":
            cases = _document_cases(path, reading, encoding)
        case ".jsonl" | ".ndjson":
            cases = read_json_lines(path, reading, encoding)
        case ".csv" | ".tsv" | ".txt":
            from agentlens.suite.parsing.case_tables import read_case_table

            cases = read_case_table(path, reading, encoding)
        case _:
            named_at.report(f"{quoted(path.name)} is not a case file; save it as .yaml, .json, .jsonl, .csv or .tsv.")
            return
    before = reading.problems.count
    first = next(cases, None)
    if first:
        yield first
        yield from cases
    elif reading.problems.count == before:
        reading.problems.add(path, 1, "the file has no cases; add one, or take the file out of the suite.")


def _document_cases(path: Path, reading: Reading, encoding: Encoding) -> Iterator[Entry]:
    """A list of cases, `cases:` with such a list, or a single case."""
    if document := read_document(path, reading, encoding=encoding):
        value, place = without_free_keys(document[0]), document[1]
        if isinstance(value, dict) and "cases" in value:
            for key in value.keys() - {"cases"}:
                place.at(key).report(f"a case file holds only `cases`; move {quoted(key)} to the suite.")
            value, place = value["cases"], place.at("cases")
        yield from entries(value, place)
