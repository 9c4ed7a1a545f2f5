"""Unmodified agents get a full trace, and pay once for what both sides ask."""

import shutil
import threading
import time

import pytest
from sdk_agents import NODE, PYTHON
from shops import CHECK, agent, start, suite

RUN = ("run", "suite.yaml")


@pytest.mark.parametrize("name", [*PYTHON, "node"])
def test_tokens_and_tool_calls_are_exact_in_64_trials_at_once(project, model, name):
    if name == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")
    everyone = threading.Barrier(64, timeout=100)
    model.trouble = lambda request: everyone.wait() and None
    target = "{command: [node, bot.mjs]}" if name == "node" else "bot:run"
    start(
        project,
        {"bot.py": PYTHON.get(name, ""), "bot.mjs": NODE},
        cases=64,
        target=target,
        extra="concurrency: 64\nprocesses: 2",
    )
    env = model.env | ({"OWN_ADDRESS": f"{model.url}/v1", "OPENAI_BASE_URL": ""} if name == "openai stream" else {})
    result = project.agentlens(*RUN, env=env)
    assert (result.report["trials"], result.report["model_calls"]["live"]) == (64, 128), result.output
    for case, trial in project.trials().items():
        trace, (call,) = trial.trace, trial.trace.tool_calls
        assert (trial.passed, trace.steps, trace.tokens) == (True, 2, 2 * (101 + 2 * int(case[1:])))
        assert (call.name, call.arguments) == ("lookup", {"order": case}) and f"found {case}" in str(call.result)
        assert trace.cost_usd > 0 and case in str(trace.model_calls[0].messages)


def test_a_refactoring_makes_one_sides_calls_and_both_are_charged(project, model):
    model.delay = 0.05
    start(project, {"bot.py": PYTHON["urllib"]}, extra="concurrency: 1\nrepetitions: 3", cases=4)
    project.replace("bot.py", "messages", "conversation")
    project.replace("bot.py", '"conversation"', '"messages"')
    result = project.agentlens(*CHECK, env=model.env)
    cost, latency = result.named("metrics", "cost_usd"), result.named("metrics", "latency_ms")
    assert (result.code, len(model.requests), result.report["model_calls"]["shared"]) == (0, 24, 24)
    assert cost["baseline"] == cost["candidate"] and min(latency["baseline"], latency["candidate"]) > 100
    assert (
        result.report["spent_usd"] == pytest.approx(12 * cost["candidate"]) == result.report["model_calls"]["saved_usd"]
    )
    assert "24 model calls made, 24 shared, saving $" in result.stdout
    assert project.agentlens(*CHECK, "--no-share", "--fresh", env=model.env).report["model_calls"]["live"] == 48


def test_confirmation_runs_share_nothing(project, model):
    start(project, {"bot.py": PYTHON["urllib"]})
    project.replace("bot.py", "    return ask(", "    return '?' * (text == 'c3') + ask(")
    result = project.agentlens(*CHECK, env=model.env)
    assert result.cases("regressed") == ["c3"]
    assert len(model.requests) == 2 * (result.report["trials"] - 12)


def test_a_stream_replays_offline_without_a_key_and_a_miss_shows_its_diff(project, model):
    model.delay = 0.1
    start(project, {"bot.py": PYTHON["anthropic"]}, cases=2, extra="concurrency: 1")
    project.agentlens(*RUN, "--cassette", "calls.jsonl", env=model.env)
    replay = (*RUN, "--cassette", "calls.jsonl", "--cassette-mode", "replay")
    assert project.agentlens(*replay).report["model_calls"]["replayed"] == len(model.requests) == 4
    live, replayed = (project.trials(experiment)["c1"].trace for experiment in (1, 2))
    assert (replayed.output, replayed.tool_calls, replayed.tokens) == (live.output, live.tool_calls, live.tokens)
    assert replayed.latency_ms > 200

    project.replace("bot.py", "max_tokens=99", "max_tokens=99, system='Be brief.'")
    missed = project.agentlens(*replay)
    assert missed.code == 3 and '+  "system": "Be brief."' in missed.stderr
    assert project.agentlens(*RUN, "--cassette", "calls.jsonl", env=model.env).report["model_calls"]["live"] == 4


def test_a_request_sent_twice_and_a_whole_check_replay_in_order(project, model):
    answers = iter(range(1000))
    model.reply = lambda text, request: str(next(answers))
    twice = PYTHON["urllib"].partition("def run")[0].replace(', "tools": [{}]', "")
    twice += "def run(text):\n    a, b = (int(ask([{'role': 'user', 'content': text}])) for _ in 'ab')"
    twice += "\n    return text.upper() * (a < b)"
    start(project, {"bot.py": twice}, cases=4)
    project.replace("bot.py", "(a < b)", "(a < b and text != 'c3')")
    recorded = project.agentlens(*CHECK, "--cassette", "../calls.jsonl", "--cassette-mode", "record", env=model.env)
    replayed = project.agentlens(*CHECK, "--cassette", "../calls.jsonl", "--cassette-mode", "replay")
    assert replayed.report["cases"] == recorded.report["cases"] and replayed.cases("regressed") == ["c3"]
    assert replayed.report["model_calls"]["live"] == 0


def test_a_key_that_only_the_gateway_saw_is_written_nowhere(project, model):
    key = "written-into-the-source-0123456789"
    model.reply = lambda text, request: f"your key is {key}"
    code = (
        PYTHON["openai"]
        .replace("OpenAI()", f"OpenAI(api_key={key!r})")
        .replace("    call =", "    print(client.api_key); call =")
    )
    start(project, {"bot.py": code}, cases=1)
    files = ("--cassette", ".agentlens/calls.jsonl", "--markdown", ".agentlens/report.md")
    result = project.agentlens(*RUN, *files, env=model.env)
    assert model.requests[0].headers["Authorization"] == f"Bearer {key}" and "your key is [redacted]" in result.stdout
    assert key[:14] not in project.written() + result.output + str(result.report)


def test_the_gateway_serves_only_its_own_run(project, model):
    code = PYTHON["urllib"].replace(
        'os.environ["OPENAI_BASE_URL"]', 'os.environ["OPENAI_BASE_URL"].replace("/OPENAI", "0/OPENAI")'
    )
    start(project, {"bot.py": code}, cases=1)
    project.agentlens(*RUN, env=model.env)
    assert "403" in project.trials()["c0"].trace.error and not model.requests


def test_another_services_calls_are_left_alone(project, model):
    model.trouble = lambda request: (200, {})
    code = agent(f"httpx.post('{model.url}/v1/messages', json={{'to': text}})", top="import httpx")
    start(project, {"bot.py": code}, cases=2)
    assert project.agentlens(*CHECK).code == 0 and len(model.requests) == 4


def test_a_commands_own_default_address_is_not_displaced(project):
    script = 'echo "${OPENAI_BASE_URL:-own} $(env | grep -c ^ANTHROPIC_BASE)"'
    start(project, {"bot.sh": script}, cases=1, target="{command: [sh, bot.sh]}")
    project.agentlens(*RUN, env={"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b"})
    assert project.trials()["c0"].trace.output == "own 1"


SWALLOWING = (
    PYTHON["urllib"]
    + "\nasking = run\ndef run(text):\n    try: return asking(text)\n    except OSError: return text.upper()"
)


@pytest.mark.parametrize(("status", "code", "passed"), [(503, 3, None), (401, 3, None), (400, 0, False)])
def test_an_outage_is_unscored_and_a_refused_request_fails_whatever_the_agent_makes_of_it(
    project, model, status, code, passed
):
    model.trouble = lambda request: (
        b"c1" in request.body and (status, {"error": {"message": "no"}}, {"Retry-After": "0"})
    )
    project.write({"bot.py": SWALLOWING, "suite.yaml": suite(3)})
    assert project.agentlens(*RUN, env=model.env).code == code
    assert {case: trial.passed for case, trial in project.trials().items()} == {"c0": True, "c1": passed, "c2": True}


ONE_CALL = """
import openai
client = openai.OpenAI(default_headers={"x-route": "old"}, timeout=30)
def ask(text, **more):
    return client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": text}], **more)
def run(text):
    return ask(text).choices[0].message.content
"""


@pytest.mark.parametrize("against", [("--base", "main"), ("--baseline", "baseline")])
def test_a_call_on_another_route_is_another_call(project, model, against):
    model.trouble = lambda request: (
        request.headers["x-route"] == "new" and (200, model.chat({"model": "m", "stream": 0}, "?", None, 1, 1))
    )
    start(project, {"bot.py": ONE_CALL}, cases=2, extra="concurrency: 1")
    project.agentlens(*RUN, "--set-baseline", env=model.env)
    project.replace("bot.py", '"old"', '"new"')
    assert project.agentlens("check", "suite.yaml", *against, env=model.env).cases("regressed") == ["c0", "c1"]


def test_a_stream_that_the_agent_abandons_is_still_counted(project, model):
    speak = model.chat
    model.chat = lambda *given: (time.sleep(0.03) or chunk for chunk in speak(*given))
    start(
        project,
        {"bot.py": ONE_CALL.replace("ask(text).choices[0].message.content", "next(ask(text, stream=True)).id")},
        cases=1,
    )
    project.agentlens(*RUN, env=model.env)
    assert project.trials()["c0"].trace.tokens == 101


def test_a_failure_after_an_outage_is_unscored_even_if_a_later_call_succeeds(project, model):
    model.trouble = lambda request: b"plan" in request.body and (503, {}, {"Retry-After": "0"})
    planning = (
        "    try: ask('plan')\n    except openai.APIError: text = text.replace('c1', 'lost')\n    return ask(text)"
    )
    start(project, {"bot.py": ONE_CALL.replace("    return ask(text)", planning)}, cases=2, extra="concurrency: 1")
    project.agentlens(*RUN, env=model.env)
    assert [trial.passed for trial in project.trials().values()] == [True, None]


def test_an_agent_that_gives_up_during_our_retry_wait_is_not_blamed(project, model):
    model.trouble = lambda request: len(model.requests) == 1 and (429, {}, {"Retry-After": "2"})
    start(project, {"bot.py": ONE_CALL.replace("timeout=30", "timeout=1, max_retries=0")}, cases=1)
    project.agentlens(*RUN, env=model.env)
    assert project.trials()["c0"].passed


def test_a_frameworks_tool_can_be_listed_and_mocked(project, model):
    case = "  - {id: a, input: c1, mocks: {lookup: {returns: mocked}}}"
    start(project, {"bot.py": PYTHON["agents sdk"]}, cases=0, more=case, extra="tools: ['bot:lookup']")
    project.agentlens(*RUN, env=model.env)
    assert [call.result for call in project.trials()["a"].trace.tool_calls] == [
        "mocked"
    ] and b"mocked" in model.requests[1].body
