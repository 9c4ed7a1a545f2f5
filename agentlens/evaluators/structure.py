"""Evaluators of a structured output's shape."""

import json
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from msgspec import UNSET
from msgspec.structs import force_setattr

from agentlens.core.text_files import NotText, read_text
from agentlens.core.values import as_text, shorten
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample, refusal
from agentlens.evaluators.json_data import format_path, not_json, output_data, parse_path, pick
from agentlens.evaluators.patterns import search, time_limit
from agentlens.evaluators.reasons import findings, listing, show

SCHEMA_TIMEOUT_S = 10.0
_READ_BY_OTHER_KEYWORDS = {"then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum"}
_NOTES = {"id", "title", "description", "default", "examples", "definitions"}
_TYPO_SIMILARITY = 0.85


class JsonSchema(Evaluator, frozen=True, kw_only=True):
    """Never takes `expected` for its schema: any mapping is a valid schema, and most would pass everything."""

    shorthand: ClassVar[str | None] = "schema"

    schema: dict[str, Any] | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if (self.schema is None) == (self.file is None):
            raise ValueError("give either `schema` or `file`")
        if self.file is not None:
            # A case's fingerprint must follow the file's content, and not the tree that it was read from.
            force_setattr(self, "schema", _read_schema(self.file))
            force_setattr(self, "file", None)
        _validator(as_text(self.schema))

    def evaluate(self, sample: Sample) -> Outcome:
        from referencing.exceptions import Unresolvable

        data = output_data(sample)
        if data is UNSET:
            return Outcome(0.0, False, not_json(sample.output))
        too_slow = f"the schema ran for more than {SCHEMA_TIMEOUT_S:g} s; remove nested repetition from its patterns"
        try:
            with time_limit(SCHEMA_TIMEOUT_S, too_slow):
                violations = findings(map(_describe, _validator(as_text(self.schema)).iter_errors(data)))
        except Unresolvable as error:
            raise CannotScore(
                f"the schema refers to `{error.ref}`, which is not in it; nothing is fetched, so put it under `$defs`"
            ) from None
        if violations:
            return Outcome(0.0, False, f"does not fit the schema: {violations}")
        return Outcome(1.0, True, f"{show(data)} fits the schema")


def _read_schema(file: Path) -> dict[str, Any]:
    try:
        schema = json.loads(read_text(file))
    except NotText as error:
        raise ValueError(error) from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise ValueError(f"{file} must hold a JSON object")
    return schema


@lru_cache(maxsize=256)
def _validator(schema_json: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
    from referencing import Registry

    def timed_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not search(pattern, instance):
            yield ValidationError(f"{instance!r} does not match /{pattern}/")

    schema = json.loads(schema_json)
    draft = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {_describe(error)}") from None
    except RecursionError:
        raise ValueError("the schema is nested too deeply; move its parts under `$defs`") from None
    _refuse_ignored_keywords(schema, draft)
    # Without a registry of its own, jsonschema downloads remote references.
    return validators.extend(draft, {"pattern": timed_pattern})(schema, registry=Registry())  # type: ignore[no-untyped-call]


def _refuse_ignored_keywords(schema: dict[str, Any], draft: Any) -> None:
    """JSON Schema skips a keyword that it does not know, so a misspelt one lets everything pass."""
    from referencing.jsonschema import specification_with

    dialect = specification_with(draft.ID_OF(draft.META_SCHEMA))
    known = {*draft.VALIDATORS, *_READ_BY_OTHER_KEYWORDS}
    if not schema.keys() & known and (unknown := [key for key in schema if key[:1] != "$" and key not in _NOTES]):
        raise ValueError(f"`{unknown[0]}` is no keyword, so anything fits; put fields under `properties`")
    waiting = [schema]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            for key in each.keys() - known - _NOTES:
                if key[:1] != "$" and (near := get_close_matches(key, known, n=1, cutoff=_TYPO_SIMILARITY)):
                    raise ValueError(f"`{key}` is no keyword, so it checks nothing. Did you mean `{near[0]}`?")
            waiting += dialect.subresources_of(each)


def _describe(error: Any) -> str:
    # The message opens with the whole offending value, which would crowd out what is wrong with it.
    value = repr(error.instance)
    message = (
        show(error.instance, 60) + error.message[len(value) :] if error.message.startswith(value) else error.message
    )
    place = format_path(error.absolute_path)
    return shorten(f"{place}: {message}" if place else message, 180)


class RequiredFields(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "fields"

    fields: str | tuple[str, ...] | None = None
    allow_null: bool = False

    def __post_init__(self) -> None:
        if self.fields is not None:
            self._paths(UNSET)

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._paths, expected)

    def evaluate(self, sample: Sample) -> Outcome:
        paths, data = self._paths(sample.expected), output_data(sample)
        if data is UNSET:
            return Outcome(0.0, False, not_json(sample.output))
        values = [(path, pick(data, path)) for path in paths]
        gaps = [
            f"{path} is {'absent' if value is UNSET else 'null'}"
            for path, value in values
            if value is UNSET or (value is None and not self.allow_null)
        ]
        if gaps:
            return Outcome(1 - len(gaps) / len(paths), False, f"{listing(gaps, 6)} in {show(data)}")
        return Outcome(1.0, True, f"has {listing(paths, 6)}")

    def _paths(self, expected: Any) -> list[str]:
        fields = expected if self.fields is None else self.fields
        if isinstance(fields, Mapping):
            fields = [format_path([key]) for key in fields]
        elif isinstance(self.fields, str):
            fields = [fields]
        if not (isinstance(fields, list | tuple) and fields and all(isinstance(path, str) for path in fields)):
            raise ValueError("name the fields in `fields`, or give the case an `expected` object or list of paths")
        for path in fields:
            parse_path(path)
        return list(fields)
