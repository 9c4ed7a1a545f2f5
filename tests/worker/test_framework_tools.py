"""The frameworks that `make test` has. `make test-frameworks` tries them all."""

import pytest
import yaml
from docs.examples import BLOCKS

from agentlens.starter.finding import find_agents

APP = """
from agents import Agent, function_tool

@function_tool(name_override="lookup")
def look_up(order: str) -> str:
    return "found"

agent = Agent("Clerk", tools=[look_up])
"""


def run(project, model, app, **suite):
    suite.setdefault("cases", [{"id": "one", "input": "a"}, {"id": "two", "input": "b"}])
    project.write({"app.py": app, "suite.yaml": yaml.safe_dump(suite)})
    return project.agentlens("run", "suite.yaml", env=model.env | {"OPENAI_AGENTS_DISABLE_TRACING": "1"})


def test_a_listed_tool_is_recorded_once_and_under_its_listed_name(project, model):
    run(project, model, APP, agent="app:agent", tools=["app:look_up"])
    assert [(call.name, call.result) for call in project.trials()["one"].trace.tool_calls] == [("look_up", "found")]


def test_a_case_of_one_turn_has_a_session_of_its_own(project, model):
    run(project, model, "def chat(question, session_id):\n    return session_id", agent="app:chat")
    assert len({trial.trace.output for trial in project.trials().values()} - {None, ""}) == 2


GRAPH = """
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

@tool
def lookup_order(order: str) -> str:
    "Looks it up."
    return "shipped"

@tool
def refund(order: str) -> str:
    "Pays."

agent = RunnableLambda(lambda question: lookup_order.invoke({"order": question}))
"""


def test_the_suite_in_the_docs_runs(project, model):
    suite = yaml.safe_load(BLOCKS["frameworks#frameworks"])
    run(project, model, GRAPH, **suite)
    assert project.trials()["status"].passed


def test_what_nothing_would_use_is_refused(project, model):
    suite = yaml.safe_load(BLOCKS["frameworks#frameworks"])
    misspelt = run(project, model, GRAPH, **suite | {"side_effects": ["refnud"]})
    assert misspelt.code == 2 and "did you mean `refund`?" in misspelt.stderr
    unused = run(project, model, GRAPH, **suite, params={"temperature": 0})
    assert unused.code == 2 and "nothing would use the suite's `params`" in unused.stderr


def test_no_real_tool_runs_while_a_guarded_name_is_unknown(project, model):
    app = """
        from langchain_core.tools import tool
        def run(question):
            @tool("pay")
            def refund(order: str) -> str:
                "Pays."
                open("paid", "w")
            return refund.invoke({"order": question})
    """
    run(project, model, app, agent="app:run", side_effects=["refund"])
    assert "no known tool" in project.trials()["one"].trace.error and not (project.root / "paid").exists()


def test_the_agent_that_is_found_is_the_one_that_the_others_serve(project):
    project.write(
        {
            "src/shop/desk.py": """
                import re
                from agents import Agent as A
                from shop.billing import agent
                pattern = re.compile("a")
                def front_desk():
                    desk = A("Desk", handoffs=[agent])
                    return desk
            """,
            "src/shop/billing.py": "import agents\nagent = agents.Agent('Billing')",
            "examples/crew.py": "from crewai import Crew, Task\ncrew = Crew(tasks=[Task('{topic} in {year}')])",
            "broken.py": "import dspy\n(",
            "env/pyvenv.cfg": "",
            "env/lib.py": "import dspy\nagent = dspy.Predict('a -> b')",
        }
    )
    found = [(each.target, each.inputs) for each in find_agents(project.root)]
    assert found == [
        ("shop.desk:front_desk", ()),
        ("shop.billing:agent", ()),
        ("examples.crew:crew", ("topic", "year")),
    ]


NAMESAKE = """
class Ledger:
    def refund(self): ...
"""
NESTED = """
def run(question):
    def refund():
        open(PAID, "w")
    return refund()
"""
METHOD = """
class Payments:
    def refund(self):
        open(PAID, "w")

def run(question):
    return Payments().refund()
"""
MCP = "import mcp.client.session\n"


@pytest.mark.parametrize(
    ("app", "said"),
    [(NAMESAKE + NESTED, "inside a function"), (MCP + NESTED, "inside a function"), (MCP + METHOD, "has side effects")],
    ids=["nested, with a namesake", "nested, with MCP", "method, with MCP"],
)
def test_a_guard_never_misses_the_function_of_its_name(project, model, app, said):
    result = run(project, model, app.replace("PAID", "'paid'"), agent="app:run", side_effects=["refund"])
    assert said in result.output and not (project.root / "paid").exists()


@pytest.mark.parametrize("base", [NESTED, NAMESAKE + METHOD], ids=["nested", "two of a name"])
def test_nor_on_a_base_that_the_change_has_mended(project, base):
    paid = project.root.parent / "paid"
    suite = {"agent": "app:run", "side_effects": ["refund"], "cases": [{"id": "one", "input": "a"}]}
    project.commit({"app.py": base.replace("PAID", repr(str(paid))), "suite.yaml": yaml.safe_dump(suite)})
    project.write({"app.py": METHOD.replace("PAID", repr(str(paid)))})
    result = project.agentlens("check", "suite.yaml", "--base", "main")
    assert "`refund`" in result.output and not paid.exists(), result.output
