"""A case that starts mid-conversation, for each kind of agent."""

import sys

import pytest
import yaml

CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
HISTORY = [
    {"role": "user", "content": "a"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "r"},
    {"role": "assistant", "content": "b"},
]
BOT = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

def whole(messages):
    said = "".join(message["content"] for message in messages)
    reply = {"role": "assistant", "content": said}
    return {"output": said, "messages": [{"role": "system", "content": "Be kind."}, *messages, reply]}

def apart(message, history):
    return whole([*history, {"role": "user", "content": message}])

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(whole(json.loads(self.rfile.read(int(self.headers["content-length"]))))).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

if __name__ == "__main__" and sys.argv[1:]:
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
elif __name__ == "__main__":
    print(json.dumps(whole(json.load(sys.stdin))))
"""
CASES = [
    {"id": "one", "history": HISTORY, "input": "c"},
    {"id": "two", "input": [*HISTORY, {"role": "user", "content": "c"}], "turns": ["d"]},
]


@pytest.mark.parametrize(
    "agent",
    [
        "bot:whole",
        "bot:apart",
        {"command": [sys.executable, "bot.py"]},
        {"http": {"start": [sys.executable, "bot.py", "{port}"], "body": "{{ messages }}"}},
    ],
    ids=["list", "history", "command", "service"],
)
def test_the_agent_gets_the_history_whose_calls_are_not_its_own(project, agent):
    project.commit({"bot.py": BOT, "suite.yaml": yaml.safe_dump({"agent": agent, "cases": CASES})})
    result = project.agentlens("run", "suite.yaml")
    assert result.code == 0, result.output
    traces = {case: trial.trace for case, trial in project.trials().items()}
    assert (traces["one"].output, traces["two"].output) == ("arbc", "arbcarbcd")
    assert traces["one"].tool_calls == traces["two"].tool_calls == ()


def test_a_prompt_sends_the_history_once(project, model):
    suite = {"agent": {"prompt": "prompt.md"}, "model": "openai:m", "cases": CASES[1:]}
    project.commit({"prompt.md": "Be kind.", "suite.yaml": yaml.safe_dump(suite)})
    assert project.agentlens("run", "suite.yaml", env=model.env).code == 0
    assert [each["content"] for each in model.requests[-1].json["messages"]] == [
        "Be kind.",
        "a",
        "",
        "r",
        "b",
        "c",
        "C",
        "d",
    ]


def test_a_new_call_of_a_tool_in_the_history_counts_once(project):
    agent = """
        def refund(order):
            return "r"

        def run(messages):
            call = {"id": "c2", "type": "function", "function": {"name": "refund", "arguments": '{"order": 2}'}}
            new = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": refund(2)}]
            return {"output": "", "messages": [{"role": "system", "content": "Be kind."}, *messages, *new]}
    """
    project.commit(
        {"bot.py": agent, "suite.yaml": yaml.safe_dump({"agent": "bot:run", "tools": "bot:refund", "cases": CASES[:1]})}
    )
    assert project.agentlens("run", "suite.yaml").code == 0
    assert [call.arguments for call in project.trials()["one"].trace.tool_calls] == [{"order": 2}]


def test_the_agents_sdk_sends_the_history_as_its_own_items(project, model):
    agent = "import agents\nagents.set_tracing_disabled(True)\nagent = agents.Agent(name='a', model='m')"
    project.commit({"bot.py": agent, "suite.yaml": yaml.safe_dump({"agent": "bot:agent", "cases": CASES[:1]})})
    assert project.agentlens("run", "suite.yaml", env=model.env).code == 0
    sent = [item.get("role") or item["type"] for item in model.requests[-1].json["input"]]
    assert sent == ["user", "function_call", "function_call_output", "assistant", "user"]
    assert project.trials()["one"].trace.tool_calls == ()
