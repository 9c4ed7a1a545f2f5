"""A suite's cases, inline or from files and tables, each with its full list of checks."""

import glob
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec import UNSET

from agentlens.core.limits import MAX_CASES, MAX_INHERITED_BYTES
from agentlens.core.text_files import Encoding
from agentlens.core.values import meaning
from agentlens.evaluators.base import Check
from agentlens.evaluators.expectations import UNREAD, always_reads, is_read
from agentlens.evaluators.json_data import narrow_expected
from agentlens.suite.fingerprint import encode_as_written
from agentlens.suite.model import Case
from agentlens.suite.parsing.checks import CheckReader
from agentlens.suite.parsing.convert import read_fields, read_struct, resolve_file, sentence
from agentlens.suite.parsing.documents import Entry, entries, parse_fragment, read_document, read_json_lines
from agentlens.suite.parsing.formats import CaseEntry, CaseFile, Defaults, without_free_keys
from agentlens.suite.parsing.images import ImageReader, input_with_images
from agentlens.suite.parsing.problems import MAX_SHOWN_ALIKE, Place, Reading, Tally, location, quoted, suggestion
from agentlens.suite.parsing.tables import read_table
from agentlens.suite.parsing.yaml_text import parse_yaml

_CASE_KEYS = frozenset(CaseEntry.__struct_fields__)
_INHERITED = _CASE_KEYS - {"id", "input", "images", "evaluators", "like", "description"}
_NOTHING: dict[str, Any] = {}
_KEYS_WITH_PARTS = ("input", "expected", "metadata")
# Close enough for `expcted` and `tag`, but not for `expected_actions`.
_TYPO_SIMILARITY = 0.75

_Target = tuple[str, str]
"""A case's key, and the name within it, if any."""


def read_defaults(defaults: Any, place: Place) -> tuple[Check, ...] | None:
    """None when they have problems."""
    before = place.reading.problems.count
    fields = {} if meaning(defaults) is None else read_fields(Defaults, defaults, place)
    checks = CheckReader().read(fields.get("evaluators"), place.at("evaluators"))
    return checks if place.reading.problems.count == before else None


def read_cases(entries: Iterable[Entry], defaults: tuple[Check, ...] | None) -> tuple[Case, ...]:
    case_checks, image_reader = _CaseChecks(defaults), ImageReader()
    first_places: dict[str, Place] = {}
    cases: list[Case] = []
    by_id: dict[str, Case] = {}
    inherited_bytes = 0
    for entry, place in entries:
        if len(first_places) >= MAX_CASES:
            place.stop(f"the suite has more than {MAX_CASES:,} cases; split it into several suites.")
        fields = read_fields(CaseEntry, entry, place)
        if "id" in fields and (first := first_places.setdefault(fields["id"], place)) is not place:
            first_use = location(first.file, first.line)
            place.report(f"duplicate id {quoted(fields['id'])}, first used at {first_use}; give each case its own.")
        if fields.get("images") and "input" in fields:
            fields["images"] = image_reader.read(fields["images"], place.at("images"))
            fields["input"] = input_with_images(fields["input"], fields["images"], place.at("images"))
        has_expected = "expected" in fields
        like, own = fields.pop("like", None), meaning(fields.pop("evaluators", None))
        if like is not None and like not in by_id:
            # Each hint searches every id.
            known = by_id if place.reading.problems.count < MAX_SHOWN_ALIKE else ()
            place.report(f"`like` names no earlier case{suggestion(like, known, 'put this one after it')}")
            continue
        if like is not None:
            fields["has_own_expected"] = has_expected
            inherited = {
                key: it for key in _INHERITED - fields.keys() if (it := getattr(by_id[like], key)) is not UNSET
            }
            inherited_bytes += len(encode_as_written(inherited))
            if inherited_bytes > MAX_INHERITED_BYTES:
                place.stop(f"`like` repeats more than {MAX_INHERITED_BYTES >> 30} GiB; split the suite.")
            fields |= inherited
        checks = (
            by_id[like].checks
            if like is not None and own is None
            else case_checks.checks_for(own, "expected" in fields, place)
        )
        if checks and has_expected and not case_checks.is_read(fields["expected"], checks):
            if not own:
                checks = case_checks.with_exact_match(checks, place)
            elif meaning(fields["expected"]) is not None:
                place.at("expected").report(UNREAD)
        # A misspelt `expected` is reported already; what follows from it is noise.
        if checks and isinstance(entry, dict) and entry.keys() <= _CASE_KEYS:
            _report_unscorable(checks, fields.get("expected", UNSET), place)
        if checks and "id" in fields and "input" in fields:
            for mapping in ("metadata", "files", "mocks"):
                fields.setdefault(mapping, _NOTHING)
            cases.append(Case(**fields, checks=checks, file=place.file, line=place.line))
            by_id[cases[-1].id] = cases[-1]
    return tuple(cases)


class _CaseChecks:
    """Combines the suite's default checks with each case's own."""

    def __init__(self, defaults: tuple[Check, ...] | None) -> None:
        self._reader = CheckReader()
        self._defaults, self._defaults_are_valid = defaults or (), defaults is not None
        self._defaults_read_expected = always_reads(self._defaults)

    def checks_for(self, evaluators: Any, has_expected: bool, place: Place) -> tuple[Check, ...] | None:
        own = () if evaluators is None else self._reader.read(evaluators, place.at("evaluators"))
        if own is None:
            return None
        if own and self._defaults:
            return tuple({check.name: check for check in (*self._defaults, *own)}.values())
        if own or self._defaults or not self._defaults_are_valid:
            return own or self._defaults
        return self._reader.read("exact_match" if has_expected else "no_error", place)

    def is_read(self, expected: Any, checks: tuple[Check, ...]) -> bool:
        # Most cases of a large suite have just the defaults.
        return (checks is self._defaults and self._defaults_read_expected) or is_read(expected, checks)

    def with_exact_match(self, checks: tuple[Check, ...], place: Place) -> tuple[Check, ...]:
        is_taken = any(check.name == "exact_match" for check in checks)
        entry = {"exact_match": None, "name": "expected"} if is_taken else "exact_match"
        return (*checks, *(self._reader.read(entry, place) or ()))


def _report_unscorable(checks: tuple[Check, ...], expected: Any, place: Place) -> None:
    weight = 0.0
    for check in checks:
        weight += check.weight
        if problem := check.evaluator.problem_with(narrow_expected(expected, check.field)):
            place.report(f"`{check.name}`: {sentence(problem)}")
    if not weight:
        place.report("every evaluator of this case has `weight: 0`, so it has no score; raise one weight.")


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
        elif near := get_close_matches(key, _CASE_KEYS - {"images"}, n=1, cutoff=_TYPO_SIMILARITY):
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
    if key in ("tags", "images") and not cell.startswith("["):
        return [tag.strip() for tag in re.split(r"[,;|\n]", cell) if tag.strip()]
    if key in ("tags", "images", "evaluators", "metadata"):
        parsed = parse_fragment(cell, parse_yaml, place)
        if parsed is None:
            return None
        tally.add(place, parsed.values, parsed.aliased_bytes)
        return parsed.value
    if key == "min_score":  # At most 1, so a comma cannot mark thousands.
        return cell.replace(",", ".")
    return cell
