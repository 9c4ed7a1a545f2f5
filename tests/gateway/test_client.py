"""AgentLens's own model calls: what is sent, and what counts as the answer."""

import asyncio

import pytest
from pydantic import TypeAdapter

from agentlens.core.secrets import Secrets
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.client import Models
from agentlens.gateway.prices import Prices
from agentlens.gateway.providers import PROVIDERS, BadModel, resolve


def with_models(env, use):
    async def run():
        broker, log = Broker(Reuse(), Prices({}), Secrets({}), env), CallLog("c", 0, "candidate")
        result = await use(Models(broker, env), log)
        await broker.close()
        assert result, log
        return result

    return asyncio.run(run())


def complete(reference, env, messages=({"role": "system", "content": "Shout."}, {"role": "user", "content": "c2"})):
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


@pytest.mark.parametrize("provider", sorted(PROVIDERS.keys() - {"replicate"}))
def test_each_provider_gets_its_own_key_at_its_own_path(model, provider):
    row = PROVIDERS[provider]
    call = complete(
        f"{provider}:name",
        {
            row.keys[0]: "its-own-key",
            row.url_variable: model.url,
            "OPENAI_API_KEY": "its-own-key" if provider == "openai" else "other",
        },
    )
    (request,) = model.requests
    assert (call.text, call.tokens, request.headers["Authorization"]) == ("C2", 105, "Bearer its-own-key")
    assert request.path == row.url_suffix + ("/v1/messages" if provider == "anthropic" else "/chat/completions")


@pytest.mark.parametrize(
    ("reference", "env", "path", "authorization"),
    [
        (
            "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0",
            {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "us-east-1"},
            "/model/us.anthropic.claude-haiku-4-5-20251001-v1:0/invoke",
            "AWS4-HMAC-SHA256 Credential=id/",
        ),
        (
            "vertex:claude-haiku-4-5@20251001",
            {"GOOGLE_OAUTH_ACCESS_TOKEN": "token", "GOOGLE_CLOUD_PROJECT": "shop"},
            "/projects/shop/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
            "Bearer token",
        ),
    ],
)
def test_claude_on_bedrock_and_vertex(model, reference, env, path, authorization):
    call = complete(
        reference, env | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": model.url, "ANTHROPIC_VERTEX_BASE_URL": model.url}
    )
    (request,) = model.requests
    assert (call.text, request.path, request.json["system"]) == ("C2", path, "Shout.")
    assert request.headers["Authorization"].startswith(authorization)


def test_replicate(model):
    prediction = {"id": "1", "model": "meta/llama", "version": "1", "status": "succeeded", "output": ["C", "2"]}
    model.trouble = lambda request: (201, prediction | {"metrics": {"input_token_count": 3, "output_token_count": 2}})
    call = complete("replicate:meta/llama", {"REPLICATE_BASE_URL": model.url, "REPLICATE_API_TOKEN": "token"})
    (request,) = model.requests
    assert (call.text, call.tokens, request.path) == ("C2", 5, "/v1/models/meta/llama/predictions")
    assert request.json["input"] == {"system_prompt": "Shout.", "prompt": "c2"}


def test_addresses():
    assert resolve("compatible:org/name:8b@http://localhost:9/v1", {})[2:4] == ("org/name:8b", "http://localhost:9/v1")
    assert (
        "bedrock-runtime.eu-west-1."
        in resolve("bedrock:m", {"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_REGION": "eu-west-1"}).url
    )
    with pytest.raises(BadModel, match="AZURE_OPENAI_ENDPOINT"):
        resolve("azure:m", {"AZURE_OPENAI_API_KEY": "k"})


def test_requests_have_the_path_and_headers_that_the_official_sdks_send(model, monkeypatch):
    import anthropic
    import openai

    env = model.env | {"OPENAI_ORG_ID": "org", "OPENAI_PROJECT_ID": "shop"}
    env |= {f"{api}_CUSTOM_HEADERS": "X-Team: a\nX-Route: b" for api in ("OPENAI", "ANTHROPIC")}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    asked = {"model": "m", "messages": [{"role": "user", "content": "c2"}]}
    openai.OpenAI().chat.completions.create(**asked)
    complete("openai:m", env)
    anthropic.Anthropic().messages.create(**asked, max_tokens=9)
    complete("anthropic:m", env)

    def telling(request):
        incidental = ("x-stainless", "user-agent", "accept", "connection", "content-length", "idempotency")
        return request.path, {n.lower(): v for n, v in request.headers.items() if not n.lower().startswith(incidental)}

    assert list(map(telling, model.requests[1::2])) == list(map(telling, model.requests[::2]))
