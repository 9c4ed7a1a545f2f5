"""Assertions to evaluators: a built-in one where that means the same, and otherwise the adapter's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentlens.importers.promptfoo.adapter.schemas import unknown_keywords
from agentlens.importers.promptfoo.adapter.text import to_text
from agentlens.importers.promptfoo.assertions import JSON_TYPES, JUDGED_TYPES, SCRIPT_TYPES, kind_of
from agentlens.importers.promptfoo.project import ADAPTER, Project, Refused, reporting
from agentlens.suite.parsing.problems import quoted

Assertion = dict[str, Any]

_ADAPTER_OPTIONS: tuple[str, ...] = ("type", "value", "threshold", "transform", "config")
_FIELD = re.compile(r"(?:JSON\.parse\(output\)|output)\.(?!.*\blength\b)([\w.\[\]]+);?")
_FACTUALITY = (
    "The output does not contradict this reference. It may say less or more, or differ in ways that leave the facts"
    " alone.\nReference: "
)
_NOTES = {
    "llm-rubric": "`llm-rubric` and `factuality` use AgentLens's judge prompt, so a borderline verdict may differ.",
    "is-refusal": "`is-refusal` has its own list of phrases here, so an unusual refusal may be judged differently.",
}


@dataclass(frozen=True)
class Translator:
    project: Project
    output_is_text: bool
    """Built-in evaluators write other output as JSON with spaces, and promptfoo without."""
    decides_by_score: bool
    """Built-in evaluators give partial scores where promptfoo gives 0 or 1."""

    def evaluators(self, assertions: list[Assertion], names: list[str]) -> list[Any]:
        """`names` are those already in use, and gains the new ones."""
        evaluators = []
        for assertion in _flattened(assertions):
            with reporting(assertion["place"]):
                evaluators.append(self._evaluator(assertion, names))
        return evaluators

    def _evaluator(self, assertion: Assertion, names: list[str]) -> dict[str, Any]:
        kind = kind_of(assertion)
        if note := _NOTES.get("llm-rubric" if kind in JUDGED_TYPES else kind):
            self.project.note(note)
        if built_in := _judge(assertion, self.decides_by_score) if kind in JUDGED_TYPES else self._built_in(assertion):
            usual_name = "not_" * (kind != assertion["type"]) + built_in[0]
            entry, stem = {usual_name: built_in[1]}, usual_name
        else:
            options = _for_adapter(assertion)
            if self.decides_by_score and kind in (*SCRIPT_TYPES, "assert-set"):
                options["decides_by_score"] = True
            entry, usual_name, stem = {f"{ADAPTER}:check": options}, "", assertion["type"].replace("-", "_")
        stem = name = assertion.get("metric") or stem
        number = 1
        while name in names:
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
        if name != usual_name:
            entry["name"] = name
        if (weight := assertion.get("weight", 1)) != 1:
            entry |= {"weight": weight} if weight else {"weight": 0, "min_score": 0}
        return entry

    def _built_in(self, assertion: Assertion) -> tuple[str, Any] | None:
        kind, value = kind_of(assertion), assertion.get("value")
        if kind in ("latency", "cost"):
            return "max_latency_ms" if kind == "latency" else "max_cost_usd", assertion["threshold"]
        if "transform" in assertion:
            return None
        if kind == "is-json":
            if '"format":"' in to_text(value):
                self.project.note("A schema's `format` is not checked here; use `pattern` where it matters.")
            return "json_schema", {"schema": value or {}}
        if kind == "equals" and not isinstance(value, str):
            return "exact_match", {"value": value}
        if found := re.fullmatch(r"(i?)contains(?:-(any|all))?", kind):
            parts: list[str] = assertion["value"] if found[2] else [assertion["value"]]
            depends_on_spacing = not self.output_is_text and any(re.search(r"[,:]|^ ", part) for part in parts)
            if depends_on_spacing or not (parts and all(parts)) or (found[2] == "all" and self.decides_by_score):
                return None
            options = {found[2] or "value": value} | ({"ignore_case": True} if found[1] else {})
            return "contains", value if kind == "contains" else options
        if not self.output_is_text:
            return None
        if kind == "levenshtein" and not self.decides_by_score:
            return "edit_distance", {"value": value, "max_distance": int(assertion.get("threshold", 5))}
        name = {"equals": "exact_match", "starts-with": "starts_with", "regex": "regex"}.get(kind)
        return (name, value) if name else None


def _flattened(assertions: list[Assertion]) -> Iterator[Assertion]:
    """A set that only groups its members becomes those members, with its weight shared among them."""
    for assertion in assertions:
        members = assertion.get("assert", [])
        total = sum(member.get("weight", 1) for member in members)
        if assertion["type"] != "assert-set" or not total or assertion.keys() & {"threshold", "transform"}:
            yield assertion
            continue
        shared = {key: assertion[key] for key in ("metric", "config") if key in assertion}
        share = assertion.get("weight", 1) / total
        yield from _flattened([shared | each | {"weight": share * each.get("weight", 1)} for each in members])


def _judge(assertion: Assertion, needs_grade: bool) -> tuple[str, Any]:
    is_rubric, provider = kind_of(assertion) == "llm-rubric", assertion["provider"]
    options = {"criteria": ("" if is_rubric else _FACTUALITY) + to_text(assertion["value"]), "model": provider.model}
    if provider.config:
        options["params"] = dict(provider.config)
    if transform := assertion.get("transform"):
        if not (field := _FIELD.fullmatch(transform.strip())):
            raise Refused("a judge's `transform` can only pick a field; move it to the test's `options.transform`")
        options["field"] = field[1]
    if not (is_rubric and (needs_grade or "threshold" in assertion)):
        return "judge", options
    if not 0 <= (threshold := assertion.get("threshold", 0.5)) <= 1:
        raise Refused("a rubric's `threshold` must be from 0 to 1")
    return "rubric", options | {"threshold": threshold}


def _for_adapter(assertion: Assertion) -> dict[str, Any]:
    kind = kind_of(assertion)
    if kind in JUDGED_TYPES:
        raise Refused(f"`{kind}` in an `assert-set` with a threshold cannot be carried over; move it out of the set")
    if kind in JSON_TYPES and (unknown := next(unknown_keywords(assertion.get("value")), None)):
        raise Refused(f"the schema's {quoted(unknown)} works only in an `is-json` without a transform")
    options = {key: assertion[key] for key in _ADAPTER_OPTIONS if key in assertion}
    if kind == "similar":
        options["api"] = assertion["provider"].api
    if kind == "assert-set":
        shared = {"config": assertion["config"]} if "config" in assertion else {}
        options["assert"] = [
            shared | _for_adapter(each) | {"weight": each.get("weight", 1)} for each in assertion["assert"]
        ]
    return options
