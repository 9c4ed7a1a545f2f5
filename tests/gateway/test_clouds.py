"""Bedrock, Vertex, Ollama and Gemini's other forms, through their own SDKs; signatures and proxies."""

import json
from pathlib import Path

import cloud_agent
import pytest
from botocore.validate import validate_parameters
from cloud_server import BEDROCK, Cloud
from model_server import Model
from shops import CHECK, start, suite

from agentlens.gateway.wire import eventstream

RUN = ("run", "suite.yaml")
AGENT = Path(cloud_agent.__file__).read_text()
IN_TURN = "concurrency: 1\ntimeout_s: 200\n"
FORBIDDEN = "defaults: {evaluators: [exact_match, {tool_sequence: {forbidden: [lookup]}}]}\n"


@pytest.fixture
def cloud():
    with Cloud() as server:
        yield server


def test_every_clouds_sdk_is_traced_and_replays_without_a_call(project, cloud):
    ways = len(cloud_agent.WAYS)
    prices = "prices: {'qwen3:8b': {input: 1, output: 1}}"
    project.write({"bot.py": AGENT, "suite.yaml": suite(ways, extra=IN_TURN + FORBIDDEN + prices)})
    for experiment, mode in enumerate(("record", "replay"), 1):
        result = project.agentlens(*RUN, "--cassette", "calls.jsonl", "--cassette-mode", mode, env=cloud.env)
        trials = project.trials(experiment)
        for case, trial in trials.items():
            trace, tokens = trial.trace, 2 * (101 + 2 * int(case[1:]))
            assert (trace.output, trace.steps, trace.tokens) == (case.upper(), 2, tokens), (case, trace)
            (call,) = trace.tool_calls
            assert (call.name, call.arguments) == ("lookup", {"order": case}) and f"found {case}" in str(call.result)
            assert trace.cost_usd > 0 and trace.model_calls[1].text == case.upper() and not trace.unseen
            assert [score.passed for score in trial.scores] == [True, False]
        assert (len(trials), len(cloud.requests)) == (ways, 2 * ways), result.output
    assert [trials[case].trace.model_calls[0].reasoning for case in ("c0", "c1", "c12", "c13")] == ["Hm."] * 4


def test_signed_calls_are_shared_though_no_two_signatures_are_alike(project, cloud):
    start(project, {"bot.py": AGENT}, cases=2, extra=IN_TURN)
    result = project.agentlens(*CHECK, env=cloud.env)
    assert (result.code, len(cloud.requests), result.report["model_calls"]["shared"]) == (0, 4, 4)


SIGNED_CHAT = """
import json, os, requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
def run(text):
    body = json.dumps({"model": "gpt-4o-mini", "stream": True, "messages": [{"role": "user", "content": text}]})
    base = os.environ["OPENAI_BASE_URL"] if text == "c1" else os.environ["CLOUD"] + "/openai/v1"
    request = AWSRequest("POST", base + "/chat/completions", {"content-type": "application/json"}, body)
    SigV4Auth(Credentials("AKIDEXAMPLE", "secret-of-the-loopback-model"), "bedrock", "us-east-1").add_auth(request)
    lines = requests.post(request.url, body, headers=dict(request.headers)).text.split("data: ")[1:-1]
    return "".join(json.loads(line)["choices"][0]["delta"].get("content", "") for line in lines)
"""


def test_a_signed_stream_passes_unchanged_and_one_for_our_address_is_signed_again(project, cloud):
    project.write({"bot.py": SIGNED_CHAT, "suite.yaml": suite(2, extra=IN_TURN)})
    project.agentlens(*RUN, env=cloud.env | {"OPENAI_BASE_URL": f"{cloud.url}/openai/v1"})
    assert [trial.passed for trial in project.trials().values()] == [True, True]
    assert [b"stream_options" in request.body for request in cloud.requests] == [False, False]
    without_keys = project.agentlens(*RUN, "--case", "c0", "--model", "other", env={"CLOUD": cloud.url})
    assert without_keys.code == 2 and "AWS_SECRET_ACCESS_KEY" in without_keys.stderr


def test_the_model_is_swapped_in_every_api(project, cloud):
    project.write({"bot.py": AGENT, "suite.yaml": suite(len(cloud_agent.WAYS), extra=IN_TURN)})
    project.agentlens(*RUN, "--model", "other-v1:0", env=cloud.env)
    assert [case for case, trial in project.trials().items() if not trial.passed] == []
    for request in cloud.requests:
        assert "/other-v1%3A0" in request.path or request.json["model"] == "other-v1:0"
        assert not any(name in request.path for name in ("nova", "haiku", "flash"))


def test_a_prompt_reaches_converse_in_its_own_shape_and_signed(project, cloud):
    settings = "model: bedrock:us.amazon.nova-lite-v1:0\nparams: {max_tokens: 9, stop: END, top_k: 5}"
    project.write({"a.md": "Shout.", "suite.yaml": suite(1, "{prompt: a.md}", settings)})
    project.agentlens(*RUN, env=cloud.env | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url})
    (request,) = cloud.requests
    validate_parameters(request.json | {"modelId": "m"}, BEDROCK.operation_model("Converse").input_shape)
    assert request.json["inferenceConfig"] == {"maxTokens": 9, "stopSequences": ["END"]}
    assert project.trials()["c0"].passed and request.path == "/model/us.amazon.nova-lite-v1%3A0/converse"


def test_a_key_in_a_binary_stream_stays_out_of_the_cassette(project, cloud):
    secret = "tok-5f3a9c1e7b2d4f6a8c0e"
    cloud.reply = lambda text, request: f"123456789{secret}"
    project.write({"bot.py": AGENT, "suite.yaml": suite(4, extra=IN_TURN)})
    project.agentlens(*RUN, "--case", "c3", "--cassette", "calls.jsonl", env=cloud.env | {"SHOP_TOKEN": secret})
    last = json.loads((project.root / "calls.jsonl").read_text().splitlines()[-1])
    assert last["content_type"] == eventstream.CONTENT_TYPE and "[redacted]" in str(last["response"])


# The model on 127.0.0.1 plays the proxy, and answers in the place of the one on 127.0.0.2.
THROUGH_PROXY = """
import asyncio, json, os, urllib.request
import aiohttp, httpx2, openai, requests
def run(text):
    url, proxy = os.environ["CLOUD"] + "/v1/chat/completions", os.environ["OWN_PROXY"]
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    def sdk(**options):
        client = openai.OpenAI(api_key="key", http_client=httpx2.Client(proxy=proxy), **options)
        return client.chat.completions.create(**body).model_dump()
    async def in_session():
        async with aiohttp.ClientSession(proxy=proxy) as session, session.post(url, json=body) as response:
            return await response.json()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy}))
    ways = [
        lambda: sdk(base_url=os.environ["CLOUD"] + "/v1"),
        sdk,
        lambda: requests.post(url, json=body, proxies={"http": proxy}).json(),
        lambda: asyncio.run(in_session()),
        lambda: json.load(opener.open(url, json.dumps(body).encode())),
    ]
    return ways[int(text[1:])]()["choices"][0]["message"]["content"]
"""


def test_a_clients_own_proxy_is_used_with_its_login(project, model):
    with Model(host="127.0.0.2") as far:
        project.write({"bot.py": THROUGH_PROXY, "suite.yaml": suite(5, extra=IN_TURN)})
        env = {"CLOUD": far.url, "OPENAI_BASE_URL": f"{far.url}/v1", "OWN_PROXY": model.url.replace("//", "//me:pw@")}
        project.agentlens(*RUN, env=env)
    traces = [trial.trace for trial in project.trials().values()]
    assert [(trace.output, trace.steps, trace.tokens > 0) for trace in traces] == [(f"C{n}", 1, True) for n in range(5)]
    seen = [(request.headers["Host"], request.headers["Proxy-Authorization"]) for request in model.requests]
    assert seen == [(far.url.removeprefix("http://"), "Basic bWU6cHc=")] * 5 and not far.requests


@pytest.mark.parametrize("is_exempt", [False, True])
def test_a_proxy_in_an_env_file_is_used(project, model, is_exempt):
    with Model(host="127.0.0.2") as far:
        exempt = "127.0.0.2" if is_exempt else "example.com"
        settings = f"http_proxy={model.url}\nno_proxy={exempt}\nOPENAI_BASE_URL={far.url}/v1"
        files = {"a.md": "Shout.", "ci.env": settings, "suite.yaml": suite(1, "{prompt: a.md}", "model: openai:m")}
        project.write(files)
        project.agentlens(*RUN, "--env-file", "ci.env")
    assert project.trials()["c0"].passed and (len(model.requests), len(far.requests)) == (not is_exempt, is_exempt)
