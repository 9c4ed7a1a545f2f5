"""AgentLens's own model calls: what is sent, and what counts as the answer."""

import asyncio

import pytest
from pydantic import TypeAdapter

from agentlens.core.secrets import Secrets
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.client import Models
from agentlens.gateway.providers import Prices


def with_models(env, use):
    async def run():
        broker, log = Broker(Reuse(), Prices({}), Secrets({})), CallLog("c", 0, "candidate")
        result = await use(Models(broker, env), log)
        await broker.close()
        assert result, log
        return result

    return asyncio.run(run())


def complete(reference, env, messages=({"role": "user", "content": "c2"},)):
    return with_models(env, lambda models, log: models.complete(reference, messages, {}, log))


PICTURES = [
    {"type": "text", "text": "c2"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
    {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
]
CALL = {"id": "a", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 1}'}}
DIALOGUE = [
    {"role": "system", "content": [{"type": "text", "text": "Shout."}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "found"},
    {"role": "user", "content": PICTURES},
]


def test_images_and_tool_turns_go_in_each_providers_own_shape(model):
    from anthropic.types import ImageBlockParam, ToolResultBlockParam, ToolUseBlockParam

    complete("openai:m", model.env, DIALOGUE)
    complete("anthropic:m", model.env, DIALOGUE)
    chat, claude = (request.json for request in model.requests)
    assert (chat["messages"], claude["system"]) == (DIALOGUE, "Shout.")
    (use,), (result,), (_, *images) = (message["content"] for message in claude["messages"])
    assert TypeAdapter(ToolUseBlockParam).validate_python(use)["input"] == {"order": 1}
    assert TypeAdapter(ToolResultBlockParam).validate_python(result)["tool_use_id"] == "a"
    assert [image["source"] for image in TypeAdapter(list[ImageBlockParam]).validate_python(images)] == [
        {"type": "base64", "media_type": "image/png", "data": "AAAA"},
        {"type": "url", "url": "https://example.com/a.png"},
    ]


@pytest.mark.parametrize(
    ("written", "answer", "reasoning"),
    [
        ("<think>APPROVE?</think>\n\nDENY", "DENY", "APPROVE?"),
        ("APPROVE?\n</think>DENY", "DENY", "APPROVE?"),
        ('<think>{"pass": true}', "", '{"pass": true}'),
        ("<think>a</think><think>b</think>DENY", "DENY", "a\n\nb"),
        ("<think>a</think>APPROVE\n<think>or", "", "a\n\nor"),
        ("Write <think> and then </think>.", None, ""),
        ("It ends with `</think>`.", None, ""),
        ('{"reason": "it leaks </think>", "pass": false}', None, ""),
    ],
)
def test_reasoning_in_the_text_is_not_the_answer(model, written, answer, reasoning):
    model.reply = lambda text, request: written
    call = complete("openai:m", model.env)
    assert (call.text, call.reasoning) == (written if answer is None else answer, reasoning)


@pytest.mark.parametrize(
    "message",
    [
        {"content": "DENY", "reasoning_content": "APPROVE?"},
        {"content": "DENY", "reasoning": "APPROVE?"},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "APPROVE?"}]},
                {"type": "text", "text": "DENY"},
            ]
        },
    ],
)
def test_a_providers_own_field_of_reasoning_is_kept(model, message):
    model.trouble = lambda request: (200, {"choices": [{"message": message, "finish_reason": "stop"}]})
    call = complete("openai:m", model.env)
    assert (call.text, call.reasoning) == ("DENY", "APPROVE?")


def test_embeddings_come_back_in_the_order_of_their_texts(model):
    rows = [{"index": 1, "embedding": [0.0, 1.0]}, {"index": 0, "embedding": [1.0, 0.0]}]
    model.trouble = lambda request: (200, {"data": rows, "usage": {"prompt_tokens": 2}})
    vectors = with_models(model.env, lambda models, log: models.embed("openai:m", ["a", "b"], log))
    assert vectors == [[1, 0], [0, 1]] and model.requests[0].path == "/v1/embeddings"


@pytest.mark.parametrize("written", ["", "/", "/v1", "/v1/"])
def test_ollamas_address_works_with_or_without_its_version(model, written):
    complete("ollama:m", {"OLLAMA_BASE_URL": model.url + written})
    assert model.requests[0].path == "/v1/chat/completions"


def test_vertex_is_told_the_publisher_of_gemini(model):
    for name in ("gemini-2.5-flash", "google/gemini-2.5-flash"):
        complete(f"vertex:{name}", {"VERTEX_BASE_URL": model.url, "GOOGLE_OAUTH_ACCESS_TOKEN": "token"})
    assert [request.json["model"] for request in model.requests] == ["google/gemini-2.5-flash"] * 2
