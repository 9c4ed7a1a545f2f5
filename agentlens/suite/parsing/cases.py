"""A suite's case entries to cases, each with its full list of checks."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from agentlens.core.limits import MAX_CASES, MAX_INHERITED_BYTES
from agentlens.core.messages import is_messages
from agentlens.core.values import WrittenWord, meaning
from agentlens.evaluators.base import Check
from agentlens.evaluators.expectations import UNREAD, always_reads, is_read
from agentlens.evaluators.json_data import narrow_expected
from agentlens.suite.fingerprint import encode_as_written
from agentlens.suite.model import Case
from agentlens.suite.parsing.case_ids import name_cases
from agentlens.suite.parsing.checks import CheckReader
from agentlens.suite.parsing.convert import read_fields, sentence
from agentlens.suite.parsing.datasets.entries import DatasetEntry
from agentlens.suite.parsing.documents import Entry
from agentlens.suite.parsing.formats import CASE_KEYS, CaseEntry, Defaults
from agentlens.suite.parsing.images import ImageReader, input_with_images
from agentlens.suite.parsing.problems import MAX_SHOWN_ALIKE, Place, location, quoted, suggestion

_INHERITED = CASE_KEYS - {"id", "input", "history", "images", "expected_any", "evaluators", "like", "description"}
_NOTHING: dict[str, Any] = {}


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
    unnamed: list[tuple[int, Any]] = []
    inherited_bytes = 0
    for number, (entry, place) in enumerate(entries):
        if number >= MAX_CASES:
            place.stop(f"the suite has more than {MAX_CASES:,} cases; split it into several suites.")
        fields = read_fields(CaseEntry, entry, place)
        if isinstance(entry, dict) and isinstance(entry.get("id"), WrittenWord):
            fields["id"] = entry["id"].text  # `id: NULL` is a name like any other.
        if "id" in fields and (first := first_places.setdefault(fields["id"], place)) is not place:
            first_use = location(first.file, first.line)
            place.report(f"duplicate id {quoted(fields['id'])}, first used at {first_use}; give each case its own.")
        _complete_input(fields, image_reader, place)
        has_alternatives = _take_alternatives(fields, place)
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
            has_alternatives |= not has_expected and any(check.any_expected for check in by_id[like].checks)
        checks = (
            by_id[like].checks
            if like is not None and own is None
            else case_checks.checks_for(own, "expected" in fields, place)
        )
        expected = fields["expected"][0] if has_alternatives else fields.get("expected", UNSET)
        if checks and has_expected and not case_checks.is_read(expected, checks):
            if not own:
                checks = case_checks.with_exact_match(checks, place)
            elif meaning(fields["expected"]) is not None:
                place.at("expected").report(UNREAD)
        if checks and isinstance(entry, DatasetEntry) and entry.implied:
            checks = case_checks.with_implied(checks, entry.implied, place)
        if checks and (has_alternatives or like is not None):
            checks = _for_alternatives(checks, fields["expected"] if has_alternatives else None)
        # A misspelt `expected` is reported already; what follows from it is noise.
        if checks and isinstance(entry, dict) and entry.keys() <= CASE_KEYS:
            _report_unscorable(checks, fields.get("expected", UNSET), place)
        if checks and "input" in fields:
            for mapping in ("metadata", "files", "mocks"):
                fields.setdefault(mapping, _NOTHING)
            cases.append(Case(**{"id": "", **fields}, checks=checks, file=place.file, line=place.line))
            if "id" in fields:
                by_id[fields["id"]] = cases[-1]
            else:
                unnamed.append((len(cases) - 1, [own, getattr(entry, "implied", None)]))
    # What the parsers have reported, such as half a character, may have no digest.
    if unnamed and not place.reading.problems.count:
        name_cases(cases, unnamed)
        for case in (cases[index] for index, _ in unnamed if cases[index].id in by_id):
            taken = by_id[case.id]
            problem = (
                f"the case at {location(case.file, case.line)} has no id, and would get this one; give it its own."
            )
            place.reading.problems.add(taken.file, taken.line, problem)
    return tuple(cases)


def _complete_input(fields: dict[str, Any], image_reader: ImageReader, place: Place) -> None:
    """The history and the images become part of the input, so that judges, reports and fingerprints have them."""
    history = list(fields.pop("history", ()))
    if "input" not in fields:
        return
    if history and not is_messages(history):
        place.at("history").report("`history` is a list of messages, such as `{role: user, content: Hello}`.")
    elif history:
        given = fields["input"]
        fields["input"] = history + (given if is_messages(given) else [{"role": "user", "content": given}])
    if fields.get("images"):
        fields["images"] = image_reader.read(fields["images"], place.at("images"))
        fields["input"] = input_with_images(fields["input"], fields["images"], place.at("images"))


def _take_alternatives(fields: dict[str, Any], place: Place) -> bool:
    """Moves `expected_any` to `expected`. True if there are several."""
    answers = fields.pop("expected_any", None)
    if answers is None:
        return False
    if "expected" in fields:
        place.at("expected_any").report("the case has both `expected` and `expected_any`; keep only one of them.")
    fields["expected"] = list(answers) if answers[1:] else answers[0]
    return len(answers) > 1


def _for_alternatives(checks: tuple[Check, ...], answers: list[Any] | None) -> tuple[Check, ...]:
    wanted = [answers is not None and is_read(answers, [check]) for check in checks]
    return tuple(
        check if check.any_expected == is_wanted else replace(check, any_expected=is_wanted)
        for check, is_wanted in zip(checks, wanted, strict=True)
    )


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

    def with_implied(self, checks: tuple[Check, ...], implied: list[Any], place: Place) -> tuple[Check, ...]:
        """They replace no other, whatever their names."""
        named = {check.name: check for check in checks}
        for entry in implied:
            for check in (entry,) if isinstance(entry, Check) else self._reader.read(entry, place) or ():
                names = (f"{check.name}_{number}" if number > 1 else check.name for number in count(1))
                name = next(name for name in names if name not in named)
                named[name] = check if name == check.name else replace(check, name=name)
        return tuple(named.values())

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
        for answer in expected if check.any_expected else (expected,):
            if problem := check.evaluator.problem_with(narrow_expected(answer, check.field)):
                place.report(f"`{check.name}`: {sentence(problem)}")
    if not weight:
        place.report("every evaluator of this case has `weight: 0`, so it has no score; raise one weight.")
