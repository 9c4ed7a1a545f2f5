"""A test's assertions, checked and with their values filled in."""

import csv
from collections.abc import Iterable
from typing import Any

from agentlens.evaluators.structure import JsonSchema
from agentlens.importers.promptfoo.adapter.assertions import TYPES
from agentlens.importers.promptfoo.adapter.scripts import script_in
from agentlens.importers.promptfoo.adapter.text import to_text
from agentlens.importers.promptfoo.patterns import python_pattern
from agentlens.importers.promptfoo.project import Project, Refused, is_file, plain, read_keys, reporting
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.importers.promptfoo.variables import filled
from agentlens.suite.parsing.documents import Entry, entries, parse_fragment
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.yaml_text import parse_yaml

JUDGED_TYPES = ("llm-rubric", "factuality")
KNOWN_TYPES = (*TYPES, *JUDGED_TYPES)
SCRIPT_TYPES = ("python", "javascript")
JSON_TYPES = ("is-json", "contains-json")

_KEYS = {
    **dict.fromkeys(("type", "metric", "transform"), str),
    **dict.fromkeys(("threshold", "weight"), int | float),
    "value": object,
    "provider": str | dict,
    "config": dict,
    "assert": list,
}
_WITHOUT_VALUE = (*JSON_TYPES, "latency", "cost", "is-refusal", "assert-set")
_USUAL_JUDGE = "openai:gpt-5-mini"
_USUAL_EMBEDDINGS = "openai:embedding:text-embedding-3-large"


def split_list(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) if item.strip()]


def kind_of(assertion: dict[str, Any]) -> str:
    return str(assertion["type"].removeprefix("not-"))


def read_assertions(
    written: Iterable[Entry], variables: dict[str, Any], judge: Entry | None, project: Project
) -> list[dict[str, Any]]:
    """Each gains its `place`, and a `provider` if it asks a model."""
    assertions = []
    for entry, place in written:
        with reporting(place):
            assertion = read_keys(entry, _KEYS, place)
            assertion["place"] = place
            if "type" not in assertion:
                raise Refused("an assertion needs a `type`")
            kind = kind_of(assertion)
            if kind not in KNOWN_TYPES:
                raise Refused(f"the assertion {quoted(assertion['type'])} cannot be carried over; write it in Python")
            if kind in ("latency", "cost") and "threshold" not in assertion:
                raise Refused(f"`{kind}` needs a `threshold`")
            if assertion.get("weight", 1) < 0:
                raise Refused("a `weight` below 0 cannot be carried over")
            if assertion.get("value") is not None:
                assertion["value"] = _value(kind, assertion["value"], variables, place, project)
            elif kind not in _WITHOUT_VALUE:
                raise Refused(f"`{kind}` needs a `value`")
            if "transform" in assertion:
                assertion["transform"] = project.code(assertion["transform"])
            if "metric" in assertion:
                assertion["metric"] = filled(assertion["metric"], variables)
            if kind == "assert-set":
                members = entries(assertion.get("assert"), place.at("assert"))
                assertion["assert"] = read_assertions(members, variables, judge, project)
            own = assertion.pop("provider", None)
            if kind in (*JUDGED_TYPES, "similar"):
                assertion["provider"] = _grader((own, place.at("provider")) if own else judge, kind, place, project)
            assertions.append(assertion)
    return assertions


def _value(kind: str, value: Any, variables: dict[str, Any], place: Place, project: Project) -> Any:
    if kind in SCRIPT_TYPES and (script_in(value) or (is_file(value) and not value.endswith(".txt"))):
        return project.code(value)
    if script_in(value):
        raise Refused(f"a value that a script computes cannot be carried over; make this `{kind}` a `python` assertion")
    if is_file(value):
        value = project.content(value)
    elif isinstance(value, list):
        value = [project.content(each) if is_file(each) else _if_text(each, variables) for each in value]
    else:
        value = _if_text(value, variables)

    if kind.endswith(("-any", "-all")) or kind == "tool-call-f1":
        return [to_text(each) for each in value] if isinstance(value, list) else split_list(to_text(value))
    if kind == "similar":
        return [to_text(each) for each in (value if isinstance(value, list) else [value])]
    if kind in JSON_TYPES:
        schema = parse_fragment(value, parse_yaml, place) if isinstance(value, str) else None
        if not isinstance(value := plain(schema.value) if schema else value, dict | None):
            raise Refused(f"the `value` of `{kind}` must be a JSON Schema")
        try:
            JsonSchema(schema=value or {})
        except ValueError as error:
            raise Refused(error) from None
        return value
    if kind == "word-count":
        limits = value.values() if isinstance(value, dict) and value.keys() <= {"min", "max"} else [value]
        if not all(to_text(limit).isdigit() for limit in limits):
            raise Refused("the `value` of `word-count` must be a whole number, or `{min, max}`")
        return {key: int(limit) for key, limit in value.items()} if isinstance(value, dict) else int(value)
    if isinstance(value, dict | list) and kind not in ("equals", "llm-rubric"):
        raise Refused(f"the `value` of `{kind}` must be text")
    if value == "" and kind != "equals":
        raise Refused(f"the `value` of `{kind}` is empty")
    if kind == "regex":
        return python_pattern(to_text(value))
    return value if kind == "equals" and isinstance(value, dict | list) else to_text(value)


def _if_text(value: Any, variables: dict[str, Any]) -> Any:
    return filled(value, variables) if isinstance(value, str) else value


def _grader(named: Entry | None, kind: str, place: Place, project: Project) -> Provider:
    value, place = named or (None, place)
    embeds = kind == "similar"
    if isinstance(value, dict) and value.keys() <= {"text", "embedding"}:
        value = value.get("embedding" if embeds else "text")
    if value is None or (embeds and "embed" not in to_text(value)):
        value = _USUAL_EMBEDDINGS if embeds else _USUAL_JUDGE
        project.note(f"No model is named for `{kind}`, so it uses {value}.")
    providers = read_providers(value, place, project)
    if len(providers) != 1 or not providers[0].works_as_model:
        raise Refused(f"`{kind}` needs one model as its provider, not a script or a service")
    return providers[0]
