"""A prompt and a model, on each provider."""

import threading
import time

import pytest
from shops import CHECK, start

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
