"""What an answer holds and costs, and which answers may be shared."""

import json
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import sse
from shops import ASK, CHECK, start, suite

from agentlens.gateway.http import Request
from agentlens.gateway.prices import Prices
from agentlens.gateway.wire import WIRES, eventstream, read_answer

RUN = ("run", "suite.yaml")


def charge(address, request, answer):
    sent = Request("POST", address, {}, json.dumps(request).encode())
    read = read_answer(sent.wire, json.dumps(answer).encode(), "application/json")
    return Prices({}).charge(read.usage, address, sent.model, read.model)


def chat(model, **usage):
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a"}}
    answer = {"id": "1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice], "usage": usage}
    ChatCompletion.model_validate(answer)
    return answer


@pytest.mark.parametrize(
    ("base", "name", "details", "rates"),
    [
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-2.5-flash", False, (0.3, 2.5)),
        ("https://aiplatform.googleapis.com/v1/endpoints/openapi", "google/gemini-2.5-flash", True, (0.3, 2.5)),
        ("https://api.x.ai/v1", "grok-3-mini", True, (0.3, 0.5)),
        ("http://proxy.example.com", "grok-3-mini", True, (0.3, 0.5)),
    ],
)
@pytest.mark.parametrize("shown", [10, 2010])
def test_reasoning_is_paid_for_once_wherever_it_is_counted(base, name, details, rates, shown):
    more = {"completion_tokens_details": {"reasoning_tokens": 2000}} if details else {}
    answer = chat(name, prompt_tokens=100, completion_tokens=shown, total_tokens=2110, **more)
    dollars = (100 * rates[0] + 2010 * rates[1]) / 1e6
    assert charge(f"{base}/chat/completions", {"model": name}, answer) == (100, 2010, pytest.approx(dollars))


def claude(**more):
    from anthropic.types import Message

    usage = {"input_tokens": 500, "output_tokens": 1000, "cache_read_input_tokens": 500}
    answer = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": []}
    answer |= {"stop_reason": "end_turn", "usage": usage | more.pop("usage", {})} | more
    Message.model_validate(answer)
    return answer


def test_web_searches_and_cache_writes_for_an_hour_are_paid_for():
    usage = {
        "cache_creation_input_tokens": 1000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 0},
        "server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 0},
    }
    made = charge("https://api.anthropic.com/v1/messages", {"model": "claude-haiku-4-5"}, claude(usage=usage))
    assert made == (2000, 1000, pytest.approx((500 + 50 + 2000 + 5000) / 1e6 + 0.03))


def test_searches_that_show_only_in_the_answer_are_paid_for():
    from google.genai.types import GenerateContentResponse
    from openai.types.responses import ResponseFunctionWebSearch

    search = {"type": "web_search_call", "id": "s", "status": "completed", "action": {"type": "search", "query": "a"}}
    ResponseFunctionWebSearch.model_validate(search)
    answer = {"output": [search, search], "usage": {"input_tokens": 0, "output_tokens": 0}}
    assert charge("https://api.openai.com/v1/responses", {"model": "gpt-5"}, answer).cost_usd == pytest.approx(0.02)
    grounded = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}
    answer = {"candidates": [grounded], "modelVersion": "gemini-2.5-flash", "usageMetadata": {"promptTokenCount": 0}}
    GenerateContentResponse.model_validate(answer)
    address = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent"
    assert charge(address, {"contents": []}, answer).cost_usd == pytest.approx(0.035)


def test_every_listed_model_costs_what_genai_prices_calculates():
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    dice, checked = random.Random(0), 0
    for provider in (each for each in get_snapshot().providers if each.id in ("openai", "google", "anthropic", "x-ai")):
        for listed in provider.models:
            used, made = dice.choice([100, 300_000]), dice.randrange(1, 5000)
            cached, thought = dice.randrange(used), dice.randrange(made)
            counts = {"input_tokens": used, "output_tokens": made, "cache_read_tokens": cached}
            try:
                price = genai_prices.calc_price(
                    genai_prices.Usage(**counts, output_reasoning_tokens=thought), listed.id
                )
            except LookupError:
                continue
            usage = {
                "prompt_tokens": used,
                "completion_tokens": made,
                "prompt_tokens_details": {"cached_tokens": cached},
            }
            usage["completion_tokens_details"] = {"reasoning_tokens": thought}
            ours = charge("http://localhost/chat/completions", {"model": listed.id}, {"choices": [], "usage": usage})
            assert ours.cost_usd == float(price.total_price), listed.id
            checked += 1
    assert checked > 100


BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"


def test_a_price_follows_the_seller_and_the_tier_and_is_never_guessed():
    claude_id = "global.anthropic.claude-haiku-4-5-20251001-v1%3A0"
    assert charge(f"{BEDROCK}/{claude_id}/invoke", {"messages": []}, claude()).cost_usd == pytest.approx(0.00555)
    answer = chat("gpt-5", prompt_tokens=0, completion_tokens=1000, total_tokens=1000)
    address = "https://api.openai.com/v1/chat/completions"
    costs = [
        charge(address, {"model": "gpt-5"}, answer | {"service_tier": tier})[2] for tier in ("default", "priority")
    ]
    assert costs == pytest.approx([0.01, 0.02])
    assert charge("http://localhost/v1/chat/completions", {"model": "own"}, answer | {"model": "own"}) == (
        0,
        1000,
        None,
    )
    assert charge(address, {"model": "gpt-5"}, answer | {"usage": {"units": 3}}) == (None, None, None)


@pytest.mark.parametrize(
    ("address", "sent", "answer"),
    [
        (
            f"{BEDROCK}/meta.llama3-8b-instruct-v1:0/invoke",
            {"prompt": "a"},
            {"generation": "b", "prompt_token_count": 7, "generation_token_count": 0, "stop_reason": "stop"},
        ),
        (f"{BEDROCK}/amazon.titan-embed-text-v2:0/invoke", {"inputText": "a"}, {"inputTextTokenCount": 7}),
        ("http://localhost/api/embed", {"model": "m", "input": "a"}, {"embeddings": [], "prompt_eval_count": 7}),
        ("http://localhost/api/generate", {"model": "m"}, {"response": "b", "done": True, "prompt_eval_count": 7}),
        (
            "http://localhost/v1/completions",
            {"model": "m"},
            {"choices": [{"text": "b"}], "usage": {"prompt_tokens": 7}},
        ),
    ],
)
def test_plainer_apis_are_counted(address, sent, answer):
    assert charge(address, sent, answer)[:2] == (7, 0)


def test_an_unpriced_embedding_names_its_model(project, model):
    model.trouble = lambda request: "embeddings" in request.path and (200, {"usage": {"prompt_tokens": 1}})
    code = ASK + (
        "def run(text):\n    body = json.dumps({'model': 'own-vectors', 'input': text}).encode()\n"
        "    urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/embeddings', body)\n    return ask(text)"
    )
    project.write({"bot.py": code, "suite.yaml": suite(1), "gates.yaml": "cost_usd: {max: 1}"})
    advice = "the model `own-vectors` has no known price; add it to `prices`"
    assert advice in project.agentlens(*RUN, "--gates", "gates.yaml", env=model.env).report["gates"][0]["reason"]
    project.write({"suite.yaml": suite(1, extra="defaults: {evaluators: [exact_match, {max_cost_usd: 1}]}")})
    assert advice in project.agentlens(*RUN, env=model.env).stderr
    project.replace("suite.yaml", "defaults:", "prices: {own-vectors: {input: 1, output: 0}}\ndefaults:")
    assert project.agentlens(*RUN, "--gates", "gates.yaml", env=model.env).code == 0


def chunks(pieces):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    events = [head | {"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]} for piece in pieces]
    return [*events, head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}]


def test_parallel_calls_that_all_have_index_0_stay_apart(project, model):
    from openai.types.chat import ChatCompletionChunk

    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in ("refund", "lookup")]
    events = [ChatCompletionChunk.model_validate(event).model_dump(exclude_none=True) for event in chunks(calls)]
    model.trouble = lambda request: (200, sse(events, done=True), {"Content-Type": "text/event-stream"})
    code = (
        "import openai\ndef run(text):\n    list(openai.chat.completions.create(model='m', messages=[], stream=True))"
    )
    forbidden = "defaults: {evaluators: [exact_match, {tool_sequence: {forbidden: [refund]}}]}"
    project.write({"bot.py": code, "suite.yaml": suite(1, extra=forbidden)})
    project.agentlens(*RUN, env=model.env)
    trial = project.trials()["c0"]
    assert [call.name for call in trial.trace.tool_calls] == ["refund", "lookup"] and not trial.scores[1].passed


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.dictionaries(st.text(max_size=2), st.integers(), max_size=2))),
    st.integers(1, 30),
    st.sampled_from(["own", "zero", "none"]),
    st.sampled_from(["first", "every", "never"]),
)
def test_streamed_calls_are_joined_however_they_are_numbered(calls, size, index, ids):
    pieces = []
    for number, (name, arguments) in enumerate(calls):
        text = json.dumps(arguments)
        for start_at in range(0, len(text), size):
            is_named = not start_at or ids == "every"
            piece = {"function": {"arguments": text[start_at : start_at + size], "name": name if is_named else None}}
            piece |= {"id": f"call_{number}"} if is_named and ids != "never" else {}
            pieces.append(piece | ({} if index == "none" else {"index": number * (index == "own")}))
    answer = read_answer(WIRES["chat"], b"".join(sse(chunks(pieces))), "text/event-stream")
    assert [(tool.name, tool.arguments) for tool in answer.tools] == calls


_KEYS = "choices message delta usage content output steps status done type candidates parts response event_type text"
_JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(_KEYS.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=3),
)


@given(_JSON.map(lambda data: json.dumps(data).encode()) | st.binary())
def test_no_answer_makes_a_reader_raise(body):
    for wire in WIRES.values():
        for kind in ("application/json", eventstream.CONTENT_TYPE):
            answer = read_answer(wire, body, kind)
            assert isinstance(answer.text, str) and len(Prices({}).charge(answer.usage, "", "gpt-5")) == 3


@pytest.mark.parametrize(
    ("fields", "is_stateless"),
    [
        ({"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}, False),
        ({"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]}, False),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, False),
        ({"tools": [{"type": "mcp", "server_url": "https://example.com"}]}, False),
        ({"previous_interaction_id": "a"}, False),
        ({"tools": [{"type": "function", "name": "mcp_container"}, {"type": "web_search"}]}, True),
    ],
)
def test_a_request_that_may_use_state_on_the_server_is_known(fields, is_stateless):
    assert (
        Request("POST", "http://localhost/v1/responses", {}, json.dumps(fields).encode()).is_stateless == is_stateless
    )


def test_an_answer_that_made_a_container_is_never_shared(project, model):
    container = {"expires_at": "2030-01-01T00:00:00Z"}
    model.trouble = lambda request: (200, claude(container=container | {"id": str(time.monotonic_ns())}))
    code = (
        "import anthropic\ndef run(text):\n"
        "    return anthropic.Anthropic().messages.create(model='m', max_tokens=9, messages=[]).container.id"
    )
    start(project, {"bot.py": code}, cases=0, more="  - {id: a, input: a}")
    assert project.agentlens(*CHECK, env=model.env).report["model_calls"]["shared"] == 0
    assert project.trials(1)["a"].trace.output != project.trials(2)["a"].trace.output


def test_geminis_retry_delay_is_honoured(project, model):
    times, wait = [], {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.9s"}
    refusal = [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [wait]}}]
    model.trouble = lambda request: times.append(time.monotonic()) or (len(times) == 1 and (429, refusal))
    project.write({"a.md": "Shout.", "suite.yaml": suite(1, "{prompt: a.md}", "model: gemini:gemini-2.5-flash")})
    project.agentlens(*RUN, env=model.env)
    assert project.trials()["c0"].passed and times[1] - times[0] >= 0.9
