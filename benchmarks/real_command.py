"""The real command on a really random agent: python -m benchmarks.real_command [CHECKS].

Shows that the simulated figures carry over to worktrees, worker processes and the store.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.pull_requests import REAL

AGENT = """
import os, random, time
BROKEN = {broken!r}
def run(case):
    dice = random.SystemRandom()
    time.sleep(dice.random() / 1000)
    passes = case["id"] != BROKEN and dice.random() < case["rate"]
    return {{"output": "yes" if passes else "no", "steps": dice.randint(1, 9), "cost_usd": dice.expovariate(100)}}
"""


def measure(folder: Path, profile: str, checks: int) -> None:
    cases = [
        {"id": f"c{number}", "input": {"id": f"c{number}", "rate": rate}, "expected": "yes"}
        for number, rate in enumerate(REAL[profile].tolist())
    ]
    (folder / "suite.json").write_text(json.dumps({"agent": "dice:run", "cases": cases}))
    (folder / "gates.yaml").write_text("regressions: {max: 0}\ncase_regressions: {max: 0}\n")
    (folder / "dice.py").write_text(AGENT.format(broken=None))
    for command in ("init -qb main", "add -A", "-c user.name=benchmark -c user.email=benchmark commit -qm base"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    for broken in (None, cases[-1]["id"]):
        (folder / "dice.py").write_text(AGENT.format(broken=broken))
        reports = [check(folder) for _ in range(checks)]
        blocked = sum(report["exit_code"] == 1 for report in reports)
        named = sum(report["cases"][-1]["status"] == "regressed" for report in reports)
        runs = fmean(report["trials"] for report in reports) / len(cases)
        print(f"| {profile} | {'break 1' if broken else 'unchanged'} | {blocked} | {named} | {runs:.2f} |", flush=True)


def check(folder: Path) -> dict:
    arguments = ["check", "suite.json", "--base", "main", "--gates", "gates.yaml", "--json", ".agentlens/report.json"]
    done = subprocess.run([sys.executable, "-m", "agentlens", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return json.loads((folder / ".agentlens/report.json").read_text())


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"| Profile | Scenario | Blocked, of {count} | Last case named | Runs a case |\n|---|---|---|---|---|")
    for name in ("airline", "golden"):
        with TemporaryDirectory() as scratch:
            measure(Path(scratch), name, count)
