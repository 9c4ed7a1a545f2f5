"""No setting and no expectation is silently unused."""

import pytest

from agentlens.evaluators import registry
from agentlens.evaluators.base import Evaluator
from agentlens.suite.load import load_suite

PYTHON, COMMAND, PROMPT = "agent: a:b", "agent: {command: [cat]}", "agent: {prompt: blind.md}"
OUTPUTS = "agent: {outputs: {command: [make], path: out.json}}"


@pytest.fixture
def load(folder):
    folder.write("blind.md", "Is {output} right?")
    folder.write("judge.md", "Is {{ output }} right?")
    folder.write("compare.md", "Is {{ output }} like {{ expected }}?")
    folder.write("broken.md", "{{ output }}\n{{ a b }}")
    return lambda case, top=PYTHON: folder.suite(f"{top}\ncases:\n- {{id: a, input: x, {case}}}")


def test_an_expected_in_the_starter_suite_is_checked(project):
    assert project.agentlens("init").code == 0
    project.replace("suites/starter.yaml", "cases:\n", "cases:\n  - {id: new, input: Hi, expected: Goodbye}\n")
    project.agentlens("run", "suites/starter.yaml")
    assert [score.name for score in project.trials()["new"].failed_checks] == ["exact_match"]


@pytest.mark.parametrize(
    ("defaults", "names"),
    [
        ("no_error", ["no_error", "exact_match"]),
        ("{exact_match: z}", ["exact_match", "expected"]),
        ("contains", ["contains"]),
        ("{judge: It helps.}", ["judge"]),
    ],
)
def test_a_case_without_evaluators_gets_exact_match_unless_a_default_reads_its_expected(load, defaults, names):
    (case,) = load("expected: y", f"{PYTHON}\ndefaults: {{evaluators: [{defaults}]}}").cases
    assert [check.name for check in case.checks] == names


@pytest.mark.parametrize(
    "evaluator",
    [
        "no_error",
        "{contains: z}",
        "{contains: {any: [z]}}",
        "{regex: z}",
        "{rouge: z}",
        "{number: 7}",
        "{required_fields: z}",
        "{json_schema: {type: string}}",
        "{tool_sequence: [z]}",
        "{tool_sequence: {forbidden: z}}",
        "{judge: {prompt: judge.md}}",
    ],
)
def test_an_expected_that_the_listed_evaluators_do_not_read_is_refused(folder, load, evaluator):
    refusal = folder.refusal(load, f"expected: y, evaluators: [{evaluator}]")
    assert refusal.startswith("suite.yaml:3: no evaluator reads this case's `expected`")


@pytest.mark.parametrize(
    "case",
    [
        "expected: y, evaluators: [{contains: y}]",
        "expected: {a: 1}, evaluators: [{number: {field: a}}]",
        "expected: {a: y}, evaluators: [{label: y, field: a}]",
        "expected: [z], evaluators: [{tool_sequence: {forbidden: y}}]",
        "expected: y, evaluators: [{judge: {prompt: compare.md}}]",
        "expected: y, evaluators: [{pairwise: Better.}]",
        "expected: null, evaluators: [no_error]",
    ],
)
def test_an_expected_that_is_read_or_null_adds_no_check(load, case):
    assert len(load(case).cases[0].checks) == 1


def test_an_expected_that_came_through_like_need_not_be_read(folder):
    cases = "- {id: a, input: x, expected: y}\n- {id: b, input: x, like: a, evaluators: no_error}"
    assert [check.name for check in folder.suite(f"{PYTHON}\ncases:\n{cases}").cases[1].checks] == ["no_error"]


def test_a_plugin_may_say_that_it_does_not_read_expected(folder, load, monkeypatch):
    class Quiet(Evaluator, frozen=True):
        pass

    class Brief(Evaluator, frozen=True):
        def reads_expected(self):
            return False

    monkeypatch.setitem(registry.BUILT_IN, "quiet", Quiet)
    monkeypatch.setitem(registry.BUILT_IN, "brief", Brief)
    assert len(load("expected: y, evaluators: quiet").cases[0].checks) == 1
    assert "no evaluator reads" in folder.refusal(load, "expected: y, evaluators: brief")


def test_what_a_function_does_not_take_is_refused_before_the_agent_runs(project):
    checks = """
        def brief(output, max_words=1000): return len(output.split()) <= max_words
        def same(output, expected): return output == expected
        def anything(**given): return True
        def run(text): return text
    """
    suite = """
        agent: mine:run
        cases:
          - {id: a, input: x, evaluators: [{mine:brief: {max_wrods: 5}}]}
          - {id: b, input: x, expected: y, evaluators: [mine:brief]}
          - {id: c, input: x, expected: y, evaluators: [{mine:brief: {max_words: 5}}, mine:same]}
          - {id: d, input: x, expected: y, evaluators: [{mine:anything: {level: 2}}]}
          - {id: e, input: x, like: c, evaluators: [mine:brief]}
    """
    project.write({"mine.py": checks, "suite.yaml": suite})
    result = project.agentlens("run", "suite.yaml")
    option, expected = result.stderr.splitlines()
    assert result.code == 2 and "suite.yaml:3: `mine:brief` has no parameter `max_wrods`" in option
    assert expected.startswith("suite.yaml:4: no evaluator reads")


@pytest.mark.parametrize(
    ("row", "meant"),
    [
        ('"input": "x", "answer": "y"', "expected"),
        ('"input": "x", "gold": "y"', "expected"),
        ('"prompt": "x"', "input"),
        ('"input": "x", "assert": []', "evaluators"),
    ],
)
def test_another_tools_key_is_told_by_its_meaning(folder, row, meant):
    (line,) = folder.refusal(folder.cases_in, "a.jsonl", f'{{"id": 1, {row}}}').splitlines()
    assert line.endswith(f"Did you mean `{meant}`?")


def test_a_column_of_targets_is_not_taken_for_tags(folder):
    assert "name it `expected`" in folder.refusal(folder.cases_in, "a.csv", "id,input,targets\n1,x,y")


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        ("{judge: {prompt: blind.md}}", "shows the judge nothing that the agent did"),
        ("{judge: {prompt: broken.md}}", "broken.md:2: expected token"),
        ("{judge: {prompt: judge.md, tools: true}}", "`tools` does nothing"),
        ("{judge: {criteria: a, params: {model: b}}}", "cannot set `model`"),
        ("{rubric: {criteria: a, threshold: 0.9}, min_score: 0.1}", "in place of `threshold`"),
        ("{bleu: {value: a, threshold: 0.75}, min_score: 0.1}", "in place of `threshold`"),
        ("{edit_distance: {value: a, max_distance: 0}, min_score: 0.1}", "in place of `max_distance`"),
        ("{pairwise: a, turn: 1}", "compares whole runs"),
        ("{not_number: 7}", "any text with two numbers would pass"),
        ("{json_schema: {status: string}}", "anything fits"),
        ("{json_schema: {type: object, requried: [a]}}", "Did you mean `required`?"),
        ("{json_schema: {properties: {a: {items: {maxlength: 3}}}}}", "Did you mean `maxLength`?"),
        ("{files_changed: {forbidden: '*'}}", "needs a workspace"),
        ("{verify: [make]}", "needs a workspace"),
        ("{contains: a, in_file: a.txt}", "needs a workspace"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(folder, load, evaluator, message):
    (line,) = folder.refusal(load, f"evaluators: [{evaluator}]").splitlines()
    assert line.startswith("suite.yaml:3: ") and message in line


@pytest.mark.parametrize(
    "schema",
    [
        "{schema: {}}",
        "{title: Anything}",
        "{type: object, nullable: true, example: {requried: 1}, x-order: 1, properties: {requried: {const: {typ: 1}}}}",
        "{if: {type: array}, then: {contains: true, minContains: 2}, else: false}",
        "{$schema: 'http://json-schema.org/draft-04/schema#', minimum: 1, exclusiveMinimum: true}",
        "{$schema: 'http://json-schema.org/draft-07/schema#', items: [{type: string}], dependencies: {a: [b]}}",
    ],
)
def test_a_schemas_notes_and_field_names_are_no_typos(load, schema):
    assert load(f"evaluators: [{{json_schema: {schema}}}]").cases[0].checks[0].name == "json_schema"


@pytest.mark.parametrize(
    ("top", "case", "message"),
    [
        (PYTHON, "files: {a.txt: b}", "`files` need a workspace"),
        (PYTHON, "mocks: {t: {returns: 1, raises: no}}", "give `returns` or `raises`"),
        (PYTHON, "faults: [{tool: t, kind: empty, text: a}]", "go together"),
        (PYTHON, "faults: [{tool: t, kind: text}]", "go together"),
        (PYTHON, "faults: [{kind: throttled, at_gateway: true}]", "for the fault of a tool"),
        (PYTHON, "faults: [{tool: t, kind: empty}, {tool: t, kind: raises}]", "`t` has two faults"),
        (PYTHON, "turns: [y], user: {goal: g, max_turns: 2}", "would never speak"),
        (f"{PYTHON}\ngateway: false", "faults: [{tool: t, kind: empty, at_gateway: true}]", "through the gateway"),
        (COMMAND, "files: {a.txt: b}, faults: [{file: b.txt, kind: missing}]", "not among the case's `files`"),
        (f"{COMMAND}\nallow_side_effects: t", "", "only with a Python agent"),
        (OUTPUTS, "turns: [y]", "hold no conversation"),
        (PROMPT, "faults: [{kind: throttled}]", "through the gateway"),
        (f"{PROMPT}\nparams: {{model: other}}", "", "cannot set `model`"),
        (f"{PROMPT}\nmetrics: {{tries: {{better: lower}}}}", "", "returns no `metrics`"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(folder, load, top, case, message):
    (line,) = folder.refusal(load, case, top).splitlines()
    assert message in line


def test_the_cases_of_an_extending_suite_must_fit_its_agent_too(folder, load):
    load("", COMMAND)
    more = folder.write("more.yaml", "extends: suite.yaml\ncases: [{id: b, input: x, mocks: {t: {returns: 1}}}]")
    assert "`mocks` need a Python agent" in folder.refusal(load_suite, more)


def test_two_generated_outputs_for_one_case_are_refused(project):
    script = """printf '{"id": "a", "output": "%s"}\\n' wrong right > out.jsonl"""
    suite = "agent: {outputs: {command: [sh, make.sh], path: out.jsonl}}\ncases: [{id: a, input: x, expected: right}]"
    project.commit({"make.sh": script, "suite.yaml": suite})
    result = project.agentlens("run", "suite.yaml")
    assert result.code == 2 and "has 2 outputs for `a`" in result.stderr
