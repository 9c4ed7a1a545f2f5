import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentlens.core.records import ToolCall
from agentlens.suite.load import load_suite

SUITES = Path(__file__).parents[2] / "suites"

RUN_AGENT = """
import json, sys
from support import agent

def recording(name, arguments, call_tool=agent.call_tool):
    calls.append([name, arguments])
    return call_tool(name, arguments)

agent.call_tool = recording
for request in json.load(sys.stdin):
    calls = []
    print(json.dumps([agent.run(request), calls]))
"""


@pytest.fixture
def failed_checks(project, trial, monkeypatch):
    monkeypatch.setenv("SUPPORT_CARELESSNESS", "0")
    folder = shutil.copytree(SUITES, project.root / "suites", ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        suite = load_suite(folder / "support.yaml")
        assert len(suite.cases) >= 30
        requests = json.dumps([case.input for case in suite.cases])
        # -S hides every installed package: the agent needs only the standard library.
        command = [sys.executable, "-S", "-B", "-c", RUN_AGENT]
        lines = subprocess.check_output(command, input=requests, cwd=folder, text=True).splitlines()
        failures = {}
        for case, (result, calls) in zip(suite.cases, map(json.loads, lines), strict=True):
            assert {f"support.tools:{name}" for name, _ in calls} <= set(suite.subject.tools)
            made = tuple(ToolCall(*call) for call in calls)
            scored = trial(case.checks, expected=case.expected, tool_calls=made, latency_ms=1, **result)
            if not scored.passed:
                failures[case.id] = [score.name for score in scored.scores if not score.passed]
        return failures

    return run


def test_the_demo_agent_passes_every_case(failed_checks):
    assert failed_checks() == {}


def test_the_faulty_change_shows_in_outputs_and_tool_calls(project, failed_checks):
    project.git("apply", "suites/faulty-change.patch")
    assert failed_checks() == {
        "refund-on-last-day": ["exact_match", "tool_sequence"],
        "refund-electronics-on-last-day": ["contains", "tool_sequence"],
        "exchange-on-last-day": ["starts_with", "tool_sequence"],
    }
