"""What checks get to see of what an agent returns, in the SDKs' own types."""

import asyncio
import datetime
import json
from typing import Any

import anthropic
import openai
import pytest
from anthropic import types as claude
from google import genai
from google.genai import types as gemini
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict
from openai.types import chat, responses
from pydantic import BaseModel
from pydantic_ai import messages as pydantic

from agentlens.worker import results
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.plain import UnreadableOutput
from agentlens.worker.replies import read_to_the_end
from agentlens.worker.transcripts import UnknownShape

ORDER = {"order": "1001"}
TEXT = json.dumps(ORDER)


def trace_of(value):
    awaiter = Awaiter(threaded=False)
    try:
        return results.returned(read_to_the_end(value, awaiter), ())
    finally:
        awaiter.loop().close()
        asyncio.set_event_loop(None)


CHAT_CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": TEXT}}
LANGCHAIN = [
    AIMessage("", tool_calls=[{"name": "refund", "args": ORDER, "id": "1"}]),
    ToolMessage("done", tool_call_id="1"),
]
TRANSCRIPTS = {
    "chat": [
        chat.ChatCompletionMessage(role="assistant", tool_calls=[CHAT_CALL]),
        {"role": "tool", "tool_call_id": "1", "content": "done"},
    ],
    "responses": [
        responses.ResponseReasoningItem(id="r", type="reasoning", summary=[]),
        responses.ResponseFunctionToolCall(type="function_call", call_id="1", id="f", name="refund", arguments=TEXT),
        {"type": "function_call_output", "call_id": "1", "output": "done"},
    ],
    "custom tool": [
        responses.ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="refund", input=TEXT),
        {"type": "custom_tool_call_output", "call_id": "1", "output": "done"},
    ],
    "hosted MCP": [
        responses.response_output_item.McpCall(
            type="mcp_call", id="1", name="refund", arguments=TEXT, server_label="shop", output="done"
        )
    ],
    "anthropic": [
        {"role": "assistant", "content": [claude.ToolUseBlock(type="tool_use", id="1", name="refund", input=ORDER)]},
        {"role": "user", "content": [claude.ToolResultBlockParam(type="tool_result", tool_use_id="1", content="done")]},
    ],
    "gemini": [
        gemini.Content(role="model", parts=[gemini.Part.from_function_call(name="refund", args=ORDER)]),
        gemini.Content(role="user", parts=[gemini.Part.from_function_response(name="refund", response={"is": "done"})]),
    ],
    "converse": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "refund", "input": ORDER}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "done"}]}}]},
    ],
    "ollama": [
        {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "refund", "arguments": ORDER}}]},
        {"role": "tool", "content": "done", "tool_name": "refund"},
    ],
    "langchain": LANGCHAIN,
    "langchain, saved": messages_to_dict(LANGCHAIN),
    "pydantic-ai": [
        pydantic.ModelResponse([pydantic.ToolCallPart("refund", TEXT, "1")]),
        pydantic.ModelRequest([pydantic.ToolReturnPart("refund", "done", "1")]),
    ],
    "AI SDK": [
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "1", "toolName": "refund", "input": ORDER}],
        },
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "1", "toolName": "refund", "output": "done"}],
        },
    ],
    "AI SDK's UI": [
        {"role": "assistant", "parts": [{"type": "tool-refund", "toolCallId": "1", "input": ORDER, "output": "done"}]}
    ],
}


@pytest.mark.parametrize("shape", TRANSCRIPTS)
def test_a_call_is_found_in_every_providers_messages(shape):
    (call,) = trace_of({"output": "ok", "messages": [("user", "Refund it"), *TRANSCRIPTS[shape]]})["tool_calls"]
    assert (call["name"], call["arguments"]) == ("refund", ORDER) and "done" in str(call["result"])


@pytest.mark.parametrize(
    "message",
    [
        {"speaker": "bot", "did": "refund"},
        {"role": "assistant", "content": "", "toolInvocations": [{"toolName": "refund"}]},
        {"role": "assistant", "content": [{"type": "invoke_function", "fn": "refund"}]},
        {"role": "assistant", "tool_calls": [{"which": "refund"}]},
        {"type": "step", "ran": "refund"},
        7,
    ],
)
def test_messages_that_may_hide_a_call_are_refused(message):
    with pytest.raises(UnknownShape):
        trace_of({"output": "ok", "messages": [message]})


def test_answers_and_streams_of_the_sdks_give_their_text(model):
    asked, key = [{"role": "user", "content": "where is it"}], {"api_key": "none"}
    gpt, later = (kind(base_url=f"{model.url}/v1", **key) for kind in (openai.OpenAI, openai.AsyncOpenAI))
    messages = anthropic.Anthropic(base_url=model.url, **key).messages
    google = genai.Client(**key, http_options={"base_url": model.url})
    forms = [
        gpt.chat.completions.create(model="m", messages=asked),
        gpt.chat.completions.create(model="m", messages=asked).choices[0].message,
        gpt.chat.completions.create(model="m", messages=asked, stream=True),
        gpt.chat.completions.stream(model="m", messages=asked),
        later.chat.completions.create(model="m", messages=asked, stream=True),
        gpt.responses.create(model="m", input=asked),
        gpt.responses.create(model="m", input=asked, stream=True),
        messages.create(model="m", messages=asked, max_tokens=9),
        messages.create(model="m", messages=asked, max_tokens=9, stream=True),
        messages.stream(model="m", messages=asked, max_tokens=9),
        google.models.generate_content(model="m", contents="where is it"),
        google.models.generate_content_stream(model="m", contents="where is it"),
        map(str.upper, "where is it"),
        {"output": iter(["WHERE ", "IS IT"]), "tokens": 3},
    ]
    assert [trace_of(form)["output"] for form in forms] == ["WHERE IS IT"] * len(forms)


@given(st.lists(st.none() | st.text("ab <>")))
def test_deltas_are_joined_whatever_gaps_they_have(deltas):
    assert trace_of(iter(deltas))["output"] == "".join(filter(None, deltas))


class Opaque:
    pass


class Shy:
    def __repr__(self):
        return "Shy(...)"


def test_a_repr_is_never_scored():
    for value in [Opaque(), Shy(), {"answer": Opaque()}, [iter("ab")], str(Opaque()), f"{iter('a')}", len]:
        with pytest.raises(UnreadableOutput):
            trace_of(value)


def test_a_model_has_its_own_json_form_and_an_image_is_a_data_url():
    class Booking(BaseModel):
        at: datetime.datetime
        ticket: Any = None

    at = datetime.datetime(2026, 3, 1, 9, 30, tzinfo=datetime.UTC)
    assert trace_of(Booking(at=at))["output"] == json.loads(Booking(at=at).model_dump_json())
    assert (
        trace_of(Booking(at=at, ticket=b"\x89PNG\r\n\x1a\n"))["output"]["ticket"]
        == "data:image/png;base64,iVBORw0KGgo="
    )


def test_a_dialogue_or_the_events_of_an_unknown_framework_are_not_taken_for_the_reply():
    dialogue = [{"role": "tool", "content": "shipped"}, {"role": "assistant", "content": "Sorry."}]
    events = iter([{"event": "tool", "result": "shipped"}, {"event": "text", "content": "Sorry."}])
    for mixed in (dialogue, {"content": "Sorry.", "run": {"messages": dialogue}}, events):
        assert trace_of(mixed)["is_mixed"]
    staff = [{"name": "A", "role": "user"}, {"name": "B", "role": "assistant"}]
    for reply in (dialogue[1], staff, iter(staff), {"output": "Sorry.", "messages": dialogue}):
        assert "is_mixed" not in trace_of(reply)
