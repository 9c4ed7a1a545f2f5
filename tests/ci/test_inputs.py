"""The action's inputs, and when it may skip."""

from pathlib import Path

import pytest
from shops import GATES, agent

from agentlens.ci.action import inputs
from agentlens.ci.action.check import can_skip
from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.sides.checkout import Checkout


@pytest.mark.parametrize(
    ("patterns", "changed", "skips"),
    [
        ("app/src/**", "docs/guide.md", True),
        ("src/**", "app/README.md", True),
        ("src/**", "app/src/deep/helper.py", False),
        ("./src/", "app/src/deep/helper.py", False),
        ("**.py", "app/src/deep/helper.py", False),
        ("*.{py,txt}, docs", "app/src/deep/helper.py", False),
        ("src/**\n!src/deep/**", "app/src/deep/helper.py", True),
        ("!docs/**", "docs/guide.md", True),
        ("!docs/**", "anything.txt", False),
        ("scr/**", "docs/guide.md", False),
        ("src/**", "app/suites/suite.yaml", False),
        ("src/**", "app/data/deleted.jsonl", False),
        ("src/**", "app/gates.yaml", False),
        ("src/**", "uv.lock", False),
        ("src/**", "app/.python-version", False),
        ("src/**", "app/needs/agent.in", False),
        ("src/**", "docs/requirements.txt", True),
        ("src/**", "app/judges/helper.py", False),
        ("src/**", ".github/workflows/ci.yml", False),
    ],
)
def test_skipping(project, monkeypatch, patterns, changed, skips):
    suite = "agent: bot:run\ndefaults: {evaluators: ['judges.tone:polite']}\ncases: ../data/*.jsonl"
    files = {"suites/suite.yaml": suite, "data/a.jsonl": '{"id": "a", "input": "a"}', "gates.yaml": GATES}
    files |= {"src/bot.py": agent(), "src/deep/helper.py": "", "../docs/guide.md": ""}
    project.commit({f"app/{name}": text for name, text in files.items()})
    monkeypatch.chdir(project.root / "app")
    loaded = Checkout(Path("suites/suite.yaml"), Options(db="", gates=Path("gates.yaml"), install="-r needs/agent.in"))
    assert can_skip(loaded, inputs.split(patterns), [changed]) == skips


@pytest.mark.parametrize(("given", "least"), [("90", 0.9), ("87.5 %", 0.875), ("1%", 0.01), ("0.9", None), ("x", None)])
def test_a_threshold_is_a_percentage_and_never_guessed(monkeypatch, given, least):
    monkeypatch.setenv("AGENTLENS_INPUT_FAIL_ON_THRESHOLD", given)
    if least is None:
        with pytest.raises(UsageError, match="percentage"):
            inputs.gates(None)
    else:
        assert inputs.gates(None)[0].rule.min == least
