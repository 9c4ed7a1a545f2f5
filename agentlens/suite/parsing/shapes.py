"""Whether a written value can stand for a declared type, and what messages call each of them."""

import re
from math import isfinite
from pathlib import Path
from typing import Any, Final

from msgspec import inspect as types

from agentlens.core.values import WrittenFloat, as_text
from agentlens.suite.parsing.problems import quoted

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
    """Only JSON's literals are typed when a file is parsed, so `True` and `.5` arrive as text and `12` does not."""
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
    if type(wanted) not in COLLECTIONS or value is None:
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
