"""The pytest plugin and the Python API."""

import asyncio
import subprocess
import sys

import pytest
from repos import clean_env
from shops import BREAK_C3, agent, start

import agentlens
from agentlens.api import UsageError, render


def run_pytest(project, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=project.root, env=clean_env(), capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("arguments", "outcome", "runs"),
    [
        ((), "1 failed, 11 passed, 1 xfailed", 13),
        (("-n", "2"), "1 failed, 11 passed, 1 xfailed", 13),
        (("-k", "c3 or c5"), "1 failed, 1 passed, 11 deselected", 2),
        (("-k", "slow"), "12 deselected, 1 xfailed", 1),
        (("test_own.py",), "1 failed, 12 passed, 1 xfailed", 13),
    ],
)
def test_each_case_is_a_test(project, arguments, outcome, runs):
    files = {"bot.py": agent("open('runs', 'a').write('.')", BREAK_C3), "test_own.py": "def test_own(): assert 1"}
    start(project, files, more="  - {id: known, input: a, expected: b, expected_failure: true, tags: [slow]}")
    shown = run_pytest(project, "--agentlens", "suite.yaml", *arguments)
    assert outcome in shown and len((project.root / "runs").read_text()) == runs
    assert "failed," not in outcome or ('got "wrong" instead of "C3"' in shown and "suite.yaml::c3" in shown)


def test_a_run_that_does_not_use_the_plugin_loads_nothing_for_it(project):
    check = (
        "assert 'agentlens.pytest_plugin' in sys.modules and not {'numpy', 'sqlalchemy', 'msgspec'} & set(sys.modules)"
    )
    project.write({"test_own.py": f"import sys\ndef test_own(): {check}"})
    assert "1 passed" in run_pytest(project)


def test_the_api_runs_checks_and_compares_even_inside_an_event_loop(project, monkeypatch):
    start(project)
    monkeypatch.chdir(project.root)
    assert agentlens.run("suite.yaml", set_baseline=True).passed
    project.write({"bot.py": agent(BREAK_C3)})

    async def notebook_cell():
        return agentlens.check("suite.yaml", base="main", gates="gates.yaml", name="pr")

    verdict = asyncio.run(notebook_cell())
    assert not verdict.passed and "1 case broke" in render(verdict, "markdown")
    assert [gate.status for gate in agentlens.compare("pr", gates="gates.yaml").gates] == ["pass", "fail"]
    with pytest.raises(UsageError, match="Did you mean"):
        agentlens.run("suite.yaml", cases=["c33"])


@pytest.mark.parametrize("settings", [{"concurrency": -1}, {"repetitions": 0}, {"repetitions": 1.5}, {"cases": "c1"}])
def test_the_api_refuses_what_the_options_would(project, monkeypatch, settings):
    start(project)
    monkeypatch.chdir(project.root)
    with pytest.raises(UsageError, match=f"`{next(iter(settings))}` is a"):
        agentlens.run("suite.yaml", **settings)


def test_the_api_takes_the_commands_options(project, monkeypatch):
    start(project, cases=2)
    monkeypatch.chdir(project.root)
    unset = dict.fromkeys(("gates", "db", "python", "cassette", "cases", "env_files", "repetitions"))
    assert agentlens.check("suite.yaml", **unset, share=False, no_cache=True, max_trials=1).exit_code == 3
    assert agentlens.check("suite.yaml", resume=True, markdown="report.md").trials == 3
    assert "AgentLens" in (project.root / "report.md").read_text()
    assert "Shard 1 of 2" in agentlens.run("suite.yaml", shard="1/2").summary
