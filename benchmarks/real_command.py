"""The real command on really random agents: python -m benchmarks.real_command [CHECKS].

Shows that the simulated figures carry over to worktrees, worker processes, the gateway and the store.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.loopback_model import serving
from benchmarks.pull_requests import REAL

DICE = """
import random, time
def run(text):
    dice = random.SystemRandom()
    time.sleep(dice.random() / 1000)
    passes = text != "BROKEN" and dice.random() < float(text.split()[0])
    return {"output": text.upper() * passes, "steps": dice.randint(1, 9), "cost_usd": dice.expovariate(100)}
"""
# Its prompt can be edited for the odd cases alone, so that the others' calls are shared.
ASKER = """
import json, os, urllib.request
def run(text):
    style = "Shout." if int(text.split("c")[1]) % 2 else "Be loud."
    messages = [{"role": "system", "content": style}, {"role": "user", "content": text}]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
JUDGED = {"judge": "openai:gpt-4o-mini", "defaults": {"evaluators": [{"judge": "It is right."}]}}

# Profile, change, the agent, the edit that the change makes to it, and more of the suite.
SCENARIOS: list[tuple[str, str, str, tuple[str, str], Mapping[str, Any]]] = [
    ("airline", "none", DICE, ("", ""), {}),
    ("airline", "breaks the last case", DICE, ("BROKEN", "1.0 c49"), {}),
    ("golden", "none", DICE, ("", ""), {}),
    ("golden", "breaks the last case", DICE, ("BROKEN", "1.0 c49"), {}),
    ("airline", "rewords half the prompts; the rest are shared", ASKER, ("Shout.", "Yell."), {}),
    (
        "golden",
        "rewords every output, for a judge that errs 2%",
        DICE,
        ("text.upper() * passes", "'Sure! ' + text"),
        JUDGED,
    ),
]


def measure(folder: Path, scenario: int, checks: int, env: Mapping[str, str]) -> str:
    profile, change, code, edit, more = SCENARIOS[scenario]
    inputs = {f"c{number}": f"{rate} c{number}" for number, rate in enumerate(REAL[profile].tolist())}
    cases = [{"id": case, "input": text, "expected": text.upper()} for case, text in inputs.items()]
    (folder / "suite.json").write_text(json.dumps({"agent": "bot:run", "cases": cases, **more}))
    (folder / "gates.yaml").write_text("regressions: {max: 0}\ncase_regressions: {max: 0}\n")
    (folder / "bot.py").write_text(code)
    for command in ("init -qb main", "add -A", "-c user.name=benchmark -c user.email=benchmark commit -qm base"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    (folder / "bot.py").write_text(code.replace(*edit))
    reports = [check(folder, env) for _ in range(checks)]
    blocked = sum(report["exit_code"] == 1 for report in reports)
    named = sum(report["cases"][-1]["status"] == "regressed" for report in reports)
    runs = fmean(report["trials"] for report in reports) / len(cases)
    return f"| {profile} | {change} | {blocked} | {named} | {runs:.2f} |"


def check(folder: Path, env: Mapping[str, str]) -> Any:
    # A cached verdict would make the checks depend on each other.
    arguments = [
        "check",
        "--fresh",
        "suite.json",
        "--base",
        "main",
        "--gates",
        "gates.yaml",
        "--no-cache",
        "--json",
        ".agentlens/report.json",
    ]
    command = [sys.executable, "-m", "agentlens", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return json.loads((folder / ".agentlens/report.json").read_text())


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"| Profile | Change | Blocked, of {count} | Last case named | Runs a case |\n|---|---|---|---|---|")
    with serving(0) as model:
        for number, (_, _, agent, _, extra) in enumerate(SCENARIOS):
            with TemporaryDirectory() as scratch:
                print(measure(Path(scratch), number, count, model if extra or agent is ASKER else {}), flush=True)
