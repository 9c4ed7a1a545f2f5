"""YAML 1.2's booleans and nulls."""

import json

from agentlens.core.templates import compile_template
from agentlens.core.values import as_text
from agentlens.evaluators.patterns import Regex
from agentlens.suite.fingerprint import case_fingerprint


def test_words_are_typed_and_remember_their_spelling(folder):
    words = folder.case("input: [True, TRUE, False, FALSE, Null, NULL, ~, 'True', !!str NULL]").input
    assert as_text(words) == '[true, true, false, false, null, null, null, "True", "NULL"]'
    assert " ".join(map(as_text, words[:7])) == "True TRUE False FALSE Null NULL ~"


def test_an_agent_its_mocks_and_its_checks_get_real_booleans(project):
    bot = """
        def lookup(): return "real"
        def run(given, guard): return {"got": repr([given, guard, lookup()]), "ok": True, "text": "True"}
        def typed(expected, metadata, strict): return (expected["ok"], metadata["m"], strict) == (True, None, False)
    """
    suite = """
        agent: bot:run
        params: {guard: False}
        tools: [bot:lookup]
        cases:
          - id: a
            input: {flag: TRUE, none: ~}
            expected: {ok: True}
            metadata: {m: NULL}
            mocks: {lookup: {returns: FALSE}}
            evaluators:
              - {exact_match: {field: ok}}
              - {contains: True, field: text}
              - {json_schema: {properties: {ok: {const: True}}, additionalProperties: True}}
              - {bot:typed: {strict: False}}
    """
    project.write({"bot.py": bot, "suite.yaml": suite})
    project.agentlens("run", "suite.yaml")
    trial = project.trials()["a"]
    assert trial.trace.output["got"] == "[{'flag': True, 'none': None}, False, False]"
    assert [score.passed for score in trial.scores] == [True] * 4
    assert json.dumps(trial.input) == '{"flag": true, "none": null}'


def test_a_template_tests_a_word_by_its_meaning_and_prints_its_spelling(folder):
    source = "{{ 'on' if a else 'off' }} {{ a }} {{ a is false }} {{ b is none }} {{ [a, b] | tojson }}"
    given = folder.case("input: {a: False, b: ~}").input
    assert compile_template(source).render(given) == "off False true true [false, null]"


def test_a_null_word_leaves_a_setting_unset_but_stays_text_where_text_is_needed(folder):
    suite = folder.suite("""
        agent: a:b
        name: ~
        model: ~
        defaults: NULL
        cases:
          - {id: NULL, input: x, group: ~, tags: [True], evaluators: [{not_regex: NULL}, {no_error: ~}, {a:b: ~}]}
          - {id: b, input: x, tags: ~, evaluators: ~}
    """)
    first, second = suite.cases
    assert (suite.name, suite.subject.model, second.tags) == ("suite", None, ())
    assert (first.id, first.group, first.tags) == ("NULL", None, ("True",))
    assert first.checks[0].evaluator == Regex(pattern="NULL")
    assert folder.gates("regressions: {max: 0, tag: ~}\naccept: ~\nmargins: ~").gates[0].rule.tag is None


def test_a_word_and_its_quoted_text_do_not_share_a_check(folder):
    checks = folder.case("input: x, evaluators: [{exact_match: True}, {exact_match: 'True'}]").checks
    assert [check.evaluator.value for check in checks] == [True, "True"]


def test_stored_fingerprints_of_words_stay_valid(folder):
    case = folder.case("input: {a: False}, expected: True, evaluators: [label, {not_contains: NULL}, {regex: ~}]")
    assert case_fingerprint(case) == "927c5fa53ee93c4a"
