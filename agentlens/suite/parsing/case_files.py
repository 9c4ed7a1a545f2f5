"""The entries under a suite's `cases`: those written there, and those of the files that it names."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentlens.core.text_files import Encoding
from agentlens.suite.parsing.case_tables import read_case_table
from agentlens.suite.parsing.convert import read_struct, resolve_file
from agentlens.suite.parsing.datasets import adk, pydantic_evals
from agentlens.suite.parsing.datasets.rows import INPUT_KEYS, read_rows
from agentlens.suite.parsing.documents import Entry, entries, read_document, read_json_lines
from agentlens.suite.parsing.formats import CASE_KEYS, CaseFile, without_free_keys
from agentlens.suite.parsing.problems import Place, quoted


def find_cases(value: Any, place: Place) -> Iterator[Entry]:
    # A glob may match the suite itself, or a file that was already listed.
    seen = {place.file}
    for entry, entry_place in entries(value, place):
        if not _names_files(entry):
            yield entry, entry_place
        elif named := CaseFile(file=entry) if isinstance(entry, str) else read_struct(CaseFile, entry, entry_place):
            for path in _matching_files(named.file, entry_place):
                if path not in seen:
                    seen.add(path)
                    yield from _cases_in(path, named, entry_place)


def _names_files(entry: Any) -> bool:
    if isinstance(entry, dict):
        return "id" not in entry and "input" not in entry and not entry.keys().isdisjoint(("file", "encoding", "map"))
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


def _cases_in(path: Path, source: CaseFile, named_at: Place) -> Iterator[Entry]:
    reading, encoding = named_at.reading, Encoding(source.encoding, f"{{file: {source.file}, encoding: ENCODING}}")
    match path.suffix.lower():
        case ".yaml" | ".yml" | ".json":
            cases = _document_cases(path, source, encoding, named_at)
        case ".jsonl" | ".ndjson":
            cases = read_rows(read_json_lines(path, reading, encoding), source, named_at)
        case ".csv" | ".tsv" | ".txt":
            cases = read_case_table(path, source, encoding, named_at)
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


def _document_cases(path: Path, source: CaseFile, encoding: Encoding, named_at: Place) -> Iterator[Entry]:
    """A list of cases, a key with such a list, or a single case."""
    document = read_document(path, named_at.reading, encoding=encoding)
    if document is None:
        return
    value, place = without_free_keys(document[0]), document[1]
    if not source.map and adk.is_eval_set(value):
        yield from adk.read_eval_set(value, place, source.ignore)
    elif not source.map and pydantic_evals.is_dataset(value):
        yield from pydantic_evals.read_dataset(value, place, source.ignore)
    else:
        if isinstance(value, dict) and (holder := _key_of_rows(value, source)):
            for key in value.keys() - {holder, *source.ignore}:
                # A dataset's name or version asks for nothing.
                if holder == "cases" or isinstance(value[key], dict | list):
                    problem = f"a case file holds only {quoted(holder)}; move {quoted(key)} to the suite"
                    place.at(key).report(f"{problem}, or name it under `ignore`.")
            value, place = value[holder], place.at(holder)
        yield from read_rows(entries(value, place), source, named_at)


def _key_of_rows(document: dict[str, Any], source: CaseFile) -> str | None:
    if "cases" in document:
        return "cases"
    if not INPUT_KEYS.isdisjoint(document) or (source.map and source.map.input in list(document)):
        return None
    lists = (key for key, rows in document.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict))
    return next((key for key in lists if key not in source.ignore and key not in CASE_KEYS), None)
