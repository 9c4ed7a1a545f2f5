import gc
import re
from pathlib import Path

import pytest
from msgspec import UNSET

from agentlens.suite.load import load_subject, load_suite, suite_name
from agentlens.suite.model import Subject, Suite

ONE_CASE = "cases: [{id: a, input: x}]\n"


def test_every_key_reaches_the_suite(folder):
    suite = folder.suite("""
        name: support
        description: Refunds
        agent: support.agent:run
        model: openai:gpt-5-mini
        params: {temperature: 0.2}
        tools: [shop.api:refund]
        setup: hooks:up
        teardown: hooks:down
        repetitions: 3
        concurrency: 2
        processes: 1
        timeout_s: 1.5
        carry: data/index
        cases:
          - id: 12
            input: {order: 1234}
            expected: Refund issued
            tags: [billing, 2024]
            group: refunds
            expected_failure: True
            metadata: {owner: ann}
            description: The plain one
    """)
    assert suite.subject == Subject(
        agent="support.agent:run",
        model="openai:gpt-5-mini",
        params={"temperature": 0.2},
        tools=("shop.api:refund",),
        setup="hooks:up",
        teardown="hooks:down",
    )
    assert (suite.name, suite.description, suite.carry) == ("support", "Refunds", ("data/index",))
    assert (suite.repetitions, suite.concurrency, suite.processes, suite.timeout_s) == (3, 2, 1, 1.5)
    (case,) = suite.cases
    assert (case.id, case.input, case.expected) == ("12", {"order": 1234}, "Refund issued")
    assert (case.tags, case.group, case.expected_failure) == (("billing", "2024"), "refunds", True)
    assert (case.metadata, case.description) == ({"owner": "ann"}, "The plain one")
    assert (case.file, case.line) == (Path("suite.yaml").resolve(), 15)


def test_defaults(folder):
    suite = folder.suite("agent: a:b\n" + ONE_CASE)
    assert suite == Suite(
        name="suite",
        path=suite.path,
        home=suite.path.parent,
        properties=suite.properties,
        subject=Subject(agent="a:b"),
        cases=suite.cases,
        files=(suite.path,),
    )
    assert suite.cases[0].expected is UNSET and [check.name for check in suite.properties] == ["no_error"]
    assert gc.isenabled()


def test_cases_come_from_files_and_globs_beside_the_suite_in_order(folder):
    folder.write("evals/more/b.yaml", "cases:\n  - {id: b, input: x}")
    folder.write("evals/more/a.yaml", "id: a\ninput: x")
    folder.write("evals/c.json", '[\n  {"id": "c", "input": "x"},\n\n  {"id": "d",\n "input": [1]}\n]')
    folder.write("evals/e.jsonl", '{"id": "e", "input": "x"}\n\n{"id": "f", "input": "x\u2028y"}\n')
    folder.write("evals/g[1].TSV", "id\tinput\ng\tx\n")
    text = "agent: a:b\ncases:\n- '**/*.yaml'\n- {id: inline, input: x}\n- c.json\n- '*.json*'\n- g[1].TSV"
    suite = load_suite(folder.write("evals/suite.yaml", text))
    assert [(case.id, case.file.name, case.line) for case in suite.cases] == [
        ("a", "a.yaml", 1),
        ("b", "b.yaml", 2),
        ("inline", "suite.yaml", 4),
        ("c", "c.json", 2),
        ("d", "c.json", 4),
        ("e", "e.jsonl", 1),
        ("f", "e.jsonl", 3),
        ("g", "g[1].TSV", 2),
    ]
    assert sorted(suite.files) == sorted({case.file for case in suite.cases})


def test_every_problem_is_reported_at_once_at_its_line(folder):
    folder.write("more.jsonl", '{"id": "a", "input": 1}\n{"id": \n{"id": "c", "input": 1, "tag": "x"}')
    text = """
        agent: a:b
        repetitons: 2
        timeout_s: 0
        cases:
          - id: a
            input: x
            expcted: y
            evaluators:
              - exact_match
              - regex:
                  patern: x
          - id: b
            id: c
          - more.jsonl
    """
    assert [line.split(";")[0] for line in folder.refusal(folder.suite, text).splitlines()] == [
        "suite.yaml:2: unknown key `repetitons`. Did you mean `repetitions`?",
        "suite.yaml:3: `timeout_s` is 0",
        "suite.yaml:7: unknown key `expcted`. Did you mean `expected`?",
        "suite.yaml:11: unknown key `patern`. Did you mean `pattern`?",
        "suite.yaml:12: an entry of `cases` has no `input`",
        "suite.yaml:13: duplicate key `id`",
        "more.jsonl:1: duplicate id `a`, first used at suite.yaml:5",
        "more.jsonl:2: invalid JSON at column 8: Expecting value",
        "more.jsonl:3: unknown key `tag`. Did you mean `tags`?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file is empty"),
        ("- a", "1: the file is not a mapping"),
        ("agent: a:b", "has no `cases`"),
        (ONE_CASE, "has no `agent`"),
        ("agent: a:b\ncases:", "2: the suite has no cases"),
        ("agent: a:b\ncases: []", "2: the suite has no cases"),
        ("agent: a:b\ncases: '*.csv'", "2: `*.csv` matches no file"),
        ("agent: a:b\ncases: suite.yml", "2: there is no file `suite.yml`. Did you mean `suite.yaml`?"),
        ("agent: a:b\ncases: " + "long " * 100, "2: there is no file"),
        ("agent: a:b\ncases: " + "long " * 100 + "?", "matches no file"),
        ("agent: a.b\n" + ONE_CASE, "1: `agent` cannot be `a.b`. Write module:callable"),
        ("agent: a:b\nconcurrency: 1.5\n" + ONE_CASE, "2: `concurrency` is `1.5`; write a whole number"),
        ("agent: a:b\nconcurrency: true\n" + ONE_CASE, "write a whole number"),
        ("agent: a:b\ndefaults: [no_error]\n" + ONE_CASE, "2: `defaults` is a list"),
        ("agent: a:b\ncases: [{id: '', input: x}]", "`id` is empty"),
        ("agent: a:b\ncases: [{id: 1, input: x}, {id: '1', input: x}]", "duplicate id `1`"),
        ("agent: a:b\ncases:\n- id: a\n  input: x\n  tags: a, b", "5: `tags` is `a, b`; write a list"),
    ],
)
def test_a_bad_suite_gets_one_message(folder, text, message):
    (line,) = folder.refusal(folder.suite, text).splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.jsonl", "a.csv"])
def test_an_empty_case_file_is_refused(folder, name):
    assert re.match(rf"{name}:1: the file (has no cases|is empty)", folder.refusal(folder.cases_in, name, "\n"))


def test_files_that_cannot_be_read(folder):
    assert "`a.xlsx` is not a case file" in folder.refusal(folder.cases_in, "a.xlsx", b"PK")
    assert "suit.yaml: no such file. Did you mean `suite.yaml`" in folder.refusal(load_suite, Path("suit.yaml"))
    assert "cannot be read" in folder.refusal(load_suite, Path())


def test_a_repeated_mistake_does_not_hide_another(folder):
    rows = [f'{{"id": {n}, "input": 1, "expcted": 1}}' for n in range(500)] + ['{"id": 0, "input": 1}']
    lines = folder.refusal(folder.cases_in, "a.jsonl", "\n".join(rows)).splitlines()
    assert len(lines) == 7
    assert lines[-2].startswith("a.jsonl:501: duplicate id")
    assert lines[-1] == "… and 495 more."


def test_the_subject_loads_whatever_is_wrong_with_the_cases(folder):
    cases = "cases:\n- {id: a, id: b, evaluators: [gone], input: *gone}\n- gone.csv\nretired_key: 1\n"
    assert load_subject(folder.write("s.yaml", f"agent: a:b\n{cases}model: m"))[0] == Subject(agent="a:b", model="m")
    folder.write("s.yaml", f"agent: a:b\n{cases}model: m\nmodel: n")
    assert folder.refusal(load_subject, Path("s.yaml")).startswith("s.yaml:7: duplicate key `model`")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("agent: a:b\ncases: gone.csv", "file"),
        ("name: 2024\nagent: a:b\ncases: []", "2024"),
        ("name: CI\non: push", None),
        ("[", None),
        (b"\xff", None),
    ],
)
def test_suite_name(folder, content, name):
    assert suite_name(folder.write("file.yaml", content)) == name
