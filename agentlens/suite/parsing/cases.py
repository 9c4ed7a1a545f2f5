"""Case entries to Cases, each with its full list of checks."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from agentlens.core.limits import MAX_CASES, MAX_INHERITED_BYTES
from agentlens.evaluators.base import Check
from agentlens.suite.fingerprint import encode_as_written
from agentlens.suite.model import Case
from agentlens.suite.parsing.checks import CheckReader
from agentlens.suite.parsing.convert import read_fields, sentence
from agentlens.suite.parsing.documents import Entry
from agentlens.suite.parsing.formats import CaseEntry, Defaults
from agentlens.suite.parsing.problems import MAX_SHOWN_ALIKE, Place, location, quoted, suggestion

_CASE_KEYS = frozenset(CaseEntry.__struct_fields__)
_INHERITED = _CASE_KEYS - {"id", "input", "evaluators", "like", "description"}
_NOTHING: dict[str, Any] = {}


def read_defaults(defaults: Any, place: Place) -> tuple[Check, ...] | None:
    """None when they have problems."""
    before = place.reading.problems.count
    fields = {} if defaults is None else read_fields(Defaults, defaults, place)
    checks = CheckReader().read(fields.get("evaluators"), place.at("evaluators"))
    return checks if place.reading.problems.count == before else None


def read_cases(entries: Iterable[Entry], defaults: tuple[Check, ...] | None) -> tuple[Case, ...]:
    case_checks = _CaseChecks(defaults)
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
        like, own = fields.pop("like", None), fields.pop("evaluators", None)
        if like is not None and like not in by_id:
            # Each hint searches every id.
            known = by_id if place.reading.problems.count < MAX_SHOWN_ALIKE else ()
            place.report(f"`like` names no earlier case{suggestion(like, known, 'put this one after it')}")
            continue
        if like is not None:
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
