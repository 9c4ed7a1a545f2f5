"""`make test-frameworks`: each framework's real package, with its default settings, against a loopback model."""

import json
import socket
import subprocess
import time

import pytest
import yaml
from frameworks.conftest import APPS, INSTALLED
from shops import CHECK

OBJECTS = [
    "langchain",
    "langgraph",
    "pydantic_ai",
    "openai_agents",
    "crewai",
    "llama_index",
    "dspy",
    "smolagents",
    "adk",
    "agno",
]
SUBJECTS = {name: {"agent": "app:agent"} for name in (*OBJECTS, "mcp")} | {
    "pydantic_ai": {"agent": "app:agent", "deps": "app:make_deps"},
    "adk": {"agent": "app:root_agent"},
    "litellm": {"agent": "app:agent", "tools": ["app:lookup_order"]},
    "vercel": {"agent": {"command": ["node", "app.mjs"]}, "carry": ["node_modules"]},
}
# The others catch a tool's exception and tell the model, which here passes it on to the customer.
CRASH = {"langchain", "langgraph", "pydantic_ai", "adk", "litellm", "mcp"}
HANDOFFS = {"openai_agents": ["Triage", "Orders"], "adk": ["triage", "orders"]}


def looks_up(*orders):
    return {"tool_sequence": {"tools": [{"name": "lookup_order", "arguments": {"order_id": it}} for it in orders]}}


def case(name, order, *evaluators, **more):
    return {"id": name, "input": f"Where is order {order}?", "evaluators": [*evaluators, looks_up(order)], **more}


CASES = [case("number", "1001", {"contains": "1001"}), case("status", "1002", {"contains": "delayed"})]


def write_suite(shop, name, cases, **more):
    shop.project.commit({"suite.yaml": yaml.safe_dump({**SUBJECTS[name], "cases": cases, **more})})


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_refactor_passes_and_a_lost_instruction_and_a_tool_bug_are_named(app, name):
    shop, file = app(name), "app.mjs" if name == "vercel" else "shop.py"
    write_suite(shop, name, CASES)

    def check(old, new):
        shop.project.git("checkout", "--", file)
        shop.project.replace(file, old, new)
        return shop.agentlens(*CHECK)

    refactor = check("STATUSES", "STATUS_OF_ORDER")
    assert refactor.code == 0 and refactor.named("metrics", "pass_rate")["candidate"] == 1, refactor.output
    # The sides share their calls, so the server answered each once.
    traces = [trial.trace for trial in shop.project.trials().values()]
    assert sum(trace.tokens for trace in traces) == shop.clerk.tokens
    for trace in traces:
        (call,) = [call for call in trace.tool_calls if call.name not in trace.plumbing]
        assert list(call.arguments) == ["order_id"] and call.only_asked == (name == "vercel")
        assert [agent.name for agent in trace.agents] == HANDOFFS.get(name, [])
    assert "held-by-the-deps" not in shop.project.written()

    lost = check(" Always quote the order number.", "")
    assert (lost.code, lost.cases("regressed")) == (1, ["number"]), lost.output
    bug = check('"1002"', '"2002"')
    assert (bug.code, bug.cases("regressed")) == (1, ["status"]), bug.output


@pytest.mark.parametrize("name", SUBJECTS)
def test_explore_finds_what_a_raising_tool_does(app, name):
    shop = app(name)
    properties = ["no_error"] if name in CRASH else [{"not_regex": "unavailable|error occurred"}]
    write_suite(shop, name, CASES[:1], properties=properties)
    result = shop.agentlens("explore", "suite.yaml", "--max-trials", "30")
    assert result.code == 1 and "lookup_order: raises" in result.output, result.output


@pytest.mark.parametrize("name", [*OBJECTS, "mcp", "litellm"])
def test_mocks_guards_and_conversations_need_no_list_of_tools(app, name):
    shop = app(name)
    mocked = case("mocked", "1001", {"exact_match": "Order 1001 is lost."}, mocks={"lookup_order": {"returns": "lost"}})
    guarded = {"id": "guarded", "input": "Refund order 1001", "evaluators": ["no_error"]}
    talk = case("talk", "1002", turns=["And now?"])
    talk["evaluators"] = [{"exact_match": "Order 1002 is delayed."}, looks_up("1002", "1002")]
    write_suite(shop, name, [mocked, guarded, talk], side_effects=["refund"], tools=[])
    result, trials = shop.agentlens("run", "suite.yaml"), shop.project.trials()
    assert trials["mocked"].passed and trials["talk"].passed, result.output
    assert "`refund` has side effects, so it did not run" in trials["guarded"].trace.error


@pytest.mark.parametrize("name", OBJECTS)
def test_init_finds_the_agent_and_writes_a_suite_that_runs(app, name):
    shop = app(name)
    assert f"Found the agent {SUBJECTS[name]['agent']}." in shop.agentlens("init", "--action", "a/b@c").stdout
    result = shop.agentlens("run", "suites/starter.yaml")
    assert result.named("metrics", "pass_rate")["candidate"] == 1, result.output


def run_each_form(shop, cases):
    glue = "import app\n\ndef run(given):\n    return app.FORMS[given['form']](given['question'])\n"
    python = f"{shop.env['VIRTUAL_ENV']}/bin/python"
    listing = [python, "-c", "import app, json; print(json.dumps(list(app.FORMS)))"]
    forms = json.loads(subprocess.check_output(listing, cwd=shop.project.root, env=shop.env).splitlines()[-1])
    cases = [
        each | {"id": f"{form}: {each['id']}", "input": {"form": form, "question": f"{each['input']} ({form})"}}
        for form in forms
        for each in cases
    ]
    shop.project.commit({"glue.py": glue, "suite.yaml": yaml.safe_dump({"agent": "glue:run", "cases": cases})})
    shop.agentlens("run", "suite.yaml")
    trials = shop.project.trials()
    assert len(trials) == len(cases)
    failed = {name: trial for name, trial in trials.items() if not trial.passed}
    return [f"{name}: {it.trace.error or it.unscored or it.failed_checks}" for name, it in failed.items()]


@pytest.mark.parametrize("name", [*OBJECTS, "litellm"])
def test_a_function_may_return_any_result_or_stream(app, name):
    reply = {"regex": r'^(\{"answer": ?")?Order 1001 is shipped\.("\})?$'}
    assert run_each_form(app(name), [case("reply", "1001", reply)]) == []


@pytest.fixture
def orders_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([INSTALLED / "python/bin/python", "-B", "mcp_server.py", str(port)], cwd=APPS) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"
        server.kill()


def test_a_servers_tools_over_http_are_recorded_mocked_and_faulted_in_each_client(app, orders_url):
    shop = app("mcp_in_frameworks")
    shop.env["ORDERS_URL"] = orders_url
    raising = [{"tool": "lookup_order", "kind": "raises"}]
    cases = [
        case("real", "1001", {"exact_match": "Order 1001 is shipped."}),
        case("mocked", "1001", {"exact_match": "Order 1001 is lost."}, mocks={"lookup_order": {"returns": "lost"}}),
        case("faulted", "1001", {"contains": "service unavailable"}, faults=raising),
    ]
    assert run_each_form(shop, cases) == []


STATES = """
from typing import TypedDict
import dspy
from langchain_core.documents import Document
from langgraph.graph import START, StateGraph

def graph(reply, writes):
    builder = StateGraph(TypedDict("State", {"question": str, "notes": list, reply: str}))
    builder.add_node("find", lambda state: {"notes": ["Returns take 30 days."]})
    builder.add_node("write", lambda state: {reply: "Ask us."} if writes else {})
    return builder.add_edge(START, "find").add_edge("find", "write").compile()

def joker():
    builder = StateGraph(TypedDict("State", {"question": str, "joke": str}))
    return builder.add_node("tell", lambda state: {"joke": "30 days"}).add_edge(START, "tell").compile()

ASKED = {"question": "How long?"}
FORMS = {
    "state": lambda: graph("summary", True).invoke(ASKED),
    "no reply": lambda: graph("summary", False).invoke(ASKED),
    "updates": lambda: graph("summary", True).stream(ASKED),
    "values": lambda: graph("summary", True).astream(ASKED, stream_mode="values"),
    "described": lambda: {"output": graph("summary", True).invoke(ASKED), "steps": 2},
    "documents": lambda: {"summary": "Ask us.", "found": [Document("Returns take 30 days.")]},
    "own": lambda: {"summary": "Ask us.", "context": ["Returns take 30 days."]},
    "prediction": lambda: dspy.Prediction(passages=["Returns take 30 days."], summary="Ask us."),
    "answer": lambda: graph("answer", True).stream(ASKED),
    "no answer": lambda: graph("answer", False).invoke(ASKED),
    "one field": lambda: joker().invoke(ASKED),
}

def run(form):
    return FORMS[form]()
"""


def test_no_check_takes_what_the_agent_only_read_for_its_reply(app):
    mixed = ["state", "no reply", "updates", "values", "described", "documents", "own", "prediction"]
    wanted = dict.fromkeys(mixed) | {"answer": False, "no answer": False, "one field": True}
    cases = [{"id": form, "input": form, "evaluators": [{"contains": "30 days"}]} for form in wanted]
    named = [{"contains": "Ask us", "field": "summary"}]
    cases += [{"id": f"{form} by field", "input": form, "evaluators": named} for form in mixed]
    wanted |= {f"{form} by field": form != "no reply" for form in mixed}
    shop = app("langgraph")
    shop.project.commit({"states.py": STATES, "suite.yaml": yaml.safe_dump({"agent": "states:run", "cases": cases})})
    assert shop.agentlens("run", "suite.yaml").code == 3
    trials = shop.project.trials()
    assert {name: trial.passed for name, trial in trials.items()} == wanted
    assert "name the one to check with `field:`" in trials["state"].unscored


AGNO = """
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.tools import tool
import app

class Ledger:
    def refund(self): ...

@tool(name="refund", cache_results=True, cache_dir="cache")
async def pay(order_id: str) -> str:
    "Refund an order."
    open("paid", "w")

def refuse(run_input):
    from agno.exceptions import InputCheckError
    raise InputCheckError("not today")

payer = Agent(model=OpenAIChat(id="gpt-4.1-mini"), tools=[app.lookup_order, pay])
failing = Agent(model=OpenAIChat(id="gpt-4.1-mini"), pre_hooks=[refuse])

def run(question):
    return payer.arun(question) if "Refund" in question else failing.run(question, stream="stream" in question)
"""


def test_agno_guards_a_renamed_tool_caches_no_mock_and_fails_a_run_that_it_gave_up(app):
    refund = {"input": "Refund order 1001", "evaluators": ["no_error"]}
    cases = [refund | {"id": "mocked", "mocks": {"refund": {"returns": "done"}}}, refund | {"id": "guarded"}]
    cases += [{"id": form, "input": form, "evaluators": ["no_error"]} for form in ("result", "stream")]
    shop, suite = app("agno"), {"agent": "glue:run", "side_effects": ["refund"], "cases": cases}
    shop.project.commit({"glue.py": AGNO, "suite.yaml": yaml.safe_dump(suite)})
    result, trials = shop.agentlens("run", "suite.yaml"), shop.project.trials()
    assert [name for name, trial in trials.items() if trial.passed] == ["mocked"], result.output
    assert "has side effects" in trials["guarded"].trace.error
    assert "not today" in trials["result"].trace.error and "not today" in trials["stream"].trace.error
    assert not (shop.project.root / "paid").exists() and not list(shop.project.root.glob("cache/**/*.json"))
