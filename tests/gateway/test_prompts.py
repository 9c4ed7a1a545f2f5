"""A prompt and a model, on each provider."""

import asyncio
import threading
import time

import pytest
from shops import CHECK, start

from agentlens.core.secrets import Secrets
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.client import Models
from agentlens.gateway.providers import PROVIDERS, BadModel, Prices, resolve
from agentlens.gateway.wire.base import Usage

RUN = ("run", "suite.yaml")


def prompted(project, prompt="{{ input }}", cases=3, extra="", file="prompt.md"):
    start(
        project, {file: prompt}, cases=cases, target=f"{{prompt: {file}}}", extra=f"model: openai:gpt-4o-mini\n{extra}"
    )


def test_a_harmful_prompt_edit_is_blocked_and_only_what_was_set_is_sent(project, model):
    model.reply = lambda text, request: "?" if "terse" in str(request) and text == "c1" else text.upper()
    project.write({"parts/rule.md": "Always."})
    prompted(project, "Shout.\n---\n{% include 'parts/rule.md' %}", extra="params: {top_p: 0.50}")
    project.write({"prompt.md": "Be terse."})
    assert project.agentlens(*CHECK, env=model.env).cases("regressed") == ["c1"]
    messages = [{"role": "system", "content": "Shout.\n---\nAlways."}, {"role": "user", "content": "c0"}]
    assert {"model": "gpt-4o-mini", "messages": messages, "top_p": 0.5} in [request.json for request in model.requests]


def test_case_data_fills_a_chat_file_and_is_never_a_template(project, model):
    chat = '- {role: system, content: "In {{ language }}."}\n- {role: user, content: "{{ items }} {{ price }}"}'
    cases = "  - {id: a, input: {language: '{{ 7*7 }}', items: [x, y], price: 1.50}}\n  - {id: b, input: {}}"
    project.write({"chat.yaml": chat, "suite.yaml": f"agent: {{prompt: chat.yaml}}\nmodel: openai:m\ncases:\n{cases}"})
    project.agentlens(*RUN, env=model.env)
    (request,) = model.requests
    assert [message["content"] for message in request.json["messages"]] == ["In {{ 7*7 }}.", '["x", "y"] 1.50']
    trials = project.trials()
    assert "'language' is undefined" in trials["b"].trace.error and trials["a"].trace.cost_usd is None


def test_truncation_is_shown_and_prices_can_be_set(project, model):
    model.finish, model.reply = "length", lambda text, request: "C"
    prompted(project, cases=1, extra="prices: {gpt-4o-mini: {input: 10000, output: 1000000}}")
    result = project.agentlens(*RUN, env=model.env)
    assert "truncated the model's answer" in result.stdout and result.report["spent_usd"] == pytest.approx(2)


def test_retry_after_is_honoured_and_not_charged_as_latency(project, model):
    times = []
    model.trouble = lambda request: (
        times.append(time.monotonic()) or (len(times) == 1 and (429, {}, {"Retry-After": "1"}))
    )
    prompted(project, cases=1)
    result = project.agentlens(*RUN, env=model.env)
    assert result.named("metrics", "pass_rate")["candidate"] == 1 and times[1] - times[0] >= 1
    trace = project.trials()["c0"].trace
    assert trace.model_calls[0].latency_ms < 900


def test_an_exhausted_quota_stops_the_run(project, model):
    model.trouble = lambda request: (429, {"error": {"type": "insufficient_quota", "message": "pay up"}})
    prompted(project, cases=50, extra="concurrency: 1")
    result = project.agentlens(*CHECK, env=model.env)
    assert (result.code, len(model.requests)) == (3, 1) and "pay up" in result.stderr


def test_concurrency_backs_off_under_a_rate_limit(project, model):
    places, refused = threading.Semaphore(4), []

    def limited(request):
        if not places.acquire(blocking=False):
            refused.append(request)
            return 429, {}, {"Retry-After": "0"}
        time.sleep(0.02)
        return places.release()

    model.trouble = limited
    prompted(project, cases=150, extra="concurrency: 32")
    assert project.agentlens(*RUN, env=model.env).report["trials"] == 150
    assert len(refused) < 150


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "set OPENAI_API_KEY"),
        (("--model", "opnai:x"), "Did you mean `openai`"),
        (("--model", "openai:x@http://a"), "Only"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(project, arguments, words):
    prompted(project)
    result = project.agentlens(*RUN, *arguments)
    assert result.code == 2 and words in result.stderr


def complete(reference, env):
    async def ask():
        broker, log = Broker(Reuse(), Prices({}), Secrets({})), CallLog("c", 0, "candidate")
        messages = [{"role": "system", "content": "Shout."}, {"role": "user", "content": "c2"}]
        call = await Models(broker, env).complete(reference, messages, {}, log)
        await broker.close()
        assert call, log
        return call

    return asyncio.run(ask())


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


@pytest.mark.parametrize(
    ("address", "name", "dollars"),
    [
        ("https://api.openai.com/v1", "gpt-4o-mini", 0.15 / 2 + 0.075 / 2 + 0.6),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/model",
            "global.anthropic.claude-haiku-4-5-20251001-v1:0",
            5.55,
        ),
        ("http://localhost:11434/v1", "my-own-model", None),
    ],
)
def test_prices(address, name, dollars):
    assert Prices({}).cost(Usage(1000, 1000, cache_read=500), address, name) == (
        dollars and pytest.approx(dollars / 1000)
    )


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
