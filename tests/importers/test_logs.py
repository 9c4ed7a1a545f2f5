"""`import cases`. Traces come from OpenTelemetry's own SDK, with the attributes that each convention's spec names."""

import gzip
import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from agentlens.core.errors import UsageError
from agentlens.explore.saving import as_file
from agentlens.importers.logs.cases import import_cases
from agentlens.suite.load import load_suite

ASKED, RESULT = "Where is order 12?", '{"status": "shipped"}'
MOCKS = {"lookup": [{"returns": {"status": "shipped"}}]}
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def chat(asked=ASKED, *tools, result=RESULT, arguments="{}"):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": asked}]
    for number, name in enumerate(tools):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    return [*messages, {"role": "assistant", "content": "Done."}]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def imported(tmp_path):
    def read(text, limit=50, **choices):
        (tmp_path / "log").write_text(text)
        return import_cases(tmp_path / "log", limit, **choices)

    return read


@pytest.fixture
def tracing():
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def exports(exporter):
    """A collector's file, with each span on a line and the last one first; and the console exporter's text."""
    spans = exporter.get_finished_spans()
    return lines(*(MessageToDict(encode_spans([span])) for span in spans[::-1])), "\n".join(s.to_json() for s in spans)


def test_a_chat_becomes_a_script_or_a_case_for_each_turn(imported):
    log = lines(
        {"messages": [*EARLIER, *chat(ASKED, "lookup"), *chat("And 13?")[1:], {"role": "user", "content": "Bye"}]}
    )
    (whole,) = imported(log).cases
    assert (whole["input"], whole["turns"], whole["mocks"]) == ("Hi", [ASKED, "And 13?"], MOCKS)
    turns = {case["input"]: case for case in imported(log, each_turn=True, mocks="text").cases}
    assert turns.keys() == {"Hi", ASKED, "And 13?"} and turns[ASKED]["history"] == EARLIER
    assert turns[ASKED]["mocks"] == {"lookup": [{"returns": RESULT}]} and "mocks" not in turns["And 13?"]
    assert turns["And 13?"]["history"][3]["tool_calls"] == chat(ASKED, "lookup")[2]["tool_calls"]
    assert "mocks" not in imported(log, mocks="none").cases[0]


def test_a_real_frameworks_trace_in_todays_conventions(imported, tracing):
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    def lookup(order: int) -> dict:
        return {"status": "shipped"}

    agent = Agent(TestModel(), tools=[lookup], instructions="Be kind.")
    agent.instrument = InstrumentationSettings(tracer_provider=tracing[0])
    agent.run_sync(ASKED)
    for text in exports(tracing[1]):
        (case,) = imported(text).cases
        assert (case["input"], case["mocks"]) == (ASKED, MOCKS)


def indexed(prefix, item, call):
    """A dialogue with an attribute for each field."""
    attributes = {}
    for number, message in enumerate([*EARLIER, *chat(ASKED, "lookup")[1:-1]]):
        at = f"{prefix}.{number}.{item}"
        attributes |= {at + key: value for key, value in message.items() if isinstance(value, str)}
        if "tool_calls" in message:
            attributes |= {f"{at}tool_calls.0.{key}": value for key, value in zip(call, ("c0", "lookup"), strict=True)}
    return attributes


@pytest.mark.parametrize("convention", ["indexed", "events", "openinference"])
def test_earlier_conventions_and_openinference(imported, tracing, convention):
    tracer = tracing[0].get_tracer("test")
    with tracer.start_as_current_span("request"), tracer.start_as_current_span("chat") as span:
        if convention == "indexed":
            span.set_attributes(indexed("gen_ai.prompt", "", ("id", "name")))
        elif convention == "openinference":
            span.set_attributes(indexed("llm.input_messages", "message.", ("tool_call.id", "tool_call.function.name")))
        else:
            for message in [*EARLIER, *chat(ASKED, "lookup")[1:-1]]:
                span.add_event(f"gen_ai.{message['role']}.message", {"gen_ai.event.content": json.dumps(message)})
    for text in exports(tracing[1]):
        (case,) = imported(text).cases
        assert (case["history"], case["input"], case["mocks"]) == (EARLIER, ASKED, MOCKS)


def test_the_agents_input_comes_before_its_prompt_and_a_failed_tool_fails_again(imported, tracing):
    tracer, kind = tracing[0].get_tracer("test"), "openinference.span.kind"
    prompt = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": f"Context… {ASKED}"}
    with tracer.start_as_current_span("agent", attributes={kind: "AGENT", "input.value": ASKED}):
        tracer.start_span("chat", attributes={kind: "LLM", **prompt}).end()
        with tracer.start_as_current_span("run", attributes={kind: "TOOL", "tool.name": "lookup"}) as failed:
            failed.set_status(StatusCode.ERROR, "TimeoutError: slow")
        tracer.start_span("lookup", attributes={kind: "TOOL", "output.value": RESULT}).end()
    for text in exports(tracing[1]):
        (case,) = imported(text).cases
        assert (case["input"], case["mocks"]) == (
            ASKED,
            {"lookup": [{"raises": "TimeoutError: slow"}, *MOCKS["lookup"]]},
        )


def test_langfuses_trace_download_and_its_list_of_observations(imported):
    common = {"traceId": "t", "startTime": "2025-01-01T00:00:01Z", "parentObservationId": "root", "level": "DEFAULT"}
    model = {**common, "id": "g", "type": "GENERATION", "input": [*EARLIER, {"role": "user", "content": ASKED}]}
    tool = {**common, "id": "x", "type": "TOOL", "name": "lookup", "input": '{"order": 12}', "output": RESULT}
    given = {"args": [ASKED], "kwargs": {}}
    root = {**common, "id": "root", "type": "SPAN", "parentObservationId": None, "input": json.dumps(given)}
    for record in (
        {"trace": {"id": "t", "input": given}, "observations": [tool, model]},
        {"id": "t", "input": ASKED, "observations": [tool, model]},
        {"data": [tool, model, root], "meta": {}},
    ):
        (case,) = imported(json.dumps(record, indent=2)).cases
        assert (case["history"], case["input"], case["mocks"]) == (EARLIER, ASKED, MOCKS)


def test_the_sample_has_the_rare_tools_and_no_duplicates(imported):
    common = [chat(f"Order {number}?", "lookup") for number in range(300)]
    rare = [chat("Refund", "lookup", "refund"), chat("Hello"), chat("A person!", "escalate")]
    result = imported(lines(chat("refund "), *rare, *common, *common[:7]), limit=5)
    tools = sorted(tuple(case.get("tags", ())) for case in result.cases)
    assert tools == [(), ("escalate",), ("lookup",), ("lookup",), ("lookup", "refund")]
    assert result.notes[0] == "Read 311 conversations, and dropped 8 duplicates."


def test_secrets_are_masked_wherever_they_recur_and_other_text_stays(imported, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "our-own-0123456789")
    secrets = [
        "our-own-0123456789",
        "sk-" + "a1" * 12,
        "AKIA" + "A1" * 8,
        "4111 1111 1111 1111",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
    ]
    asked = f"Use {' and '.join(secrets)}. My password is hunter2!x, or swordfish. Bearer abc123def456"
    result = json.dumps({"user": {"apiKey": "zebra-stripe", "pin_password": 4321}, "note": "key zebra-stripe"})
    harmless = "My password is wrong. The token was expired, for order 4111111111111112."
    log = lines(chat(asked, "log_in", result=result, arguments='{"password": "swordfish"}'), chat(harmless))
    for form in ("data", "text"):
        written = json.dumps(imported(log, mocks=form).cases)
        assert [it for it in (*secrets, "hunter2", "swordfish", "abc123", "zebra", "4321") if it in written] == []
        assert harmless in written


def test_a_secret_that_is_a_common_word_leaves_the_case_whole(imported):
    result = json.dumps({"password": "input", "cookie": "user", "token": "a", "note": "a cat"})
    cases = imported(lines([*chat("Hi", "log_in", result=result), *chat()]), each_turn=True).cases
    first, second = sorted(cases, key=lambda case: case["input"])
    assert list(first["mocks"]["log_in"][0]["returns"].values()) == ["[redacted]"] * 3 + ["a cat"]
    assert second["history"][0]["role"] == "user" and "input" not in second["history"][2]["content"]


def test_what_gives_no_case_is_counted_or_refused(imported, tmp_path):
    result = imported('ated"}\n' + lines(chat(), {"level": "info"}, {"messages": [{"role": "user", "actions": [1]}]}))
    assert len(result.cases) == 1 and [note.partition(" (")[2] for note in result.notes[1:4]] == [
        f"the first at line {line})." for line in (1, 3, 4)
    ]
    for text, problem in (
        ("", "no conversation"),
        ("a,b\n", "invalid JSON"),
        ('[\n{"a": 1},\n{', "log:3: invalid JSON"),
    ):
        with pytest.raises(UsageError, match=problem):
            imported(text)
    packed = gzip.compress(lines(chat()).encode("utf-16"))
    (tmp_path / "log.gz").write_bytes(packed)
    assert import_cases(tmp_path / "log.gz", 1).cases[0]["input"] == ASKED
    (tmp_path / "log.gz").write_bytes(packed[:-9])
    with pytest.raises(UsageError, match="cannot be read"):
        import_cases(tmp_path / "log.gz", 1)


TEXTS = st.text(st.characters() | st.sampled_from("\ud83d\x85\u2028\ufeff#:'\"\\"), min_size=1, max_size=8)
DATA = st.recursive(
    TEXTS | st.floats() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=4
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, DATA, st.sampled_from([".yaml", ".json"]))
def test_whatever_a_log_holds_the_suite_loads(tmp_path_factory, asked, tool, result, suffix):
    log = tmp_path_factory.mktemp("log") / "log"
    log.write_text(lines([*chat(asked, tool, result=json.dumps([result])), *chat(asked)]))
    cases, out = import_cases(log, 5, each_turn=True).cases, log.with_suffix(suffix)
    out.write_text(as_file(out, "", {"agent": "a:b"}, cases))
    assert {case.id for case in load_suite(out).cases} == {case["id"] for case in cases}


def test_no_file_is_overwritten_unasked(project):
    project.write({"log.jsonl": lines(chat()), "cases.jsonl": "mine"})
    command = ("import", "cases", "log.jsonl", "--out")
    assert project.agentlens(*command, "cases.jsonl").code == 2 and (project.root / "cases.jsonl").read_text() == "mine"
    assert "is what this command reads" in project.agentlens(*command, "log.jsonl", "--force").stderr
    assert project.agentlens(*command, "cases.jsonl", "--force").code == 0
    assert json.loads((project.root / "cases.jsonl").read_text())["input"] == ASKED
