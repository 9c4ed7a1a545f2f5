import contextlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from agentlens.core.errors import UsageError
from agentlens.evaluators import registry
from agentlens.suite.fingerprint import case_fingerprint
from agentlens.suite.parsing.convert import fields_of
from agentlens.suite.parsing.yaml_text import parse_yaml
from agentlens.suite.schema import gates_schema, suite_schema

DOCS = Path(__file__).resolve().parents[2] / "docs"
SCHEMAS = {"suite": suite_schema(), "gates": gates_schema()}


def with_evaluator(entry):
    return f"agent: a:b\ncases: [{{id: 1, input: x, expected: y, evaluators: [{entry}, label]}}]"


def is_valid(kind, text):
    return Draft7Validator(SCHEMAS[kind]).is_valid(parse_yaml(text, 0).value)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_published_schema_is_current(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    published = json.loads((DOCS / "schemas" / f"{kind}.json").read_text())
    assert published == SCHEMAS[kind], f"run `agentlens schema {kind} > docs/schemas/{kind}.json`"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(("suite", text) for text in re.findall(r"```yaml\n(name: .*?)```", (DOCS / "suites.md").read_text(), re.S)),
        ("suite", "agent: a:b\nx-shared: 1\ncarry: data\ncases: {id: a, input: null, tags: t}"),
        ("suite", with_evaluator("not_contains, my:check, {my:check: {n: 1, weight: 2}}, {regex: 12, weight: 2}")),
        ("suite", with_evaluator("{json_schema: {type: object}}, {exact_match: {a: 1}}, {exact_match: {trim: true}}")),
        ("suite", with_evaluator("{tool_sequence: [a, {name: b, arguments: {c: 1}}]}")),
        ("gates", "regressions: {max: 0}\nscore.a: [{min: 0.5, tag: t}]\ncase_passes: {min: 2, of: 3}"),
        ("gates", "margins: {steps: {pct: 5}}\naccept: [{metric: f1.a}, {baseline: broken}]"),
    ],
)
def test_schema_and_loader_accept_good_files(folder, kind, text):
    getattr(folder, kind)(text)
    assert is_valid(kind, text)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("suite", "agent: a:b"),
        ("suite", "agent: a:b\ncases: []"),
        ("suite", "agent: ab\ncases: [{id: a, input: x}]"),
        ("suite", "agent: a:b\nrepetitions: 0\ncases: [{id: a, input: x}]"),
        ("suite", "agent: a:b\ncases: [{id: a, input: x, expcted: y}]"),
        ("suite", with_evaluator("exact_mach")),
        ("suite", with_evaluator("max_steps")),
        ("suite", with_evaluator("{max_steps: many}")),
        ("suite", with_evaluator("{regex: {patern: a}}")),
        ("suite", with_evaluator("{exact_match: {trim: true, ignore_cas: true}}")),
        ("suite", with_evaluator("{contains: a, min_score: 2}")),
        ("suite", with_evaluator("{tool_sequence: {tools: [a], mode: sorted}}")),
        ("gates", "{}"),
        ("gates", "pass_rate: {min: 90}"),
        ("gates", "pass_rate: {tag: a}"),
        ("gates", "regressions: {min: 1}"),
        ("gates", "accept: [{case: a, baseline: broken}]"),
    ],
)
def test_schema_and_loader_refuse_bad_files(folder, kind, text):
    folder.refusal(getattr(folder, kind), text)
    assert not is_valid(kind, text)


OPTIONS = sorted({"weight", "name", "field"}.union(*map(fields_of, registry.BUILT_IN.values())))
values = st.recursive(
    st.sampled_from([None, True, 0, -1, 0.5, 10**400, "", "a", "a, b", "*", "\0", "a:b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(OPTIONS), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([*registry.BUILT_IN, "cases", "defaults", "tools", "timeout_s", "params"]), values)
def test_any_value_loads_or_is_refused(folder, key, value):
    case = {"id": "a", "input": "x", "expected": value}
    suite = {"agent": "a:b", "cases": [case]}
    if key in registry.BUILT_IN:
        case["evaluators"] = [{key: value}]
    else:
        suite[key] = value
    with contextlib.suppress(UsageError):
        assert all(map(case_fingerprint, folder.suite(json.dumps(suite)).cases))
