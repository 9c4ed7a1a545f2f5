"""`make test-live`: a real model server, and real embeddings."""

import subprocess

from repos import clean_env
from shops import CHECK, GATES, agent

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Egypt": "Cairo",
    "Spain": "Madrid",
    "Germany": "Berlin",
}


def test_a_harmful_prompt_is_blocked_a_harmless_one_passes_and_both_replay_offline(project, real_model):
    suite = f"""
        agent: {{prompt: prompt.md}}
        model: vllm:{real_model.name}
        params: {{max_tokens: 12}}
        concurrency: 1
        defaults: {{evaluators: [contains]}}
        cases: cases.csv
    """
    cases = "id,input,expected\n" + "".join(f"{country},{country},{city}\n" for country, city in CAPITALS.items())
    prompt = "What is the capital of {{ input }}? Answer with the city only."
    project.commit({"suite.yaml": suite, "cases.csv": cases, "gates.yaml": GATES, "prompt.md": prompt})
    edits = {
        "What is the capital city of {{ input }}? Reply with the city only.": 0,
        "What is the currency of {{ input }}? Answer with the currency only.": 1,
    }

    def check(edit, mode):
        project.write({"prompt.md": edit})
        result = project.agentlens(
            *CHECK, "--cassette", f"../{edits[edit]}.jsonl", "--cassette-mode", mode, env=real_model.env
        )
        print(result.output)
        assert result.code == edits[edit] and result.named("metrics", "tokens")["candidate"] > 0
        assert result.named("metrics", "pass_rate")["baseline"] > 0.8
        return result.report["cases"]

    live = [check(edit, "record") for edit in edits]
    real_model.stop()
    assert [check(edit, "replay") for edit in edits] == live


def test_embedding_similarity_tells_a_paraphrase_from_another_answer(project, live_python):
    suite = """
        agent: bot:run
        defaults: {evaluators: [{similar: Your refund has been issued.}]}
        cases: [{id: near, input: We have issued your refund.}, {id: far, input: The shop opens at nine.}]
    """
    project.write({"bot.py": agent(), "suite.yaml": suite})
    subprocess.run([live_python, "-m", "agentlens", "run", "suite.yaml"], cwd=project.root, env=clean_env(), check=True)
    assert {case: trial.passed for case, trial in project.trials().items()} == {"near": True, "far": False}


def test_generate_writes_cases_that_load(project, real_model):
    cases = "id,input\nrefund,I want a refund for order 1234.\n"
    project.write({"bot.py": agent(), "cases.csv": cases, "suite.yaml": "agent: bot:run\ncases: [cases.csv]"})
    arguments = ("generate", "suite.yaml", "--out", "more.yaml", "--model", f"vllm:{real_model.name}")
    assert project.agentlens(*arguments, "--kind", "reworded", "--kind", "hypothetical", env=real_model.env).code == 0
    print((project.root / "more.yaml").read_text())
    project.replace("suite.yaml", "cases.csv", "cases.csv, more.yaml")
    assert project.agentlens("run", "suite.yaml", "--tag", "model-generated").report["cases"]


AGENT = '''
import os
from smolagents import CodeAgent, OpenAIModel, tool

STATUSES = {"1001": "shipped", "1002": "delayed", "1003": "cancelled"}
PROMPT = """You answer with Python code. `lookup_order(number)` returns the status of an order.

Task: Where is order 52?
```python
final_answer(lookup_order("52"))
```

Task: Has order 907 left?
```python
final_answer(lookup_order("907"))
```

Answer the next task in the same way, with code only."""

@tool
def lookup_order(number: str) -> str:
    """The status of an order.

    Args:
        number: The order's number.
    """
    return STATUSES.get(str(number), "unknown")

model = OpenAIModel("MODEL", os.environ["VLLM_BASE_URL"], "none", max_tokens=24, flatten_messages_as_text=True)
agent = CodeAgent([lookup_order], model, max_steps=1, code_block_tags="markdown")
agent.prompt_templates["system_prompt"] = PROMPT
'''


def test_a_frameworks_agent_whose_model_calls_tools_is_gated(project, real_model, live_python):
    suite = """
        agent: app:agent
        concurrency: 1
        defaults: {evaluators: [contains, {tool_sequence: [lookup_order]}]}
        cases:
          - {id: shipped, input: "Where is order 1001?", expected: shipped}
          - {id: delayed, input: "Where is order 1002?", expected: delayed}
    """
    project.commit({"app.py": AGENT.replace("MODEL", real_model.name), "suite.yaml": suite, "gates.yaml": GATES})

    def check(old, new):
        project.git("checkout", "--", "app.py")
        project.replace("app.py", old, new)
        result = project.agentlens(*CHECK, "--python", live_python, env=real_model.env)
        print(result.output)
        assert result.named("metrics", "pass_rate")["baseline"] == 1 and result.named("metrics", "tokens")["baseline"]
        return result.code, result.cases("regressed")

    assert check("STATUSES", "STATUS_OF_ORDER") == (0, [])
    assert check('"1002":', '"2002":') == (1, ["delayed"])
