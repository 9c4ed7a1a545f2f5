"""A suite file to a Suite."""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentlens.core.errors import UsageError
from agentlens.core.values import as_text, meaning
from agentlens.suite.load_gates import RESERVED_NAMES
from agentlens.suite.model import Subject, Suite
from agentlens.suite.parsing.case_files import find_cases
from agentlens.suite.parsing.cases import read_cases, read_defaults
from agentlens.suite.parsing.checks import CheckReader
from agentlens.suite.parsing.convert import read_fields
from agentlens.suite.parsing.documents import read_top_mapping
from agentlens.suite.parsing.formats import ExtendingFile, SuiteFile
from agentlens.suite.parsing.problems import Place
from agentlens.suite.parsing.unused import report_unused, report_unused_in_cases

_SUBJECT_KEYS = Subject.__struct_fields__
_ALSO_UNUSED = {
    "pytest": ("params", "model"),
    "junit": ("tools", "agents", "retrievers", "side_effects", "allow_side_effects", "record_tools", "prices"),
}


def load_suite(path: Path) -> Suite:
    """Raises one UsageError that lists every problem. The suite's paths are absolute."""
    with _collector_paused():
        document, place = _read(path)
        problems = place.reading.problems
        if has_tests := _names_tests(document):
            _report_unused_by_tests(document, place)
            document = {**document, "cases": []}
        fields = read_fields(ExtendingFile if "extends" in document else SuiteFile, document, place)
        parent = _parent(fields.pop("extends", None), place)
        properties = CheckReader().read(fields.pop("properties", None) or "no_error", place.at("properties"))
        before = problems.count
        found = find_cases(fields.pop("cases", None), place.at("cases"))
        cases = read_cases(
            found, parent.properties if parent else read_defaults(fields.pop("defaults", None), place.at("defaults"))
        )
    if not (cases or has_tests) and "cases" in document and problems.count == before:
        place.at("cases").report("the suite has no cases; add one, such as `- {id: hello, input: Hello}`.")
    if parent and parent.subject.tests:
        place.at("extends").report("that suite's cases are its tests; add a test there.")
    elif parent:
        report_unused_in_cases(cases, parent.subject.agent, parent.gateway, place)
    elif "agent" in fields and not has_tests:
        report_unused(fields, cases, place)
    for name in sorted(fields.get("metrics", {}).keys() & RESERVED_NAMES):
        place.at("metrics").at(name).report(f"`{name}` already means something in a gates file; use another name.")
    problems.raise_if_any()
    fields.setdefault("name", path.stem)
    files = tuple(place.reading.files)
    if parent:
        return replace(parent, **fields, path=place.file, cases=cases, files=(*files, *parent.files))
    subject = Subject(**{key: fields.pop(key) for key in _SUBJECT_KEYS if key in fields})
    return Suite(
        **fields,
        path=place.file,
        home=place.file.parent,
        subject=subject,
        cases=cases,
        properties=properties or (),
        files=files,
    )


def load_subject(path: Path) -> tuple[Subject, Path]:
    """What is under test and where it is looked for, whatever is wrong with the cases. The file must still parse."""
    document, place = _read(path, only=_SUBJECT_KEYS)
    if "extends" in document:
        suite = load_suite(path)
        return suite.subject, suite.home
    fields = read_fields(Subject, {key: document[key] for key in _SUBJECT_KEYS if key in document}, place)
    place.reading.problems.raise_if_any()
    return Subject(**fields), path.parent


def suite_name(path: Path) -> str | None:
    """None when the file is not a suite."""
    try:
        document, _ = _read(path, only=("agent",))
    except UsageError:
        return None
    if not {"agent", "extends"} & document.keys() or not ("cases" in document or _names_tests(document)):
        return None
    name = document.get("name")
    return path.stem if meaning(name) is None else as_text(name)


def _names_tests(document: dict[str, Any]) -> bool:
    return isinstance(agent := document.get("agent"), dict) and bool(agent.keys() & {"pytest", "junit"})


def _report_unused_by_tests(document: dict[str, Any], place: Place) -> None:
    kind = "pytest" if "pytest" in document["agent"] else "junit"
    for key in document.keys() & {"cases", "defaults", "properties", "judge", "metrics"}:
        place.at(key).report(f"with `{kind}`, the tests are the cases and make their own checks; remove `{key}`.")
    for key in document.keys() & {"deps", "setup", "teardown", "state", "processes", *_ALSO_UNUSED[kind]}:
        place.at(key).report(f"nothing would use `{key}` with `{kind}`; remove it.")


def _parent(path: Path | None, place: Place) -> Suite | None:
    if path and "extends" in _read(path, only=())[0]:
        place.at("extends").report("that suite extends another itself; name the first one.")
        return None
    return load_suite(path) if path else None


def _read(path: Path, only: Collection[str] | None = None) -> tuple[dict[str, Any], Place]:
    return read_top_mapping(path, "a suite has at least `agent: module:callable` and `cases:`", only)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no cycles, and rescanning the growing suite for them would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
