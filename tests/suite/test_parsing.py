import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlens.core.values import as_text
from agentlens.suite.parsing.json_text import parse_json
from agentlens.suite.parsing.problems import Unreadable
from agentlens.suite.parsing.yaml_text import parse_yaml

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "text", ["no", "Yes", "off", "tRUE", "None", "007", "12:30", "2024-01-02", "0x1F", "1_000", "+1", ".5", "12e4567"]
)
def test_what_is_not_a_json_literal_stays_text(folder, text):
    case = folder.case(f"input: {text}, expected: {{{text}: 1}}")
    assert (case.input, case.expected) == (text, {text: 1})


def test_json_literals_keep_their_type(folder):
    value = folder.case("input: [2, -3, true, false, null, '2', !!str 2]").input
    assert json.dumps(value) == '[2, -3, true, false, null, "2", "2"]'


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.jsonl"])
@pytest.mark.parametrize("number", ["1.50", "1e3", "-0", "12345678901234567890123"])
def test_numbers_remember_their_spelling(folder, name, number):
    (case,) = folder.cases_in(name, f'{{"id": {number}, "input": 1, "expected": {number}}}')
    assert (case.id, as_text(case.expected), case.expected) == (number, number, json.loads(number))


def test_case_data_has_no_hidden_syntax(folder):
    suite = folder.suite("""
        ---
        agent: a:b
        cases:
          - id: prompt
            input: |
              {{name}} $HOME
              ---
              file://a.txt
          - {id: list, input: [a, b]}
        ---
    """)
    assert [case.input for case in suite.cases] == ["{{name}} $HOME\n---\nfile://a.txt\n", ["a", "b"]]


def test_anchors_and_merge_keys(folder):
    suite = folder.suite("""
        agent: a:b
        x-first: &first {input: one, tags: [a]}
        x-second: &second {input: two, group: g}
        cases:
          - {id: a, <<: [*first, *second]}
          - {id: b, input: {"<<": own}, <<: *first}
    """)
    assert [(case.input, case.tags, case.group) for case in suite.cases] == [
        ("one", ("a",), "g"),
        ({"<<": "own"}, ("a",), None),
    ]


LAUGHS = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
ALIAS_CHAIN = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(2000))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "id: a\ninput: Note: this", "a.yaml:2: invalid YAML"),
        ("a.yaml", "id: a\ninput:\n\tb: 1", "indent with spaces"),
        ("a.yaml", "id: a\ninput: x\n---\nid: b", "a.yaml:3: a second YAML document"),
        ("a.yaml", "id: a\ninput: {{name}}", "a.yaml:2: a key must be plain text"),
        ("a.yaml", "id: a\ninput: !!python/name:len ''", "a.yaml:2: the YAML tag `!!python/name:len`"),
        ("a.yaml", "id: a\ninput: &loop [*loop]", "a.yaml:2: no anchor `&loop`"),
        ("a.yaml", "id: a\ninput: {<<: x}", "a.yaml:2: `<<` merges mappings only"),
        ("a.yaml", "id: é\ninput: \x1b[0m", "a.yaml:2: YAML forbids the character U+001B"),
        ("a.yaml", b"id: a\ninput: caf\xe9", "a.yaml:2: the file is not UTF-8"),
        ("a.yaml", "name: x\ncases: [{id: a, input: x}]", "a.yaml:1: a case file holds only `cases`"),
        pytest.param("a.yaml", "[" * 200_000, "nested more than 100 levels", id="deep-flow"),
        pytest.param("a.yaml", "- " * 200_000, "nested more than 100 levels", id="deep-block"),
        pytest.param("a.yaml", ALIAS_CHAIN, "nested more than 100 levels", id="deep-aliases"),
        pytest.param("a.yaml", LAUGHS, "aliases expand to more than 256 MiB", id="wide-aliases"),
        pytest.param("a.json", "[" * 200_000, "nested more than 100 levels", id="very-deep-json"),
        pytest.param("a.json", "[" * 101 + "]" * 101, "nested more than 100 levels", id="deep-json"),
        ("a.json", '{"id": "a",\n"input": {"b": 1,\n"\\u0062": 2}}', "a.json:3: duplicate key `b`"),
        ("a.jsonl", '[\n{"id": "a", "input": 1}\n]', "a.jsonl:1: the file does not hold one JSON object per line"),
        ("a.csv", "```csv\nid,input\na,b\n```", "a.csv:1: the content is inside a Markdown code fence"),
        ("a.json", '{"id": "a",\n"input": NaN}', "a.json:2: `NaN` is not JSON"),
        ("a.json", '{"id": "a", "input": "\\ud83d"}', "half of a surrogate pair"),
        ("a.json", '{"id": "a", "input": 1}\n{"id": "b"}', "a .jsonl file one per line"),
        ("a.json", '[{"id": "a", "input": 1, "tags": [\n"x",\n{}]}]', "a.json:3: an entry of `tags` is a mapping"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(folder, name, content, message):
    assert message in folder.refusal(folder.cases_in, name, content)


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.jsonl"])
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(folder, name):
    (case,) = folder.cases_in(name, '\ufeff\r\n{"id": "a", "input": "é"}\r\n'.encode())
    assert (case.input, case.line) == ("é", 2)


@given(json_values, st.sampled_from([None, 2]))
def test_json_reads_back(value, indent):
    parsed = parse_json(json.dumps(value, indent=indent), 100)
    assert (parsed.value, parsed.flaws) == (value, [])


@given(json_values.filter(lambda value: "\\ud" not in json.dumps(value)))
def test_json_means_the_same_as_yaml_and_has_the_same_lines(value):
    text = json.dumps(value, indent=1)
    assert parse_yaml(text, 100) == parse_json(text, 100)


@given(st.text(' \n\t-:,[]{}&*!?|>"\\#<a1', max_size=30), st.sampled_from([parse_yaml, parse_json]))
def test_any_text_parses_or_is_refused(text, parse):
    try:
        parse(text, 2)
    except Unreadable as error:
        assert 1 <= error.line <= text.count("\n") + 2
