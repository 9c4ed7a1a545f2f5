"""Parsed values to the types that a Struct declares, reporting every mismatch at its own line.

msgspec's own conversion stops at the first problem and knows no lines, so it only gets the types that are rare here.
"""

import operator
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec
from msgspec import Struct
from msgspec import inspect as types

from agentlens.core.errors import did_you_mean
from agentlens.core.values import WrittenFloat, as_text, encode_written, meaning, shorten
from agentlens.suite.parsing.problems import Place, quoted, suggestion

UNFIT: Final[Any] = object()

COLLECTIONS: dict[type, Any] = {
    types.ListType: list,
    types.VarTupleType: tuple,
    types.SetType: set,
    types.FrozenSetType: frozenset,
}

_NATIVE: dict[type, tuple[type, ...]] = {
    types.StrType: (str,),
    types.BoolType: (bool,),
    types.IntType: (int,),
    types.NoneType: (type(None),),
    types.DictType: (dict,),
    types.StructType: (dict,),
    **dict.fromkeys(COLLECTIONS, (list,)),
}
_NAMES: dict[type, str] = {
    types.StrType: "text",
    types.BoolType: "true or false",
    types.IntType: "a whole number",
    types.FloatType: "a number",
    types.DictType: "a mapping",
    types.StructType: "a mapping",
    types.CustomType: "a file's path",
    **dict.fromkeys(COLLECTIONS, "a list in brackets"),
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
S = TypeVar("S", bound=Struct)

INVALID: Final[Any] = object()
"""Stands for a value whose problem has been reported."""

_BOUNDS: list[tuple[str, Callable[[Any, Any], bool], str]] = [
    ("ge", operator.ge, "at least"),
    ("gt", operator.gt, "above"),
    ("le", operator.le, "at most"),
    ("lt", operator.lt, "below"),
]


def unwrap(wanted: types.Type) -> tuple[types.Type, str]:
    """The type itself, and the description that it was annotated with."""
    if type(wanted) is types.Metadata:
        return wanted.type, (wanted.extra_json_schema or {}).get("description", "")
    return wanted, ""


def fit(value: Any, wanted: types.Type) -> tuple[types.Type, Any]:
    """The member of `wanted` that takes the value, and the value as that member takes it, or UNFIT.

    Raises NotImplementedError for a type that is not known here.
    """
    if type(value) in _NATIVE.get(type(wanted), ()):
        return wanted, value
    members = wanted.types if isinstance(wanted, types.UnionType) else (wanted,)
    for attempt in (_as_it_is, _as_another_scalar, _as_only_entry):
        for member in members:
            if (fitted := attempt(value, unwrap(member)[0])) is not UNFIT:
                return member, fitted
    return members[0], UNFIT


def _as_it_is(value: Any, wanted: types.Type) -> Any:
    if isinstance(wanted, types.AnyType):
        return value
    if isinstance(wanted, types.FloatType):
        return _finite(as_text(value)) if type(value) in (int, WrittenFloat) else UNFIT
    if isinstance(wanted, types.LiteralType):
        return value if value in wanted.values else UNFIT
    if isinstance(wanted, types.CustomType) and wanted.cls is Path:
        return value if isinstance(value, str) else UNFIT
    if type(wanted) not in _NATIVE:
        raise NotImplementedError(wanted)
    return value if type(value) in _NATIVE[type(wanted)] else UNFIT


def _as_another_scalar(value: Any, wanted: types.Type) -> Any:
    """`yes` and `.5` arrive as text, and `12` and `True` do not."""
    if value is None or isinstance(value, dict | list):
        return UNFIT
    text = as_text(value)
    if isinstance(wanted, types.StrType):
        return text
    if isinstance(wanted, types.BoolType):
        return _TRUTHS.get(text.casefold(), UNFIT)
    if isinstance(wanted, types.IntType | types.FloatType) and _DECIMAL.fullmatch(text):
        number = _finite(text)
        if isinstance(wanted, types.FloatType) or number is UNFIT:
            return number
        return int(number) if number.is_integer() else UNFIT
    return UNFIT


def _as_only_entry(value: Any, wanted: types.Type) -> Any:
    if type(wanted) not in COLLECTIONS or meaning(value) is None:
        return UNFIT
    # `tags: a, b` is a list that lost its brackets, not one tag.
    return UNFIT if isinstance(value, str) and "," in value else [value]


def _finite(text: str) -> Any:
    return number if isfinite(number := float(text)) else UNFIT


def describe_type(wanted: types.Type) -> str:
    wanted = unwrap(wanted)[0]
    if isinstance(wanted, types.UnionType):
        return " or ".join(filter(None, map(describe_type, wanted.types)))
    if isinstance(wanted, types.LiteralType):
        return " or ".join(quoted(as_text(value)) for value in wanted.values)
    return _NAMES.get(type(wanted), "")


def describe_value(value: Any) -> str:
    if value is None or value == "":
        return "empty"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return quoted(as_text(value))


@cache
def fields_of(cls: type[Struct]) -> dict[str, types.Field]:
    """By the name that a file uses."""
    info = types.type_info(cls)
    assert isinstance(info, types.StructType)
    return {field.encode_name: field for field in info.fields}


@cache
def _required(cls: type[Struct]) -> tuple[str, ...]:
    return tuple(key for key, field in fields_of(cls).items() if field.required)


def read_struct(cls: type[S], value: Any, place: Place) -> S | None:
    before = place.reading.problems.count
    fields = read_fields(cls, value, place)
    return build(cls, fields, place) if place.reading.problems.count == before else None


def build(cls: type[S], fields: Mapping[str, Any], place: Place) -> S | None:
    try:
        return cls(**fields)
    except ValueError as error:
        place.report(f"{place.label}: {sentence(str(error))}")
        return None


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def read_fields(cls: type[Struct], value: Any, place: Place, also_known: Collection[str] = ()) -> dict[str, Any]:
    """The fields that are valid, so that the caller can go on to look for problems within them."""
    fields = fields_of(cls)
    if not isinstance(value, dict):
        keys = ", ".join(map(quoted, _required(cls) or fields))
        place.report(f"{place.label} is {describe_value(value)}; write a mapping with keys such as {keys}.")
        return {}
    valid: dict[str, Any] = {}
    unknown = []
    for key, item in value.items():
        field = fields.get(key)
        if field is None:
            meant = getattr(cls, "other_names", {}).get(key.casefold())
            unknown.append(meant or key)
            hint = f"unknown key {quoted(key)}. Did you mean `{meant}`?"
            place.at(key).report(hint if meant else _unknown_key(key, (*fields, *also_known)))
        elif type(field.type) is types.AnyType:
            valid[field.name] = item
        elif meaning(item) is not None or field.required:
            converted = _read_field(cls, field, item, place.at(key))
            if converted is not INVALID:
                valid[field.name] = converted
    for key in _required(cls):
        if key not in value and not any(did_you_mean(typo, [key]) for typo in unknown):
            place.report(f"{place.label} has no `{key}`; add it.")
    return valid


@cache
def _unknown_key(key: str, known: tuple[str, ...]) -> str:
    return f"unknown key {quoted(key)}{suggestion(key, known)}"


def _read_field(cls: type[Struct], field: types.Field, value: Any, place: Place) -> Any:
    try:
        return convert(value, field.type, place)
    except NotImplementedError:
        annotation = next(info.type for info in msgspec.structs.fields(cls) if info.name == field.name)
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=encode_written), annotation)
    except msgspec.ValidationError as error:
        place.report(f"{place.label}: {error}.")
        return INVALID


def convert(value: Any, wanted: types.Type, place: Place) -> Any:
    wanted, hint = unwrap(wanted)
    member, fitted = fit(value, wanted)
    if fitted is UNFIT:
        remedy = f"write {describe_type(wanted)}"
        member, member_hint = unwrap(member)
        if isinstance(member, types.LiteralType) and isinstance(value, str):
            place.report(f"{place.label} cannot be {quoted(value)}{suggestion(value, [*map(as_text, member.values)])}")
        else:
            place.report(f"{place.label} is {describe_value(value)}; {remedy}. {hint or member_hint}".rstrip())
        return INVALID
    member, member_hint = unwrap(member)
    if broken := _broken_constraint(fitted, member):
        place.report(f"{place.label} {broken}. {hint or member_hint}".rstrip())
        return INVALID
    kind = type(member)
    if kind in COLLECTIONS:
        assert isinstance(member, types.CollectionType)
        items = [convert(item, member.item_type, place.at(index)) for index, item in enumerate(fitted)]
        return INVALID if INVALID in items else COLLECTIONS[kind](items)
    if isinstance(member, types.DictType):
        mapping = {
            convert(key, member.key_type, place): convert(item, member.value_type, place.at(key))
            for key, item in fitted.items()
        }
        return INVALID if INVALID in mapping or INVALID in mapping.values() else mapping
    if isinstance(member, types.StructType):
        return read_struct(member.cls, fitted, place) or INVALID
    if isinstance(member, types.CustomType):
        return _existing_file(fitted, place)
    return fitted


def _broken_constraint(value: Any, wanted: types.Type) -> str | None:
    if isinstance(wanted, types.IntType | types.FloatType):
        for name, holds, words in _BOUNDS:
            if (bound := getattr(wanted, name)) is not None and not holds(value, bound):
                return f"is {shorten(str(value).removesuffix('.0'), 40)}; it must be {words} {bound:g}"
        return None
    if (least := getattr(wanted, "min_length", None)) and len(value) < least:
        return "is empty; fill it in" if not value else f"is too short; its length must be at least {least}"
    if (most := getattr(wanted, "max_length", None)) is not None and len(value) > most:
        return f"is too long; its length must be at most {most}"
    if (pattern := getattr(wanted, "pattern", None)) and not re.search(pattern, value):
        return f"cannot be {quoted(value)}"
    return None


def _existing_file(name: str, place: Place) -> Any:
    path = resolve_file(name, place)
    return INVALID if path is None else path


def resolve_file(name: str, place: Place) -> Path | None:
    """The file that a suite names, which becomes one of the suite's files."""
    path = place.reading.folder / name
    try:
        if path.is_file():
            path = path.resolve()
            place.reading.files[path] = None
            return path
        siblings = [sibling.name for sibling in path.parent.glob("*")]
        hint = suggestion(path.name, siblings, "paths are relative to the suite's folder")
    except (OSError, ValueError):
        hint = "; give the path of a readable file."
    place.report(f"there is no file {quoted(name)}{hint}")
    return None
