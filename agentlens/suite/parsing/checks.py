"""A suite's evaluator syntax to Checks."""

import re
from functools import cache
from typing import Any

from msgspec import inspect as types
from msgspec.structs import replace

from agentlens.core.values import WrittenWord, meaning
from agentlens.evaluators import registry
from agentlens.evaluators.base import Check, Evaluator
from agentlens.evaluators.json_data import parse_path
from agentlens.suite.fingerprint import encode_as_written
from agentlens.suite.model import FUNCTION_PATTERN
from agentlens.suite.parsing.convert import build, describe_value, fields_of, read_fields, sentence, unwrap
from agentlens.suite.parsing.documents import entries
from agentlens.suite.parsing.formats import CheckOptions
from agentlens.suite.parsing.problems import Place, quoted, suggestion

NEGATION = "not_"
COMMON_OPTIONS = CheckOptions.__struct_fields__

_Named = tuple[Check, bool]
"""A check, and whether the suite chose its name."""


@cache
def _find(key: str) -> tuple[str, type[Evaluator] | None]:
    """The key without its negation, and its class. Cached, because a miss reads every installed package."""
    for kind in dict.fromkeys((key.removeprefix(NEGATION), key)):
        if ":" in kind:
            return kind, None
        if cls := registry.find(kind):
            return kind, cls
    return key, None


@cache
def shorthand_takes_mapping(cls: type[Evaluator]) -> bool:
    return _shorthand_takes(cls, types.AnyType, types.DictType)


def _shorthand_takes(cls: type[Evaluator], *kinds: type) -> bool:
    if cls.shorthand is None:
        return False
    wanted = unwrap(fields_of(cls)[shorthand_key(cls)].type)[0]
    members = wanted.types if isinstance(wanted, types.UnionType) else (wanted,)
    return any(isinstance(unwrap(member)[0], kinds) for member in members)


@cache
def shorthand_key(cls: type[Evaluator]) -> str:
    return next(key for key, field in fields_of(cls).items() if cls.shorthand in (key, field.name))


class CheckReader:
    """Entries that are written alike share one Check, which keeps a large suite small and quick to load."""

    def __init__(self) -> None:
        self._read: dict[bytes, _Named] = {}

    def read(self, value: Any, place: Place) -> tuple[Check, ...] | None:
        """None when there were problems."""
        found = [self._shared(item, item_place) for item, item_place in entries(value, place)]
        valid = [named for named in found if named]
        checks = _with_unique_names(valid, place)
        return checks if len(checks) == len(found) else None

    def _shared(self, entry: Any, place: Place) -> _Named | None:
        try:
            key = encode_as_written(entry)
        except UnicodeEncodeError:  # The parser has reported it.
            return None
        named = self._read.get(key)
        if named is None and (named := _read_check(entry, place)):
            self._read[key] = named
        return named


def _with_unique_names(found: list[_Named], place: Place) -> tuple[Check, ...]:
    chosen = {check.name for check, is_chosen in found if is_chosen}
    checks: dict[str, Check] = {}
    for check, is_chosen in found:
        name, number = check.name, 1
        while not is_chosen and (name in checks or name in chosen):
            number += 1
            name = f"{check.name}_{number}"
        if name in checks:
            place.report(f"two evaluators are named {quoted(name)}; give each its own `name`.")
        checks[name] = check if number == 1 else replace(check, name=name)
    return tuple(checks.values())


def _read_check(entry: Any, place: Place) -> _Named | None:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict):
        place.report(f"{place.label} is {describe_value(entry)}; write an evaluator's name, or `{{name: options}}`.")
        return None
    key = _evaluator_key(entry, place)
    if key is None:
        return None
    before = place.reading.problems.count
    beside = {name: value for name, value in entry.items() if name != key}
    common = read_fields(CheckOptions, beside, place) if beside else {}
    kind, cls = _find(key)
    value, value_place = entry[key], place.at(key)
    evaluator, inside = _read_evaluator(cls, value, value_place) if cls else _read_function(kind, value, value_place)
    if inside:
        for name in inside.keys() & beside.keys():
            place.at(name).report(f"`{name}` is given twice for {quoted(key)}; keep only one of them.")
        common |= read_fields(CheckOptions, inside, value_place)
    if evaluator is None or place.reading.problems.count != before:
        return None
    negate = kind != key
    if "field" in common:
        try:
            parse_path(common["field"])
        except ValueError as error:
            place.report(f"`field`: {sentence(str(error))}")
            return None
    chosen = common.pop("name", None)
    name = chosen or (NEGATION if negate else "") + kind.rpartition(":")[2]
    check = Check(name, evaluator, negate, **common)
    if problem := evaluator.problem_in(check):
        place.report(f"{quoted(key)}: {sentence(problem)}")
    return check, chosen is not None


def _evaluator_key(entry: dict[str, Any], place: Place) -> str | None:
    others = [key for key in entry if key not in COMMON_OPTIONS]
    known = [key for key in others if ":" in key or _find(key)[1]]
    if len(known) > 1:
        place.report(f"{' and '.join(map(quoted, known))} are in one entry; give each evaluator its own list entry.")
    elif known and (misplaced := [key for key in others if key in _own_options(known[0])]):
        example = f"{{{known[0]}: {{{misplaced[0]}: ...}}}}"
        place.at(misplaced[0]).report(f"`{misplaced[0]}` is an option of `{known[0]}`; move it inside: `{example}`.")
    elif known:
        return known[0]
    elif others:
        place.at(others[0]).report(_unknown_evaluator(others[0]))
    else:
        place.report("this entry names no evaluator; write it as in `{contains: refund, weight: 2}`.")
    return None


def _own_options(key: str) -> list[str]:
    cls = _find(key)[1]
    return [option for option in fields_of(cls) if option != key] if cls else []


@cache
def _unknown_evaluator(key: str) -> str:
    kinds = registry.kinds()
    known = [NEGATION + kind for kind in kinds] if key.startswith("not") else kinds
    remedy = f"use {', '.join(map(quoted, kinds))} or your own `module:function`"
    return f"unknown evaluator {quoted(key)}{suggestion(key, known, remedy)}"


def _read_evaluator(cls: type[Evaluator], value: Any, place: Place) -> tuple[Evaluator | None, dict[str, Any]]:
    """The evaluator, and the common options that were among its own."""
    own = fields_of(cls)
    before = place.reading.problems.count
    common: dict[str, Any] = {}
    if value is None or (meaning(value) is None and not _shorthand_takes(cls, types.AnyType, types.StrType)):
        options = {}
    elif isinstance(value, dict) and not _is_shorthand_mapping(cls, value):
        common = {key: item for key, item in value.items() if key in COMMON_OPTIONS and key not in own}
        options = {key: item for key, item in value.items() if key not in common}
        if shorthand_takes_mapping(cls) and (unknown := [key for key in options if key not in own]):
            remedy = f"if the mapping is the value to check for, put it under `{shorthand_key(cls)}`"
            hint = suggestion(unknown[0], [*own, *COMMON_OPTIONS], remedy)
            place.at(unknown[0]).report(f"unknown option {quoted(unknown[0])} of {place.label}{hint}")
            return None, common
    elif cls.shorthand is None:
        remedy = f"write a mapping of its options ({', '.join(map(quoted, own))})" if own else "write its name alone"
        place.report(f"{place.label} takes no bare value; {remedy}.")
        return None, common
    else:
        options = {shorthand_key(cls): value}
    if _shorthand_takes(cls, types.StrType) and isinstance(main := options.get(shorthand_key(cls)), WrittenWord):
        options[shorthand_key(cls)] = main.text  # `{not_regex: NULL}` looks for that word.
    fields = read_fields(cls, options, place, also_known=COMMON_OPTIONS)
    return build(cls, fields, place) if place.reading.problems.count == before else None, common


def _is_shorthand_mapping(cls: type[Evaluator], mapping: dict[str, Any]) -> bool:
    if not mapping or not shorthand_takes_mapping(cls):
        return False
    return not any(key in fields_of(cls) or key in COMMON_OPTIONS for key in mapping)


def _read_function(function: str, value: Any, place: Place) -> tuple[Evaluator | None, dict[str, Any]]:
    from agentlens.evaluators.custom import UserFunction

    if not re.fullmatch(FUNCTION_PATTERN, function):
        remedy = "write your own as `module:function`, and a built-in one without quotes, as in `{contains: refund}`"
        place.report(f"{quoted(function)} is not an evaluator; {remedy}.")
        return None, {}
    if not isinstance(meaning(value), dict | None):
        place.report(f"{quoted(function)} is given {describe_value(value)}; write a mapping of its arguments.")
        return None, {}
    options = dict(value or {})
    common = {key: options.pop(key) for key in COMMON_OPTIONS if key in options}
    return build(UserFunction, {"function": function, "options": options}, place), common
