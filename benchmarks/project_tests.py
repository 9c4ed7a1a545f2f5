"""An existing pytest suite: python -m benchmarks.project_tests [named|speed|sizes|unchanged|simulated [COUNT]].

`named` and `speed` need DeepEval, in the environment that `make test-frameworks` sets up.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.loopback_model import serving
from benchmarks.pull_requests import check

WITH_DEEPEVAL = Path(__file__).parents[1] / ".frameworks/pytest"
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "VIRTUAL_ENV": str(WITH_DEEPEVAL)}
PLAIN = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "VIRTUAL_ENV": sys.prefix}
AGENTLENS = [sys.executable, "-m", "agentlens"]
CHECK = [*AGENTLENS, "check", "suite.yaml", "--base", "main", "--gates", "gates.yaml", "--fresh", "--no-cache"]
RUN = [*AGENTLENS, "run", "suite.yaml", "--no-cache"]

ASKER = """
import json, os, urllib.request
def answer(text):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
DICE = """
import random
def answer(text):
    return text.upper() * (random.SystemRandom().random() < 0.9)
"""
SURE = "def answer(text):\n    return text.upper()\n"
TESTS = """
import pytest
from app import answer
@pytest.mark.parametrize("text", [f"c{number}" for number in range(COUNT)])
def test_shouts(text):
    assert answer(text) == text.upper()
"""
DEEPEVAL = """
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase
from app import answer
def test_judged():
    assert_test(LLMTestCase(input="hi", actual_output=answer("hi"), expected_output="HI"), [ExactMatchMetric()])
"""


@contextmanager
def repository(app: str, tests: int, has_deepeval: bool = False) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        (folder / "tests").mkdir(parents=True)
        files = {
            "suite.yaml": "agent: {pytest: tests}",
            "gates.yaml": "regressions: {max: 0}\ncase_regressions: {max: 0}",
            ".gitignore": "__pycache__\n.pytest_cache\n*.xml",
            "app.py": app,
            "tests/test_app.py": TESTS.replace("COUNT", str(tests - has_deepeval)),
            "tests/test_judged.py": DEEPEVAL * has_deepeval,
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        for command in ("init -qb main", "add -A", "-c user.name=benchmark -c user.email=benchmark commit -qm base"):
            subprocess.run(["git", *command.split()], cwd=folder, check=True)
        yield folder


def timed(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time."""
    started, before = time.perf_counter(), os.times()
    subprocess.run(command, cwd=folder, env={**os.environ, **env}, capture_output=True, check=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


def seconds(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> float:
    return timed(command, folder, env)[0]


def checked(folder: Path, env: Mapping[str, str]) -> dict:
    report = folder.parent / "report.json"
    report.unlink(missing_ok=True)
    subprocess.run([*CHECK, "--json", str(report)], cwd=folder, env={**os.environ, **env}, capture_output=True)
    return json.loads(report.read_text())


def pytest_in(env: Mapping[str, str]) -> list[str]:
    return [f"{env['VIRTUAL_ENV']}/bin/python", "-m", "pytest", "-q"]


def named() -> None:
    with repository(ASKER, 200, has_deepeval=True) as folder, serving(0) as model:
        (folder / "app.py").write_text(ASKER.replace(": text}", ': text.replace("c137", "no")}'))
        report = checked(folder, model | QUIET)
    broken = [case["id"] for case in report["cases"] if case["status"] == "regressed"]
    print(f"Of {len(report['cases'])} tests, {broken} broke: exit {report['exit_code']}, {report['trials']} runs.")


def speed(rounds: str = "5") -> None:
    """Medians of alternating runs, with a model that answers at once: the worst case for the ratio."""
    with repository(ASKER, 200, has_deepeval=True) as folder, serving(0) as model:
        commands = {"pytest": pytest_in(QUIET), "agentlens run": RUN}
        times = {name: list[tuple[float, float]]() for name in commands}
        for number in range(int(rounds) + 1):
            for name in sorted(commands, reverse=bool(number % 2)):
                times[name].append(timed(commands[name], folder, model | QUIET))
    # The first round fills the caches of bytecode.
    plain, ours = (np.median(each[1:], axis=0) for each in times.values())
    print("| | pytest | agentlens run | Ratio |\n|---|---|---|---|")
    for name, theirs, own in zip(("Time", "CPU time"), plain, ours, strict=True):
        print(f"| {name} | {theirs:.2f} s | {own:.2f} s | {own / theirs:.2f} |")


def sizes() -> None:
    print("| Tests | pytest | run | check | check, as `junit` | import results |\n|---|---|---|---|---|---|")
    for tests in (200, 2000):
        with repository(SURE, tests) as folder:
            writing = [*pytest_in(PLAIN), "--junitxml=out.xml"]
            times = [seconds(command, folder, PLAIN) for command in (writing, RUN, CHECK)]
            (folder / "suite.yaml").write_text(
                json.dumps({"agent": {"junit": {"command": writing, "path": "out.xml"}}})
            )
            importing = [*AGENTLENS, "import", "results", "out.xml", "--name", "a"]
            times += [seconds(command, folder, PLAIN) for command in (CHECK, importing)]
        print(f"| {tests:,} | {' | '.join(f'{each:.1f} s' for each in times)} |", flush=True)


def cause(report: dict) -> str:
    gates = [f"{gate['name']} ({gate['reason']})" for gate in report["gates"] if gate["status"] == "fail"]
    cases = [json.dumps(case) for case in report["cases"] if case["status"] == "regressed"]
    return "; ".join((report["error"] or report["summary"], *gates, *cases))


def unchanged(checks: str = "100") -> None:
    """Each test passes 9 times in 10, and no draw is shared between the sides."""
    reports = []
    with repository(DICE, 200) as folder:
        for number in range(1, int(checks) + 1):
            reports.append(report := checked(folder, PLAIN))
            if report["exit_code"]:
                print(f"Check {number} exited {report['exit_code']}: {cause(report)}", flush=True)
    codes = [report["exit_code"] for report in reports]
    runs = fmean(report["trials"] for report in reports) / 200
    print(f"Of {checks} checks, {codes.count(1)} blocked and {codes.count(3)} had no verdict; {runs:.1f} runs a test.")


def simulated(checks: str = "200") -> None:
    """The same suite through the planner and the verdict alone, which is far cheaper."""
    generator, rates = np.random.default_rng(0), np.full(200, 0.9)
    codes = [check(generator, rates, rates).verdict.exit_code for _ in range(int(checks))]
    print(f"Of {checks} simulated checks, {codes.count(1)} blocked and {codes.count(3)} had no verdict.")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (named, speed, sizes, unchanged, simulated)}
    for name in sys.argv[1:2] or parts:
        parts[name](*sys.argv[2:])
