"""AgentLens's own model calls: what is sent, and what counts as the answer."""

import asyncio

import pytest
from pydantic import TypeAdapter

from agentlens.core.secrets import Secrets
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.client import Models
from agentlens.gateway.providers import Prices


def complete(reference, env, messages=({"role": "user", "content": "c2"},)):
    async def ask():
        broker, log = Broker(Reuse(), Prices({}), Secrets({})), CallLog("c", 0, "candidate")
        call = await Models(broker, env).complete(reference, messages, {}, log)
        await broker.close()
        assert call, log
        return call

    return asyncio.run(ask())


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
