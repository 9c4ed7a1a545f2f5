import datetime
from pathlib import Path
from typing import ClassVar

import pytest

from agentlens.evaluators import registry
from agentlens.evaluators.base import Check, Evaluator
from agentlens.evaluators.budgets import MaxSteps, NoError
from agentlens.evaluators.custom import UserFunction
from agentlens.evaluators.patterns import Regex
from agentlens.evaluators.structure import JsonSchema
from agentlens.evaluators.text import Contains, ExactMatch
from agentlens.suite.fingerprint import case_fingerprint
from agentlens.suite.load import load_suite

READER = "{label: , weight: 0}"


def checks(folder, evaluators):
    return folder.case(f"input: x, expected: y, evaluators: [{evaluators}, {READER}]").checks[:-1]


@pytest.mark.parametrize(
    ("entry", "check"),
    [
        ("exact_match", Check("exact_match", ExactMatch())),
        ("{exact_match: }", Check("exact_match", ExactMatch())),
        ("{max_steps: 8}", Check("max_steps", MaxSteps(limit=8))),
        ("{regex: 1.50}", Check("regex", Regex(pattern="1.50"))),
        ("{not_contains: sorry}", Check("not_contains", Contains(value="sorry"), negate=True)),
        (
            "{contains: {value: a, ignore_case: yes, field: b.c, weight: 2, min_score: .5, name: n}}",
            Check("n", Contains(value="a", ignore_case=True), field="b.c", weight=2, min_score=0.5),
        ),
        ("{weight: 0.5, contains: a}", Check("contains", Contains(value="a"), weight=0.5)),
        ("{exact_match: {status: ok}}", Check("exact_match", ExactMatch(value={"status": "ok"}))),
        ("{exact_match: {field: status}}", Check("exact_match", ExactMatch(), field="status")),
        ("{json_schema: {type: object}}", Check("json_schema", JsonSchema(schema={"type": "object"}))),
        ("my.checks:polite", Check("polite", UserFunction(function="my.checks:polite"))),
        (
            "{not_my:rude: {level: 2, weight: 3}}",
            Check("not_rude", UserFunction(function="my:rude", options={"level": 2}), negate=True, weight=3),
        ),
    ],
)
def test_evaluator_syntax(folder, entry, check):
    assert checks(folder, entry) == (check,)


def test_a_case_without_evaluators_is_still_checked(folder):
    assert folder.case("input: x, expected: null").checks == (Check("exact_match", ExactMatch()),)
    assert folder.case("input: x, evaluators: []").checks == (Check("no_error", NoError()),)


def test_the_same_name_replaces_a_default_and_alike_checks_are_shared(folder):
    plain, own, again = folder.suite("""
        agent: a:b
        defaults: {evaluators: [{max_steps: 8}, no_error]}
        cases:
          - {id: plain, input: x}
          - {id: own, input: x, evaluators: [{contains: a}, {max_steps: 3}]}
          - {id: again, input: x, evaluators: {contains: a}}
    """).cases
    assert [check.name for check in plain.checks] == ["max_steps", "no_error"]
    assert [check.evaluator for check in own.checks] == [MaxSteps(limit=3), NoError(), Contains(value="a")]
    assert own.checks[2] is again.checks[2]


def test_repeats_are_numbered_around_chosen_names(folder):
    found = checks(folder, "{regex: 1.5}, {regex: 1.50}, {regex: c, name: regex_2}")
    assert [(check.name, check.evaluator.pattern) for check in found] == [
        ("regex", "1.5"),
        ("regex_3", "1.50"),
        ("regex_2", "c"),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("exact_mach", "Did you mean `exact_match`?"),
        ("not_contians", "Did you mean `not_contains`"),
        ("3", "write an evaluator's name"),
        ("{weight: 2}", "names no evaluator"),
        ("{contains: a, regex: b}", "give each evaluator its own list entry"),
        ("{contains: a, ignore_case: true}", "`ignore_case` is an option of `contains`"),
        ("{contains: a, wieght: 2}", "Did you mean `weight`?"),
        ("{contains: {value: a, weight: 1}, weight: 2}", "`weight` is given twice"),
        ("{contains: a, min_score: 80}", "must be at most 1"),
        ("{contains: a, weight: 0}", "every evaluator of this case has `weight: 0`"),
        ("{contains: a, name: n}, {regex: b, name: n}", "two evaluators are named `n`"),
        ("{exact_match: {name: Bob, age: 3}}", "put it under `value`"),
        ("max_steps", "`max_steps` has no `limit`"),
        ("{max_steps: many}", "write a number"),
        ("{no_error: 3}", "takes no bare value"),
        ("{regex: (}", "not a regular expression"),
        ("{tool_sequence: {tools: [a], mode: orderd}}", "Did you mean `ordered`"),
        ("{tool_sequence: [{nam: a}]}", "Did you mean `name`?"),
        ("{json_schema: {file: gone.json}}", "there is no file `gone.json`"),
        ("'contains: a'", "is not an evaluator"),
        ("{my:check: 3}", "write a mapping of its arguments"),
    ],
)
def test_a_bad_evaluator_gets_one_message(folder, entry, message):
    (line,) = folder.refusal(checks, folder, entry).splitlines()
    assert line.startswith("suite.yaml:3: ")
    assert message in line


def test_a_default_that_cannot_score_a_case_is_reported_at_the_case(folder):
    text = "agent: a:b\ndefaults: {evaluators: [label]}\ncases:\n- {id: a, input: x, expected: y}\n- {id: b, input: x}"
    assert folder.refusal(folder.suite, text).startswith("suite.yaml:5: `label`: there is nothing to compare with")


class Glossary(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "file"

    file: Path
    since: datetime.date | None = None


def test_a_plugins_options(folder, monkeypatch):
    monkeypatch.setitem(registry.BUILT_IN, "glossary", Glossary)

    def load(side, terms, since="2024-01-02"):
        folder.write(f"{side}/terms.txt", terms)
        case = f"{{id: a, input: x, evaluators: [{{glossary: {{file: terms.txt, since: {since}}}}}]}}"
        return load_suite(folder.write(f"{side}/suite.yaml", f"agent: a:b\ncases: [{case}]"))

    base, same, edited = load("base", "refund"), load("same", "refund"), load("edited", "return")
    terms = Path("base/terms.txt").resolve()
    assert base.cases[0].checks[0].evaluator == Glossary(file=terms, since=datetime.date(2024, 1, 2))
    assert base.files == (base.path, terms)
    assert case_fingerprint(base.cases[0]) == case_fingerprint(same.cases[0]) != case_fingerprint(edited.cases[0])
    assert "bad/suite.yaml:2: `since`: " in folder.refusal(load, "bad", "refund", "soon")
