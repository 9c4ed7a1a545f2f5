"""The real packages' retrievers and results give the context, with no glue."""

import re

import pytest
import yaml
from frameworks.conftest import APPS


@pytest.mark.parametrize("framework", ["langchain", "llama_index"])
def test_the_context_is_what_the_agent_kept(app, framework):
    built, source = app(framework), (APPS / f"rag_{framework}.py").read_text()
    forms = re.findall(r'^    "(\w+)":', source, re.MULTILINE)
    cases = [{"id": form, "input": {"form": form, "question": "What of shipping?"}} for form in forms]
    checks = [
        {"context_recall": {"documents": ["about shipping"], "by": "text"}},
        {"context_precision": ["shipping.md"]},
    ]
    suite = {"agent": "app:run", "defaults": {"evaluators": checks}, "cases": cases}
    built.project.write({"app.py": source, "suite.yaml": yaml.safe_dump(suite)})
    built.agentlens("run", "suite.yaml")
    trials = built.project.trials()
    assert "the retrieved context is unknown" in trials.pop("none").unscored
    assert len(trials) >= 9
    assert {form: it.unscored or it.failed_checks for form, it in trials.items() if not it.passed} == {}
