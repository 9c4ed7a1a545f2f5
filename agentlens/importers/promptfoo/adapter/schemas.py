"""The common keywords of JSON Schema, for checks that cannot use the built-in `json_schema`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_REMARKS = ("$schema", "$id", "$comment", "title", "description", "default", "examples")


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `true` from 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def _has_type(value: Any, wanted: Any) -> bool:
    names = wanted if isinstance(wanted, list) else [wanted]
    return _type_of(value) in names or ("integer" in names and _type_of(value) == "number" and value % 1 == 0)


# By keyword: the type that it applies to, and its test.
_KEYWORDS: dict[str, tuple[str | None, Callable[[Any, Any], Any]]] = {
    "type": (None, _has_type),
    "const": (None, same),
    "enum": (None, lambda value, allowed: any(same(value, each) for each in allowed)),
    "anyOf": (None, lambda value, schemas: any(fits(value, each) for each in schemas)),
    "allOf": (None, lambda value, schemas: all(fits(value, each) for each in schemas)),
    "oneOf": (None, lambda value, schemas: sum(fits(value, each) for each in schemas) == 1),
    "required": ("object", lambda value, keys: all(key in value for key in keys)),
    "properties": (
        "object",
        lambda value, by_key: all(fits(value[key], by_key[key]) for key in by_key if key in value),
    ),
    "additionalProperties": ("object", lambda others, schema: all(fits(each, schema) for each in others)),
    "items": ("array", lambda value, schema: all(fits(each, schema) for each in value)),
    "minItems": ("array", lambda value, least: len(value) >= least),
    "maxItems": ("array", lambda value, most: len(value) <= most),
    "minLength": ("string", lambda value, least: len(value) >= least),
    "maxLength": ("string", lambda value, most: len(value) <= most),
    "pattern": ("string", lambda value, pattern: re.search(pattern, value)),
    "minimum": ("number", lambda value, least: value >= least),
    "maximum": ("number", lambda value, most: value <= most),
}


def fits(value: Any, schema: Any) -> bool:
    if isinstance(schema, bool):
        return schema
    for keyword in schema.keys() - _REMARKS:
        kind, test = _KEYWORDS[keyword]
        if kind in (None, _type_of(value)):
            subject = value
            if keyword == "additionalProperties":
                subject = [value[key] for key in value if key not in schema.get("properties", {})]
            if not test(subject, schema[keyword]):
                return False
    return True


def unknown_keywords(schema: Any) -> Iterator[str]:
    if isinstance(schema, list):
        for each in schema:
            yield from unknown_keywords(each)
    elif isinstance(schema, dict):
        yield from (keyword for keyword in schema if keyword not in _KEYWORDS and keyword not in _REMARKS)
        inner = [schema.get(keyword) for keyword in ("anyOf", "allOf", "oneOf", "items", "additionalProperties")]
        yield from unknown_keywords([*inner, *schema.get("properties", {}).values()])
