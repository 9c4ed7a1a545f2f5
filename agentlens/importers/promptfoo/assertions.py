"""A test's assertions, checked, filled in, and turned into evaluators: built-in ones where they mean the same."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from agentlens.core.javascript import parsed, plain, to_text
from agentlens.core.nunjucks import names_in
from agentlens.evaluators.promptfoo import JUDGED_TYPES, SCRIPT_TYPES, WITHOUT_VALUE
from agentlens.evaluators.promptfoo.assertions import TYPES, judge_options
from agentlens.evaluators.structure import JsonSchema
from agentlens.importers.promptfoo.project import Project, Refused, is_file, reporting
from agentlens.importers.promptfoo.providers import Provider, read_providers
from agentlens.importers.promptfoo.table import split_list
from agentlens.importers.promptfoo.tests import Test
from agentlens.importers.promptfoo.variables import filled
from agentlens.suite.parsing.documents import Entry, entries, parse_fragment
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.yaml_text import parse_yaml
from agentlens.suite.promptfoo_prompts import is_chat
from agentlens.worker.scripts import script_in

JSON_TYPES = ("is-json", "contains-json")

_KEYS = {
    **dict.fromkeys(("type", "metric", "transform"), str),
    **dict.fromkeys(("threshold", "weight"), int | float),
    "value": object,
    "provider": str | dict,
    "config": dict,
    "assert": list,
    "rubricPrompt": str | list,
}
_USUAL_JUDGE = "openai:gpt-5-mini"
_USUAL_EMBEDDINGS = "openai:embedding:text-embedding-3-large"
_TOKEN = re.compile(r"\\k<\w+>|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|\(\?[a-zA-Z]|\$", re.DOTALL)
# Python's `$` also matches before a last newline.
_SPELLINGS = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]"}
Assertion = dict[str, Any]

_NOTES = {
    **dict.fromkeys(JUDGED_TYPES, "Judges get AgentLens's prompt, so a borderline verdict may differ."),
    "is-refusal": "`is-refusal` has its own list of phrases here, so an unusual refusal may be judged differently.",
}


def kind_of(assertion: dict[str, Any]) -> str:
    return str(assertion["type"].removeprefix("not-"))


def read_assertions(written: Iterable[Entry], test: Test, project: Project) -> list[dict[str, Any]]:
    """Each gains its `place`, and a `provider` if it asks a model."""
    assertions, variables = [], test.variables
    for entry, place in written:
        with reporting(place):
            assertion = project.read_keys(entry, _KEYS, place, ("normalizeUnicode",))
            assertion["place"] = place
            if "type" not in assertion:
                raise Refused("an assertion needs a `type`")
            kind = kind_of(assertion)
            if kind not in TYPES:
                raise Refused(f"the assertion {quoted(assertion['type'])} cannot be carried over; write it in Python")
            if kind in ("latency", "cost") and "threshold" not in assertion:
                raise Refused(f"`{kind}` needs a `threshold`")
            if assertion.get("weight", 1) < 0:
                raise Refused("a `weight` below 0 cannot be carried over")
            template = assertion.pop("rubricPrompt", None) or test.rubric_prompt
            if assertion.get("value") is not None:
                assertion["value"] = _value(kind, assertion["value"], variables, place, project)
            elif kind not in WITHOUT_VALUE and not (template and kind == "llm-rubric"):
                raise Refused(f"`{kind}` needs a `value`")
            if "transform" in assertion:
                assertion["transform"] = project.code(assertion["transform"])
            if "metric" in assertion:
                assertion["metric"] = filled(assertion["metric"], variables)
            if kind == "assert-set":
                members = entries(assertion.get("assert"), place.at("assert"))
                assertion["assert"] = read_assertions(members, test, project)
            if kind in JUDGED_TYPES and not 0 <= assertion.get("threshold", 0) <= 1:
                raise Refused("a judge's `threshold` must be from 0 to 1")
            if template and kind in JUDGED_TYPES:
                assertion["rubric_prompt"] = _rubric_prompt(kind, template, project)
            elif kind in _NOTES:
                project.note(_NOTES[kind])
            own = assertion.pop("provider", None)
            if kind in (*JUDGED_TYPES, "similar"):
                assertion["provider"] = _grader(
                    (own, place.at("provider")) if own else test.judge, kind, place, project
                )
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
        if '"format":"' in to_text(value):
            project.note("A schema's `format` is not checked here; use `pattern` where it matters.")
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
    if isinstance(value, dict | list) and kind not in ("equals", "llm-rubric", "g-eval"):
        raise Refused(f"the `value` of `{kind}` must be text")
    if value in ("", []) and kind != "equals":
        raise Refused(f"the `value` of `{kind}` is empty")
    if kind == "regex":
        return python_pattern(to_text(value))
    return value if kind in ("equals", "g-eval") and isinstance(value, dict | list) else to_text(value)


def _rubric_prompt(kind: str, template: Any, project: Project) -> Any:
    if kind != "llm-rubric" or script_in(template):
        raise Refused("a `rubricPrompt` can only be carried over for `llm-rubric`, and not from a script")
    template = project.content(template) if is_file(template) else template
    chat = parsed(template) if isinstance(template, str) else template
    if chat is not None and not is_chat(chat):
        raise Refused("a `rubricPrompt` must be a text or a list of messages")
    for text in [template] if chat is None else (to_text(message.get("content")) for message in chat):
        if "env" in names_in(text):
            raise Refused("a `rubricPrompt` cannot read `env`; write the value out")
    return chat or template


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
    named_ones = [each for each in project.providers if value in (each.id, each.label) and each.works_as_model]
    providers = named_ones[:1] if isinstance(value, str) and named_ones else read_providers(value, place, project)
    if not providers:
        raise Refused(f"`{kind}` has no provider that can be carried over")
    first = providers[0]
    is_other_judge = (script_in(first.id) or first.is_service) and not (embeds or first.transform)
    if providers[1:] or not (first.works_as_model or is_other_judge):
        raise Refused(
            f"`{kind}` needs one model{'' if embeds else ', script or URL'} as its provider, and no transform"
        )
    return providers[0]


def python_pattern(pattern: str) -> str:
    def respell(found: re.Match[str]) -> str:
        token = found[0]
        if re.fullmatch(r"\(\?[a-zA-Z]|\\[AZ]", token):
            raise re.error(f"JavaScript does not read `{token}` as Python does")
        return f"(?P={token[3:-1]})" if token.startswith("\\k<") else _SPELLINGS.get(token, token)

    try:
        # In JavaScript, words and digits are ASCII.
        translated = "(?a)" * bool(re.search(r"\\[wWdDbB]", pattern)) + _TOKEN.sub(respell, pattern)
        re.compile(translated)
    except re.error as error:
        raise Refused(f"the pattern {quoted(pattern)} cannot be carried over: {error}") from None
    return translated


@dataclass(frozen=True)
class Translator:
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
        if built_in := _judge(assertion, self.decides_by_score) if kind in JUDGED_TYPES else self._built_in(assertion):
            usual_name = "not_" * (kind != assertion["type"]) + built_in[0]
            entry, stem = {usual_name: built_in[1]}, usual_name
        else:
            options = _as_promptfoo(assertion)
            if self.decides_by_score and kind in (*SCRIPT_TYPES, *JUDGED_TYPES, "assert-set"):
                options["decides_by_score"] = True
            entry, usual_name, stem = {"promptfoo": options}, "", assertion["type"].replace("-", "_")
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
            return "json_schema", {"schema": value or {}}
        if kind == "equals" and not isinstance(value, str):
            return "exact_match", {"value": value}
        if found := re.fullmatch(r"(i?)contains(?:-(any|all))?", kind):
            parts: list[str] = assertion["value"] if found[2] else [assertion["value"]]
            depends_on_spacing = not self.output_is_text and any(re.search(r"[,:]|^ ", part) for part in parts)
            # `contains` would also find these where an output in JSON has them behind a backslash.
            may_be_escaped = any(json.dumps(part)[1:-1] != part for part in parts)
            if (
                may_be_escaped
                or depends_on_spacing
                or not (parts and all(parts))
                or (found[2] == "all" and self.decides_by_score)
            ):
                return None
            options = {found[2] or "value": value} | ({"ignore_case": True} if found[1] else {})
            return "contains", value if kind == "contains" else options
        if not self.output_is_text:
            return None
        if kind == "levenshtein" and not self.decides_by_score:
            return "edit_distance", {"value": value, "max_distance": int(assertion.get("threshold", 5))}
        # `regex` and `starts_with` would also try each string inside an output that is JSON.
        return ("exact_match", value) if kind == "equals" else None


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


def _judge(assertion: Assertion, needs_grade: bool) -> tuple[str, Any] | None:
    kind, provider = kind_of(assertion), assertion["provider"]
    # The others' judges are shown the prompt.
    if (
        kind not in ("llm-rubric", "factuality")
        or assertion.keys() & {"transform", "rubric_prompt"}
        or not provider.model
    ):
        return None
    options = judge_options(kind, assertion["value"], assertion.get("threshold"), needs_grade) | _asked(provider)
    return "rubric" if "threshold" in options else "judge", options


def _asked(provider: Provider) -> dict[str, Any]:
    if provider.is_service:
        service = {"url": provider.id, **provider.config}
        code = {key: _script(service.pop(key)) for key in ("transformResponse", "validateStatus") if key in service}
        names = {"transformResponse": "transform", "validateStatus": "validate_status"}
        return {"service": {"request": service} | {names[key]: each for key, each in code.items()}}
    asked = {"model": provider.model} if provider.model else {"script": _script(provider.id)}
    return asked | ({"params": dict(provider.config)} if provider.config else {})


def _script(code: str) -> Any:
    script = script_in(code)
    return {key: part for key, part in zip(("file", "function"), script, strict=True) if part} if script else code


def _as_promptfoo(assertion: Assertion) -> dict[str, Any]:
    kind = kind_of(assertion)
    options: dict[str, Any] = {
        key: assertion[key] for key in ("type", "value", "threshold", "config", "rubric_prompt") if key in assertion
    }
    if "transform" in assertion:
        options["transform"] = _script(assertion["transform"])
    if kind in SCRIPT_TYPES and script_in(options["value"]):
        options["script"] = _script(options.pop("value"))
    if "provider" in assertion:
        options |= {"model": assertion["provider"].model} if kind == "similar" else _asked(assertion["provider"])
    if kind == "assert-set":
        if any(kind_of(each) == kind for each in assertion["assert"]):
            raise Refused("an `assert-set` cannot hold another")
        shared = {"config": assertion["config"]} if "config" in assertion else {}
        options["members"] = [
            shared | _as_promptfoo(each) | {"weight": each.get("weight", 1)} for each in assertion["assert"]
        ]
    return options
