"""The promptfoo projects in this folder, the model that they ask, and their verdicts in AgentLens."""

import json
import shutil
import string
from pathlib import Path

from model_server import Model

from agentlens.suite.load import load_suite

FOLDER = Path(__file__).parent
NAMES = sorted(config.parent.name for config in FOLDER.glob("*/promptfooconfig.yaml"))
RECORDED = FOLDER / "verdicts.json"
"""What the real promptfoo said: by project, a mapping for each provider and prompt, of descriptions to verdicts."""


def _reply(text, request):
    if request["model"] != "gpt-4.1":
        return text.removeprefix("Shout: ").upper()
    is_good = "SUNNY" in json.dumps(request["messages"])
    return json.dumps({"reason": "read", "pass": is_good, "score": 0.8 * is_good, "category": "C" if is_good else "D"})


class ProjectModel(Model):
    """Answers in capitals, judges in favour of sunshine, and embeds a text as its letter counts."""

    def __init__(self):
        super().__init__(_reply)

    def answer(self, request):
        if not request.path.endswith("/embeddings"):
            return super().answer(request)
        counts = [request.json["input"].lower().count(letter) for letter in string.ascii_lowercase]
        return 200, {"data": [{"embedding": counts}], "usage": {"prompt_tokens": 1, "total_tokens": 1}}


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
