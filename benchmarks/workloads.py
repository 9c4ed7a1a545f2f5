"""The same work, written for AgentLens and for each peer in its fastest ordinary setting."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

AGENTS = {
    "trivial": "def run(text):\n    return text.upper()\n",
    "async": "import asyncio\nasync def run(text):\n    await asyncio.sleep(0.1)\n    return text.upper()\n",
    "uneven": (
        "import random, time\ndef run(text):\n"
        "    time.sleep(random.Random(text).expovariate(1))\n    return text.upper()\n"
    ),
    "sync": "import time\ndef run(text):\n    time.sleep(0.1)\n    return text.upper()\n",
}

_PYDANTIC = """
import json
from pydantic import TypeAdapter
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected
from bot import run
if {trivial}:  # A sync task would go through a thread pool.
    async def run(text, call=run):
        return call(text)
cases = [Case(name=c["id"], inputs=c["input"], expected_output=c["expected"]) for c in map(json.loads, open("cases.jsonl"))]
dataset = Dataset(name="work", cases=cases, evaluators=[EqualsExpected(), Contains(value="CASE")])
report = dataset.evaluate_sync(run, max_concurrency={concurrency}, progress=False)
open("report.json", "wb").write(TypeAdapter(type(report)).dump_json(report))
assert report.averages().assertions == 1
"""
_INSPECT = """
import inspect, json
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes, match
from inspect_ai.solver import generate, solver
@solver
def agent():
    from bot import run
    async def solve(state, generate):
        output = run(state.input_text)
        state.output = ModelOutput.from_content("bot", await output if inspect.isawaitable(output) else output)
        return state
    return solve
samples = [Sample(c["input"], target=c["expected"]) for c in map(json.loads, open("cases.jsonl"))]
model = "openai-api/openai/gpt-4o-mini" if {prompt} else "mockllm/model"
task = Task(samples, solver=generate() if {prompt} else agent(), scorer=[match("exact"), includes()])
(log,) = eval(task, model=model, display="none", max_samples={concurrency}, max_connections={concurrency}, log_realtime=False)
assert log.results.scores[0].metrics["accuracy"].value == 1
"""
_JAVASCRIPT = """
module.exports = class {{
  id() {{ return "bot"; }}
  async callApi(text) {{
    if ({waits}) await new Promise((done) => setTimeout(done, 100));
    return {{ output: text.toUpperCase() }};
  }}
}};
"""


@dataclass(frozen=True)
class Work:
    cases: int
    agent: str
    """A key of AGENTS, or "prompt"."""
    concurrency: int = 4

    def write(self, folder: Path, peers: Path) -> dict[str, list[str]]:
        """Each tool's command. Every one of them fails unless all cases pass."""
        rows = [{"id": f"c{n}", "input": f"case {n}", "expected": f"CASE {n}"} for n in range(self.cases)]
        is_prompt = self.agent == "prompt"
        suite = {
            **(
                {"agent": {"prompt": "prompt.md"}, "model": "openai:gpt-4o-mini"} if is_prompt else {"agent": "bot:run"}
            ),
            "concurrency": self.concurrency,
            "defaults": {"evaluators": ["exact_match", {"contains": "CASE"}]},
            "cases": "cases.jsonl",
        }
        promptfoo = {
            "prompts": ["{{input}}"],
            "providers": ["openai:chat:gpt-4o-mini" if is_prompt else "file://bot.cjs"],
            "defaultTest": {
                "assert": [{"type": "equals", "value": "{{expected}}"}, {"type": "contains", "value": "CASE"}]
            },
            "tests": [{"vars": row} for row in rows],
        }
        files = {
            "cases.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
            "bot.py": AGENTS.get(self.agent, ""),
            "bot.cjs": _JAVASCRIPT.format(waits=json.dumps(self.agent != "trivial")),
            "prompt.md": "{{ input }}",
            "suite.json": json.dumps(suite),
            "gates.yaml": "pass_rate: {min: 1}",
            "promptfoo.json": json.dumps(promptfoo),
            "with_pydantic.py": _PYDANTIC.format(concurrency=self.concurrency, trivial=self.agent == "trivial"),
            "with_inspect.py": _INSPECT.format(concurrency=self.concurrency, prompt=is_prompt),
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        python, quiet = str(peers / "py/bin/python"), ["--no-cache", "--no-table", "--no-progress-bar"]
        return {
            "AgentLens": [
                str(Path(sys.executable).with_name("agentlens")),
                "run",
                "suite.json",
                "--gates",
                "gates.yaml",
            ],
            **({} if is_prompt else {"pydantic-evals": [python, "with_pydantic.py"]}),
            "Inspect": [python, "with_inspect.py"],
            "promptfoo": [
                str(peers / "pf/node_modules/.bin/promptfoo"),
                "eval",
                "-c",
                "promptfoo.json",
                "-j",
                str(self.concurrency),
                *quiet,
            ],
        }
