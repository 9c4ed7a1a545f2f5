"""What could not be seen is unknown, never none; and agents that hide nothing are scored as ever."""

import importlib.util
import json

import pytest
from shops import ASK, CHECK, start

from agentlens.worker.model_apis import FREE, MEDIA, TEXT, is_readable, unreadable_kind

RUN = ("run", "suite.yaml")
NO_REFUND = {"tool_sequence": {"forbidden": ["refund"]}}


def suite(target, cases, **more):
    """`cases` maps each id, which is also the input, to its checks."""
    rows = [{"id": name, "input": name, "evaluators": checks} for name, checks in cases.items()]
    return json.dumps({"agent": target, "concurrency": 1, "cases": rows, **more})


def outcomes(project, experiment=1):
    return {case: trial.outcome for case, trial in project.trials(experiment).items()}


HIDING = (
    ASK
    + """
import gzip, http.client, subprocess, requests
BODY = {"model": "m", "messages": [{"role": "user", "content": "c1"}]}
def bare():
    connection = http.client.HTTPConnection(os.environ["OWN"].removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", json.dumps(BODY))
    connection.getresponse().read()
WAYS = {
    "other_api": lambda: requests.post(os.environ["OWN"] + "/v2/chat", json=BODY),
    "redirected": lambda: requests.post(os.environ["OPENAI_BASE_URL"] + "/threads/t/runs", json={"assistant_id": "a"}),
    "zipped": lambda: requests.post(os.environ["OWN"] + "/v1/chat/completions", gzip.compress(b"{}")),
    "bare": bare,
    "odd_answer": lambda: requests.post(os.environ["OWN"] + "/odd/chat/completions", json=BODY),
    "background": lambda: requests.post(os.environ["OWN"] + "/v1/responses", json={"model": "m", "input": "a"}),
    "image": lambda: requests.post(os.environ["OWN"] + "/v1/images/generations", json={"model": "m", "prompt": "a"}),
    "own_service": lambda: requests.post(os.environ["OWN"] + "/cars", json={"model": "estate", "year": 2020}),
}
def run(text):
    answer = ask("c1")
    WAYS[text]()
    return answer
"""
)
UNSEEN = ("other_api", "redirected", "zipped", "bare", "odd_answer", "background")


def hiding(project, model):
    def trouble(request):
        if request.path == "/v1/responses":
            return 200, {"status": "queued", "output": []}
        return b"gpt-4o-mini" not in request.body and (200, {"said": "something"})

    model.trouble = trouble
    cases = {name: [NO_REFUND] for name in (*UNSEEN, "image", "own_service")}
    project.write({"bot.py": HIDING, "suite.yaml": suite("bot:run", cases)})
    return model.env | {"OWN": model.url}


def test_a_call_that_cannot_be_read_leaves_tools_tokens_and_cost_unknown(project, model):
    result = project.agentlens(*RUN, env=hiding(project, model))
    assert outcomes(project) == dict.fromkeys(UNSEEN, "unscored") | {"image": "passed", "own_service": "passed"}
    assert result.code == 3 and "/v2/chat" in result.stderr and "return `tool_calls`" in result.stderr
    known = {
        case: [amount is not None for amount in (trial.trace.steps, trial.trace.tokens, trial.trace.cost_usd)]
        for case, trial in project.trials().items()
    }
    assert known == {name: [False] * 3 for name in UNSEEN} | {"image": [True, True, False], "own_service": [True] * 3}


def test_a_replay_lets_no_model_call_out(project, model):
    env, cassette = hiding(project, model), ("--cassette", "calls.jsonl", "--cassette-mode")
    project.agentlens(*RUN, *cassette, "record", env=env)
    model.requests.clear()
    project.replace("bot.py", "    WAYS[text]()", "    try: WAYS[text]()\n    except Exception: pass")
    project.replace("bot.py", "def run", "try: WAYS['odd_answer']()\nexcept OSError: pass\ndef run")
    project.agentlens(*RUN, *cassette, "replay", env=env)
    assert [request.path for request in model.requests] == ["/cars"]
    assert [case for case, outcome in outcomes(project, 2).items() if outcome != "unscored"] == ["own_service"]


def test_a_replay_lets_no_call_of_an_outputs_script_out(project, model):
    script = """
        import json, os, urllib.request
        body = json.dumps({"model": "gpt-4.1-mini", "messages": [{"role": "user", "content": "a"}]}).encode()
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        json.dump({"one": "a"}, open("out.json", "w"))
    """
    suite = "agent: {outputs: {command: [python, script.py], path: out.json}}\ncases: [{id: one, input: a}]"
    project.commit({"script.py": script, "suite.yaml": suite, "calls.jsonl": ""})
    replay = "--cassette", "calls.jsonl", "--cassette-mode", "replay"
    assert project.agentlens("run", "suite.yaml", *replay, env=model.env).code != 0 and not model.requests
    assert project.agentlens("run", "suite.yaml", env=model.env).code == 0 and model.requests


OTHER_PROTOCOLS = """
import contextlib, os
def run(text):
    address = os.environ["OWN"].removeprefix("http://")
    if text == "websocket":
        import websockets.sync.client
        with contextlib.suppress(websockets.InvalidHandshake), websockets.sync.client.connect(f"ws://{address}/v1/realtime"):
            pass
        return
    import grpc
    from concurrent.futures import ThreadPoolExecutor
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    service = "google.ai.generativelanguage.v1beta.GenerativeService" if text == "grpc" else "shop.Orders"
    with contextlib.suppress(grpc.RpcError), grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        channel.unary_unary(f"/{service}/GenerateContent")(b"")
    server.stop(0)
"""


def test_grpc_and_websockets_to_a_model_are_noticed(project, model):
    model.trouble = lambda request: (404, {})
    cases = {"own_grpc": "passed", "grpc": "unscored"} if importlib.util.find_spec("grpc") else {}
    cases["websocket"] = "unscored"
    project.write({"bot.py": OTHER_PROTOCOLS, "suite.yaml": suite("bot:run", {name: [NO_REFUND] for name in cases})})
    project.agentlens(*RUN, env={"OWN": model.url})
    assert outcomes(project) == cases


def test_with_the_gateway_off_only_what_the_agent_shows_is_known(project, model):
    code = ASK + (
        "def lookup(): ...\ndef cancel(): ...\ndef run(text):\n    lookup()\n"
        "    return {'output': ask(text), 'tool_calls': []} if text == 'reports' else ask(text)"
    )
    cases = {
        "unlisted": [NO_REFUND],
        "listed": [{"tool_sequence": {"forbidden": ["cancel"]}}, {"tool_sequence": ["lookup"]}],
        "caught": [{"tool_sequence": {"forbidden": ["refund", "lookup"]}}],
        "reports": [NO_REFUND],
        "text": [{"contains": "TEXT"}],
        "cost": [{"max_cost_usd": 1}],
    }
    settings = {"gateway": False, "tools": ["bot:lookup", "bot:cancel"]}
    project.write({"bot.py": code, "suite.yaml": suite("bot:run", cases, **settings)})
    assert "gateway: false" in project.agentlens(*RUN, env=model.env).stderr
    passed = dict.fromkeys(("listed", "reports", "text"), "passed")
    assert outcomes(project) == passed | {"unlisted": "unscored", "cost": "unscored", "caught": "failed"}


PROGRAM = (
    ASK
    + """
text = input()
if text in os.environ["AROUND"].split():
    os.environ["OPENAI_BASE_URL"] = os.environ["OWN"]
print("Hello" if text == "hello" else ask(text))
"""
)
COMMAND = {"command": ["python", "bot.py"]}


def test_a_program_whose_calls_all_go_past_the_gateway_passes_no_check_on_them(project, model):
    cases = {"a": [NO_REFUND], "b": [{"max_steps": 3}], "c": [{"no_error": {"tools": True}}], "d": [{"contains": "D"}]}
    project.write({"bot.py": PROGRAM, "suite.yaml": suite(COMMAND, cases)})
    project.agentlens(*RUN, env=model.env | {"AROUND": "a b c d", "OWN": f"{model.url}/v1"})
    assert outcomes(project) == dict.fromkeys("abc", "unscored") | {"d": "passed"}


def test_a_program_that_is_seen_at_work_may_answer_a_case_without_a_model(project, model):
    checks = [NO_REFUND, {"max_steps": 1}]
    start(project, {"bot.py": PROGRAM, "suite.yaml": suite(COMMAND, {"hello": checks, "a": checks, "b": checks})})
    env = model.env | {"AROUND": "", "OWN": f"{model.url}/v1"}
    assert project.agentlens(*CHECK, env=env).code == 0
    project.replace("bot.py", 'os.environ["AROUND"]', '"b"')
    result = project.agentlens(*CHECK, env=env)
    assert result.code == 3 and "`b`" in result.stderr


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("bot:run", "def run(text): return text"),
        (
            "bot:run",
            "import subprocess, agentlens\n@agentlens.tool\ndef refund(): ...\ndef run(text): subprocess.call('true')",
        ),
        (COMMAND, """print('{"output": "a", "tool_calls": []}')"""),
    ],
)
def test_an_agent_without_a_model_is_scored(project, target, code):
    project.write({"bot.py": code, "suite.yaml": suite(target, {"a": [NO_REFUND, {"max_steps": 1}]})})
    project.agentlens(*RUN)
    assert outcomes(project) == {"a": "passed"}


def test_a_function_that_hands_its_work_to_a_program_is_not_taken_at_its_silence(project):
    code = "import subprocess\ndef run(text): return subprocess.getoutput('echo done')"
    project.write({"bot.py": code, "suite.yaml": suite("bot:run", {"a": [NO_REFUND]})})
    assert project.agentlens(*RUN).code == 3


def test_a_gate_does_not_pass_on_the_cases_that_were_seen(project, model):
    env = hiding(project, model)
    cases = {name: ["no_error"] for name in ("own_service", "other_api")}
    project.write({"suite.yaml": suite("bot:run", cases), "gates.yaml": "tokens: {max: 1000}"})
    result = project.agentlens(*RUN, "--gates", "gates.yaml", env=env)
    assert result.code == 1 and "/v2/chat" in result.report["gates"][0]["reason"]


def test_a_call_from_a_thread_that_no_trial_started_lands_in_its_trial(project, model):
    code = ASK.replace('os.environ["OPENAI_BASE_URL"]', 'os.environ["OWN"]') + (
        "import queue, threading\nwork = queue.Queue()\n"
        "def serve():\n    while True: text, back = work.get(); back.put(ask(text))\n"
        "threading.Thread(target=serve, daemon=True).start()\n"
        "def run(text):\n    work.put((text, back := queue.Queue()))\n    return back.get()"
    )
    cases = {name: ["no_error"] for name in ("c1", "c2")}
    project.write({"bot.py": code, "suite.yaml": suite("bot:run", cases, concurrency=2, processes=1)})
    project.agentlens(*RUN, env=model.env | {"OWN": f"{model.url}/v1"})
    assert {case: trial.trace.tokens for case, trial in project.trials().items()} == {"c1": 103, "c2": 105}


@pytest.mark.parametrize(
    ("address", "body", "kind"),
    [
        ("https://api.cohere.com/v1/chat", {"message": "a"}, TEXT),
        ("https://api.replicate.com/v1/predictions", {"version": "a", "input": {}}, TEXT),
        ("https://bedrock-agent-runtime.us-east-1.amazonaws.com/agents/a/agentAliases/b/sessions/c/text", {}, TEXT),
        ("https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/a/invocations", {}, TEXT),
        ("https://api.cohere.com/v2/rerank", {"model": "a", "query": "b"}, MEDIA),
        ("https://api.anthropic.com/v1/messages/count_tokens", {"model": "a", "messages": []}, FREE),
        ("https://api.openai.com/v1/traces/ingest", {"data": [{"model": "a", "input": []}]}, None),
        ("https://api.smith.langchain.com/runs/batch", {"post": [{"model": "a", "messages": []}]}, None),
        ("https://sms.example.com/v1/messages", {"to": "a", "content": "b"}, None),
        ("https://crm.example.com/v1/interactions", {"input": "a"}, None),
        ("https://cars.example.com/model/7/invoke", {"colour": "red"}, None),
    ],
)
def test_a_model_call_is_told_from_any_other(address, body, kind):
    assert not is_readable(address, json.dumps(body).encode())
    assert unreadable_kind(address, json.dumps(body).encode()) == kind
