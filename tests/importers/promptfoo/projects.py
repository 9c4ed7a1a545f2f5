"""The promptfoo projects in this folder, the model that they ask, and their verdicts in AgentLens."""

import json
import re
import shutil
import string
from pathlib import Path

from model_server import Model

from agentlens.suite.load import load_suite

FOLDER = Path(__file__).parent
NAMES = sorted(config.parent.name for config in FOLDER.glob("*/promptfooconfig.yaml"))
RECORDED = FOLDER / "verdicts.json"
"""What the real promptfoo said: by project, a mapping for each provider and prompt, of descriptions to verdicts."""
SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens")


def _reply(text, request):
    if text == "Parameters?":
        return " ".join(f"{name}={request[name]}" for name in SAMPLING if name in request)
    if text.startswith("Recall"):
        return "|".join(message["content"] for message in request["messages"])
    if request["model"] != "gpt-4.1":
        return text.removeprefix("Shout: ").upper()
    is_good = "SUNNY" in json.dumps(request["messages"])
    # promptfoo's g-eval first asks for steps, and then for a score from 0 to 10.
    best = 8 if re.search("0 to 10", json.dumps(request["messages"])) else 0.8
    verdict = {"reason": "read", "pass": is_good, "score": best * is_good, "category": "C" if is_good else "D"}
    return json.dumps({"steps": ["Read it"]} | verdict)


class ProjectModel(Model):
    """Answers in capitals, judges in favour of sunshine, and embeds a text as its letter counts."""

    def __init__(self):
        super().__init__(_reply)

    def answer(self, request):
        if not request.path.endswith("/embeddings"):
            return super().answer(request)
        texts = [request.json["input"]] if isinstance(request.json["input"], str) else request.json["input"]
        counts = [[text.lower().count(letter) for letter in string.ascii_lowercase] for text in texts]
        rows = [{"index": index, "embedding": each} for index, each in enumerate(counts)]
        return 200, {"data": rows, "usage": {"prompt_tokens": 1, "total_tokens": 1}}


def import_into(project, name):
    """The suites, in the order of promptfoo's columns."""
    shutil.copytree(FOLDER / name, project.root, dirs_exist_ok=True)
    result = project.agentlens("import", "promptfoo", ".", "--out", "evals/suite.yaml")
    assert result.code == 0, result.output
    written = [line.removeprefix("Wrote ") for line in result.stdout.splitlines() if line.startswith("Wrote ")]
    return [name for name in written if name.endswith(".yaml") and ".cases" not in name]


def verdicts_in_agentlens(project, name, model):
    columns = []
    for number, suite in enumerate(import_into(project, name), 1):
        result = project.agentlens("run", suite, env=model.env)
        assert result.code in (0, 1), result.output
        trials, column = project.trials(number), {}
        for case in load_suite(project.root / suite).cases:
            column.setdefault(case.description, []).append(trials[case.id].passed)
        columns.append(column)
    return columns
