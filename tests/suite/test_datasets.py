"""Datasets as other tools keep them. The shapes are those of each tool's own types and writers."""

import asyncio
import csv
import io
import json
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentlens.core.errors import UsageError
from agentlens.core.records import ToolCall, Trace, Turn
from agentlens.evaluators.base import Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.suite.fingerprint import case_fingerprint
from agentlens.suite.load import load_suite

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Which city?"}]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(*rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def passes(case, output=None, *calls, **trace):
    trace = Trace(output=output, tool_calls=calls, tools_recorded=True, latency_ms=100, **trace)
    sample = Sample(case.input, output, trace, None, case.expected, case.metadata)
    return asyncio.run(score_trial(case.checks, sample, case.id, 0)).passed


def load(folder, name, content, options="", more=""):
    folder.write(name, content.encode())
    return folder.suite(f"agent: a:b\n{more}\ncases: {{file: {name}, {options}}}").cases


def refusal(folder, *arguments):
    return folder.refusal(load, folder, *arguments)


# Ids


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from("ab")] * 3), min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_ids_are_unique_and_stay_with_their_rows_in_any_order(tmp_path_factory, rows, random):
    path = tmp_path_factory.mktemp("ids") / "suite.json"

    def ids():
        cases = [{"input": asked, "expected": answer, "metadata": {"note": note}} for asked, answer, note in rows]
        path.write_text(json.dumps({"agent": "a:b", "cases": cases}))
        return {case.id: case_fingerprint(case) for case in load_suite(path).cases}

    before = ids()
    random.shuffle(rows)
    assert ids() == before and len(before) == len(rows)


def test_an_id_outlasts_an_edited_answer_and_a_change_of_format(folder):
    (first,) = load(folder, "a.csv", "input,expected\nWhere is order 12 now?,Paris")
    (edited,) = load(folder, "a.jsonl", lines({"expected": "Rome", "input": "Where is order 12 now?"}))
    assert first.id == edited.id and first.id.startswith("where-is-order-now-")
    assert case_fingerprint(first) != case_fingerprint(edited)


def test_repeated_inputs_count_as_one_and_a_key_stays_out_of_an_id(folder):
    one, two, other = load(
        folder, "a.csv", "input\nuse sk-abcdefghijklmnopqrstuvwx\nuse sk-abcdefghijklmnopqrstuvwx\nb"
    )
    assert one.group == two.group == one.id and other.group is None and "abc" not in one.id
    clash = lines({"input": "b"}, {"id": other.id, "input": "c"})
    assert "a.jsonl:2: the case at a.jsonl:1 has no id" in refusal(folder, "a.jsonl", clash)


# Several right answers


@pytest.mark.parametrize("key", ["ideal", "target", "expected_any"])
def test_any_of_several_answers_is_right_for_any_evaluator(folder, key):
    content = lines({"input": CHAT, key: ["7", "11"]})
    (exact,) = load(folder, "a.jsonl", content)
    assert exact.input == CHAT and [passes(exact, it) for it in ("7", "11", "8", ["7", "11"])] == [1, 1, 0, 0]
    for evaluator, right, wrong in (
        ("contains", "It is 11.", "8"),
        ("number", "11.0 kg", "111"),
        ("not_contains", "8", "11"),
    ):
        (case,) = load(folder, "a.jsonl", content, "", f"defaults: {{evaluators: [{evaluator}]}}")
        assert passes(case, right) and passes(case, wrong) is False


def test_like_takes_several_answers_along_or_replaces_them(folder):
    content = lines(
        {"id": "a", "input": "x", "expected_any": ["b", "c"]},
        {"input": "y", "like": "a", "evaluators": "starts_with"},
        {"input": "z", "like": "a", "expected": "de"},
    )
    _, taken, replaced = load(folder, "a.jsonl", content)
    assert passes(taken, "cat") and passes(replaced, "de") and not passes(replaced, "d")


# The formats


def test_inspects_choices_are_asked_and_only_the_right_letter_passes(folder):
    row = {"id": 1, "input": "Capital?", "choices": ["Rome", "Paris", "Oslo"], "target": "B", "metadata": {"k": 1}}
    one, several = load(folder, "a.jsonl", lines(row, {**row, "id": 2, "target": ["C", "A"]}))
    assert "A) Rome\nB) Paris\nC) Oslo" in one.input and (one.id, one.metadata) == ("1", {"k": 1})
    assert all(passes(one, it) for it in ("B", "Not A.\n\n**ANSWER: B**", "Answer: B) Paris."))
    assert not any(passes(one, it) for it in ("A", "ANSWER: B, C", "ANSWER: B\nANSWER: A", "Because", "B) or C)", ""))
    assert passes(several, "ANSWER: A, C") and not passes(several, "ANSWER: A")
    assert "names none of the `choices`" in refusal(folder, "a.jsonl", lines({**row, "target": 1}))
    assert "`sandbox` cannot be given" in refusal(folder, "a.jsonl", lines({**row, "sandbox": "docker"}))


def test_deepevals_goldens_in_each_form_that_it_saves(folder):
    tools = [{"name": "look_up", "type": "FUNCTION", "inputParameters": {"order": 1}}]
    golden = dict.fromkeys(("name", "comments", "tools_called", "expectations", "custom_column_key_values"))
    golden |= {"input": "Where?", "actual_output": "stale", "expected_output": "Here", "context": None}
    as_cells = golden | {"expected_tools": json.dumps(tools), "additional_metadata": '{"team": "a"}'}
    golden |= {"expected_tools": tools, "additional_metadata": {"team": "a"}}
    forms = {"a.json": json.dumps([golden], indent=4), "a.jsonl": lines(golden), "a.csv": table(as_cells)}
    for name, content in forms.items():
        (case,) = load(folder, name, content)
        assert case.metadata == {"team": "a"} and passes(case, "Here", ToolCall("look_up", {"order": 1}))
        assert not passes(case, "Here", ToolCall("look_up", {"order": 2}))
        assert not passes(case, "stale", ToolCall("look_up", {"order": 1}))
    assert "`expected_labels`" in refusal(folder, "a.jsonl", lines(golden | {"expected_labels": {"tone": "calm"}}))


def test_conversations_of_deepeval_and_ragas(folder):
    turns = [{"role": "user", "content": "Hi", "user_id": None}, {"role": "assistant", "content": "Hello"}]
    golden = {"scenario": "Wants a refund", "turns": turns, "expected_outcome": "Refunded", "user_description": "Terse"}
    said = [
        {"content": "Book it", "type": "human"},
        {"content": "When?", "type": "ai"},
        {"content": "8", "type": "human"},
    ]
    sample = {"user_input": said, "reference": "Booked", "reference_tool_calls": [{"name": "book", "args": {"at": 8}}]}
    simulated, scripted = load(folder, "a.jsonl", lines(golden, sample), "", "judge: openai:m")
    assert simulated.input == [{"role": "user", "content": "Hi"}] and simulated.user.goal == "Wants a refund\nTerse"
    assert simulated.checks[-1].evaluator.criteria.endswith("Refunded")
    assert (scripted.input, scripted.turns) == ("Book it", ("8",))
    assert [check.name for check in scripted.checks] == ["no_error", "reference_tool_calls", "outcome"]


def test_ragas_documents_must_be_retrieved(folder):
    row = {"user_input": "How long?", "retrieved_contexts": ["old"], "response": "stale", "reference": "30 days"}
    row["reference_contexts"] = ["It's 30 days"]
    for name, content in {"a.jsonl": lines(row), "a.csv": table(row)}.items():
        (case,) = load(folder, name, content)
        assert (case.input, case.expected, case.metadata) == ("How long?", "30 days", {})
        assert list(case.checks[1].evaluator.documents) == ["It's 30 days"]
        assert passes(case, "30 days") is None  # It did not say what it retrieved.
    (earlier,) = load(folder, "a.csv", table({"question": "Q", "answer": "stale", "contexts": [], "ground_truth": "A"}))
    assert passes(earlier, "A") and not passes(earlier, "stale")


def test_langsmiths_examples(folder):
    schemas = pytest.importorskip("langsmith.schemas")
    fields = {"inputs": {"question": "Q"}, "outputs": {"answer": "A"}, "metadata": {"dataset_split": ["base"]}}
    example = schemas.Example(id=uuid4(), dataset_id=uuid4(), **fields)
    for name, content in {"a.jsonl": example.model_dump_json(), "a.csv": "input_question,output_answer\nQ,A"}.items():
        (case,) = load(folder, name, content)
        assert case.input == {"question": "Q"} and passes(case, {"answer": "A"}) and not passes(case, {"answer": "B"})
    (case,) = load(folder, "a.jsonl", lines(fields), "map: {input: inputs.question, expected: outputs.answer}")
    assert (case.input, case.expected) == ("Q", "A")


PYDANTIC = """
name: capitals
cases:
- {name: plain, inputs: {country: France}, metadata: null, expected_output: Paris, evaluators: []}
- name: null
  inputs: Italy
  expected_output: null
  evaluators: [{Contains: {value: rome, case_sensitive: false}}, {MaxDuration: PT1S}]
evaluators: [EqualsExpected, {IsInstance: str}]
report_evaluators: []
"""


def test_pydantic_evals_own_evaluators_run_or_are_refused(folder):
    plain, other = load(folder, "a.yaml", PYDANTIC)
    assert plain.id == "plain" and passes(plain, "Paris") and not passes(plain, "Lyon")
    assert passes(other, "It is Rome") and not passes(other, "Milan") and not passes(other, ["Rome"])
    assert not passes(load(folder, "a.yaml", PYDANTIC.replace("PT1S", "0.05"))[1], "Rome")
    (listed,) = load(folder, "a.yaml", "cases: [{inputs: x, evaluators: [{Contains: 1}]}]")
    assert passes(listed, [2, 1]) and not passes(listed, [12]) and not passes(listed, "1")
    custom = PYDANTIC.replace("EqualsExpected", "IsPolite")
    assert "a.yaml:9: the evaluator `IsPolite` cannot be run" in refusal(folder, "a.yaml", custom)
    assert not passes(load(folder, "a.yaml", custom, "ignore: [IsPolite]")[0], "Lyon")
    assert "its option `fuzzy`" in refusal(folder, "a.yaml", PYDANTIC.replace("case_sensitive", "fuzzy"))


def invocation(asked, answer, *calls):
    return {
        "userContent": {"parts": [{"text": asked, "inline_data": None}], "role": "user"},
        "final_response": {"parts": [{"text": answer}]},
        "intermediate_data": {"invocation_events": [{"content": {"parts": [{"function_call": it}]}} for it in calls]},
    }


def test_adks_eval_sets_check_each_turn_by_their_criteria(folder):
    turns = [
        invocation("Hi", "Hello there"),
        invocation("Roll", "It is a four", {"name": "roll", "args": {"sides": 6}}),
    ]
    case = {"eval_id": "dice", "conversation": turns, "session_input": {"app_name": "a", "user_id": "u", "state": {}}}
    earlier = [
        {"query": "Hi", "expected_tool_use": [], "reference": "Hello there"},
        {
            "query": "Roll",
            "expected_tool_use": [{"tool_name": "roll", "tool_input": {"sides": 6}}],
            "reference": "It is a four",
        },
    ]

    def holds(document, greeting="Hello there", **arguments):
        (loaded,) = load(folder, "a.test.json", json.dumps(document))
        rolled = Trace(output="It is a four!", tool_calls=(ToolCall("roll", arguments),), tools_recorded=True)
        return passes(loaded, turns=(Turn(loaded.input, Trace(output=greeting)), Turn(loaded.turns[0], rolled)))

    for document in ({"eval_set_id": "s", "eval_cases": [case]}, earlier, [{"name": "dice", "data": earlier}]):
        assert holds(document, sides=6) and not holds(document, sides=6, times=2)
        assert not holds(document, "Go away", sides=6)
    folder.write(
        "test_config.json", '{"criteria": {"tool_trajectory_avg_score": {"threshold": 1, "ignoreArgs": true}}}'
    )
    assert holds(earlier, "Go away", sides=8)
    folder.write("test_config.json", '{"criteria": {"safety_v1": 0.8}}')
    case["session_input"]["state"] = {"name": "x"}
    problems = refusal(folder, "a.json", json.dumps({"eval_cases": [case]}))
    assert "ignore: [safety_v1]" in problems and "ignore: [session_input]" in problems


# Maps, and what goes unread


def test_a_map_names_columns_as_they_are_written(folder):
    content = "Report of May\nTicket No;Subject;Body Text;Right Queue;Tools;Agent\n7;Late;Where is it?;orders;a, b;x"
    key_map = "{id: Ticket No, input: {title: Subject, text: Body Text}, expected: Right Queue, tools: Tools}"
    (case,) = load(folder, "a.csv", content, f"map: {key_map}")
    assert (case.id, case.input, case.metadata) == ("7", {"title": "Late", "text": "Where is it?"}, {"agent": "x"})
    assert passes(case, "orders", ToolCall("b"), ToolCall("a")) and not passes(case, "orders", ToolCall("a"))


@pytest.mark.parametrize(
    ("name", "content", "options", "problem"),
    [
        ("a.csv", "question,answer\nQ,A", "", "a.csv:2: nothing reads `answer`, which may hold the answers"),
        ("a.csv", "q,a\nQ,A", "map: {input: q}", "nothing reads `a`, which may hold the answers"),
        ("a.csv", "q,a,gold_2\nQ,A,B", "map: {input: q, expected: a}", "nothing reads `gold_2`"),
        ("a.csv", "q,a\nQ,A", "map: {input: query}", "no column `query`"),
        ("a.csv", "q,answer\nQ,A", "map: {input: q, expected: answr}", "no row has `answr`. Did you mean `answer`?"),
        ("a.jsonl", lines({"q": "Q"}, {"r": None}), "map: {input: q}", "a.jsonl:2: the row lacks"),
        ("a.jsonl", lines({"r": None}, {"q": "Q"}), "map: {input: q}", "a.jsonl:1: the row lacks"),
        ("a.jsonl", lines({"q": "Q"}), "", "write `{file: a.jsonl, map: {input: KEY, expected: KEY}}`"),
        ("a.jsonl", lines({"input": "Q", "response": "A"}), "", "unknown key `response`"),
        ("a.jsonl", lines({"input": "Q", "ideal": "A", "reference": "B"}), "", "two keys hold the answer"),
        ("a.jsonl", lines({"input": "Q", "ideal": "A", "target": "B"}), "", "nothing reads `target`"),
        ("a.jsonl", lines({"input": "Q", "ideal": "A", "assert": [1]}), "", "nothing reads `assert`"),
        ("a.jsonl", lines({"input": "Q", "ideal": "A", "mock": [1]}), "", "Did you mean `mocks`?"),
        ("a.jsonl", lines({"input": "Q", "expected_output": None, "gold": "A"}), "", "nothing reads `gold`"),
        ("a.jsonl", lines({"input": "Q", "expected_output": None, "context": ["A"]}), "", "nothing reads `context`"),
        ("a.jsonl", lines({"input": "Q", "expected_tools": ["a"], "solution": "A"}), "", "nothing reads `solution`"),
        ("a.jsonl", lines({"input": "Q", "expected_tools": [{"name": "a", "turn": 2}]}), "", "has `turn`"),
        ("a.jsonl", lines({"input": "Q", "history": [{"text": "Hi"}]}), "", "`history` is a list of messages"),
    ],
)
def test_nothing_that_a_file_expects_is_dropped(folder, name, content, options, problem):
    assert problem in refusal(folder, name, content, options)


def test_a_mapped_cell_may_hold_a_list(folder):
    content = table({"q": "Q", "right": ["a", "b"], "before": json.dumps(CHAT)})
    (case,) = load(folder, "a.csv", content, "map: {input: q, expected_any: right, history: before}")
    assert case.input == [*CHAT, {"role": "user", "content": "Q"}] and passes(case, "b")


def test_an_ignored_column_is_kept_as_a_note(folder):
    (case,) = load(folder, "a.json", '{"version": 2, "data": [{"q": "Q", "a": "A"}]}', "map: {input: q}, ignore: a")
    assert case.metadata == {"a": "A"} and [check.name for check in case.checks] == ["no_error"]


KEYS = "input inputs user_input ideal target choices expected_tools reference_contexts rubrics scenario turns metadata"
KEYS += " cases eval_cases conversation user_content parts text query expected_tool_use evaluators Contains IsInstance"
KEYS += " intermediate_data tool_uses name args type data session_input TrajectoryMatch reference_tool_calls"
ODD_DATA = st.recursive(
    st.sampled_from([None, True, 1, "", "A", "[", "human"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS.split()), ODD_DATA, max_size=4))
def test_a_misshapen_dataset_gets_a_message_and_no_traceback(tmp_path_factory, row):
    root = tmp_path_factory.mktemp("odd")
    (root / "suite.yaml").write_text("agent: a:b\ncases: '*.json'")
    documents = [row, [{"input": "x", **row}], {"cases": [{"inputs": 1, **row}]}, {"eval_cases": [row]}]
    documents += [{"eval_cases": [{"conversation": [invocation("a", "b") | row]}]}, {}]
    for number, document in enumerate(documents):
        (root / f"{number}.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match=r"\.json:1: "):
        load_suite(root / "suite.yaml")
