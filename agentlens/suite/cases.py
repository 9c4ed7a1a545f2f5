"""Case entries to Cases, each with its full list of checks."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from agentlens.evaluators.base import Check
from agentlens.suite.checks import CheckReader
from agentlens.suite.convert import read_fields, sentence
from agentlens.suite.documents import Entry
from agentlens.suite.formats import CaseEntry, Defaults
from agentlens.suite.model import Case
from agentlens.suite.problems import Place, location, quoted

_CASE_KEYS = frozenset(CaseEntry.__struct_fields__)
_NOTHING: dict[str, Any] = {}


def read_cases(entries: Iterable[Entry], defaults: Any, defaults_place: Place) -> tuple[Case, ...]:
    exam = _Exam(defaults, defaults_place)
    first_places: dict[str, Place] = {}
    cases = []
    for entry, place in entries:
        fields = read_fields(CaseEntry, entry, place)
        if "id" in fields and (first := first_places.setdefault(fields["id"], place)) is not place:
            first_use = location(first.file, first.line)
            place.report(f"duplicate id {quoted(fields['id'])}, first used at {first_use}; give each case its own.")
        checks = exam.checks_for(fields.pop("evaluators", None), "expected" in fields, place)
        # A misspelt `expected` is reported already; what follows from it is noise.
        if checks and isinstance(entry, dict) and entry.keys() <= _CASE_KEYS:
            _report_unscorable(checks, fields.get("expected", UNSET), place)
        if checks and "id" in fields and "input" in fields:
            for mapping in ("metadata", "files", "mocks"):
                fields.setdefault(mapping, _NOTHING)
            cases.append(Case(**fields, checks=checks, file=place.file, line=place.line))
    return tuple(cases)


class _Exam:
    """Combines the suite's default checks with each case's own."""

    def __init__(self, defaults: Any, place: Place) -> None:
        self._reader = CheckReader()
        before = place.reading.problems.count
        fields = {} if defaults is None else read_fields(Defaults, defaults, place)
        self._defaults = self._reader.read(fields.get("evaluators"), place.at("evaluators")) or ()
        self._defaults_are_valid = place.reading.problems.count == before

    def checks_for(self, evaluators: Any, has_expected: bool, place: Place) -> tuple[Check, ...] | None:
        own = () if evaluators is None else self._reader.read(evaluators, place.at("evaluators"))
        if own is None:
            return None
        if own and self._defaults:
            return tuple({check.name: check for check in (*self._defaults, *own)}.values())
        if own or self._defaults or not self._defaults_are_valid:
            return own or self._defaults
        return self._reader.read("exact_match" if has_expected else "no_error", place)


def _report_unscorable(checks: tuple[Check, ...], expected: Any, place: Place) -> None:
    weight = 0.0
    for check in checks:
        weight += check.weight
        if problem := check.evaluator.problem_with(expected):
            place.report(f"`{check.name}`: {sentence(problem)}")
    if not weight:
        place.report("every evaluator of this case has `weight: 0`, so it has no score; raise one weight.")
