"""JSON Schemas for editors, generated from the types that validate suites and gates."""

from collections.abc import Mapping
from inspect import cleandoc
from typing import Any

from msgspec import Struct
from msgspec import inspect as types

from agentlens.core import gates
from agentlens.core.metrics import BUILT_IN, PER_CHECK, SCORE, Metric
from agentlens.evaluators import registry
from agentlens.evaluators.base import Evaluator
from agentlens.suite.model import FUNCTION_PATTERN
from agentlens.suite.parsing.checks import NEGATION, shorthand_key, shorthand_takes_mapping
from agentlens.suite.parsing.convert import COLLECTIONS, fields_of, unwrap
from agentlens.suite.parsing.formats import (
    FREE_KEYS,
    CaseEntry,
    CaseFile,
    CheckOptions,
    Defaults,
    ExtendingFile,
    SuiteFile,
)

Schema = dict[str, Any]

# The draft that YAML editors support best.
_DRAFT = "http://json-schema.org/draft-07/schema#"
_PLAIN_TYPES: dict[type, Any] = {
    types.StrType: ["string", "number", "boolean"],
    types.BoolType: "boolean",
    types.IntType: "integer",
    types.FloatType: "number",
    types.NoneType: "null",
    types.CustomType: "string",
}
_CONSTRAINTS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def suite_schema() -> Schema:
    classes = {kind: cls for kind in registry.kinds() if (cls := registry.find(kind))}
    evaluators = _one_or_list(_reference("evaluator"), nullable=True)
    case_file = {"type": "string", "description": "A path or glob of YAML, JSON, JSONL, CSV, TSV or TXT files."}
    suite = _struct(
        SuiteFile,
        properties=evaluators,
        defaults=_struct(Defaults, evaluators=evaluators),
        cases=_one_or_list({"anyOf": [_reference("case"), case_file, _struct(CaseFile)]}),
    )
    definitions = {
        "case": _struct(CaseEntry, evaluators=evaluators),
        "evaluator": _evaluator_entry(classes),
        **{f"option.{name}": schema for name, schema in _struct(CheckOptions)["properties"].items()},
        **{f"evaluator.{kind}": _evaluator_value(cls) for kind, cls in classes.items()},
    }
    suite["properties"]["extends"] = {"type": "string", "description": cleandoc(ExtendingFile.__doc__ or "")}
    tests = {"required": ["agent"], "properties": {"agent": {"type": "object", "anyOf": _each(("pytest", "junit"))}}}
    suite |= {"anyOf": [{"required": ["cases"]}, tests], "oneOf": _each(("agent", "extends"))}
    return _document("AgentLens suite", suite, definitions)


def gates_schema() -> Schema:
    per_check = rf"^({'|'.join(PER_CHECK)})\..+"
    own = Metric("", "own")

    def by_metric(role: int) -> Schema:
        """Any other name may be one of the suite's own metrics."""
        return {
            "type": "object",
            "properties": {name: _reference(metric.formats[role].__name__) for name, metric in BUILT_IN.items()},
            "patternProperties": {per_check: _reference(PER_CHECK[SCORE].formats[role].__name__)},
            "additionalProperties": _reference(own.formats[role].__name__),
        }

    things = _each(gates.ACCEPTED_THINGS)
    removal = {"required": ["suite"], "not": {"anyOf": things}}
    schema: Schema = by_metric(0) | {"minProperties": 1}
    schema["properties"] |= {
        **{name: _reference("counter") for name in gates.COUNTERS},
        "case_passes": _one_or_list(_struct(gates.CasePassesRule)),
        "margins": by_metric(1),
        "accept": _one_or_list(_struct(gates.Acceptance) | {"oneOf": [*things, removal]}, nullable=True),
    }
    definitions = {"counter": _one_or_list(_struct(gates.CounterRule))}
    for bounds, margin in (metric.formats for metric in (*BUILT_IN.values(), own)):
        definitions[bounds.__name__] = _one_or_list(_struct(bounds) | {"anyOf": _each(gates.BOUNDS)})
        definitions[margin.__name__] = _struct(margin) | {"minProperties": 1}
    return _document("AgentLens gates", schema, definitions)


def _document(title: str, body: Schema, definitions: Mapping[str, Schema]) -> Schema:
    patterns = body.get("patternProperties", {}) | {FREE_KEYS.pattern: {}}
    return {"$schema": _DRAFT, "title": title, **body, "patternProperties": patterns, "definitions": definitions}


def _evaluator_entry(classes: Mapping[str, type[Evaluator]]) -> Schema:
    keys = {prefix + kind: kind for kind in classes for prefix in ("", NEGATION)}
    bare = [key for key, kind in keys.items() if not any(field.required for field in fields_of(classes[kind]).values())]
    function = f"^{FUNCTION_PATTERN}$"
    with_options = {
        "type": "object",
        "properties": {key: _reference(f"evaluator.{kind}") for key, kind in keys.items()} | _common_options(),
        "patternProperties": {function: {"type": ["object", "null"], "properties": _common_options()}},
        "additionalProperties": False,
        "minProperties": 1,
    }
    return {"anyOf": [{"enum": bare}, {"type": "string", "pattern": function}, with_options]}


def _evaluator_value(cls: type[Evaluator]) -> Schema:
    options = _struct(cls)
    options["properties"] = _common_options() | options["properties"]
    forms = [options] if "required" in options else [options, {"type": "null"}]
    if cls.shorthand is not None:
        is_options: Schema = {"type": "object"}
        if shorthand_takes_mapping(cls):
            is_options["anyOf"] = _each(options["properties"])
        forms.append({"allOf": [options["properties"][shorthand_key(cls)], {"not": is_options}]})
    return {"anyOf": forms}


def _common_options() -> Schema:
    return {name: _reference(f"option.{name}") for name in fields_of(CheckOptions)}


def _struct(cls: type[Struct], **parsed_elsewhere: Schema) -> Schema:
    fields = fields_of(cls)
    schema: Schema = {"description": cleandoc(cls.__doc__).partition("\n\n")[0]} if cls.__doc__ else {}
    schema |= {"type": "object", "properties": {}, "additionalProperties": False}
    for key, field in fields.items():
        schema["properties"][key] = parsed_elsewhere.get(key) or _type(field.type)
        if isinstance(field.default, str | int | float):
            schema["properties"][key]["default"] = field.default
    if required := [key for key, field in fields.items() if field.required]:
        schema["required"] = required
    return schema


def _type(wanted: types.Type) -> Schema:
    """Mirrors what `shapes.fit` accepts. A type that is not known there takes anything here."""
    wanted, description = unwrap(wanted)
    schema: Schema = {"description": description} if description else {}
    if isinstance(wanted, types.UnionType):
        members = [_type(member) for member in wanted.types if not isinstance(member, types.NoneType)]
        return schema | (members[0] if len(members) == 1 else {"anyOf": members})
    if isinstance(wanted, types.StructType):
        return _struct(wanted.cls) | schema
    if isinstance(wanted, types.LiteralType):
        return schema | {"enum": [*wanted.values]}
    if isinstance(wanted, types.DictType):
        return schema | {"type": "object", "additionalProperties": _type(wanted.value_type)}
    if isinstance(wanted, types.CollectionType) and type(wanted) in COLLECTIONS:
        return schema | _one_or_list(_type(wanted.item_type), nullable=True)
    if type(wanted) in _PLAIN_TYPES:
        schema["type"] = _PLAIN_TYPES[type(wanted)]
    if isinstance(wanted, types.StrType):
        schema |= {"minLength": wanted.min_length} if wanted.min_length else {}
        schema |= {"type": "string", "pattern": wanted.pattern} if wanted.pattern else {}
    return schema | {
        keyword: bound for name, keyword in _CONSTRAINTS.items() if (bound := getattr(wanted, name, None)) is not None
    }


def _one_or_list(item: Schema, nullable: bool = False) -> Schema:
    many = {"type": ["array", "null"], "items": item} if nullable else {"type": "array", "items": item, "minItems": 1}
    return {"anyOf": [many, item]}


def _each(keys: Any) -> list[Schema]:
    return [{"required": [key]} for key in keys]


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
