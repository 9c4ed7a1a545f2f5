"""Five suites with one verdict: python -m benchmarks.suites [PULL_REQUESTS_PER_ROW]. Exits 1 if a target is missed."""

import json
import subprocess
import sys
import time
import zlib
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from agentlens.verdict.combining import combine
from benchmarks.gates import table
from benchmarks.pull_requests import PROFILES, change, check

FIVE = ("airline", "crux", "12 at 90%", "25 from 0 to 1", "golden")
SCENARIOS = {
    "unchanged": ("unchanged",) * 5,
    "one case breaks": (*("unchanged",) * 4, "break 1"),
    "the noisiest suite fades by 15%": ("fade", *("unchanged",) * 4),
    "a steady suite fades by 15%": (*("unchanged",) * 4, "fade"),
    "all fade by 15%": ("fade",) * 5,
}
AGENT = """
import time
def run(text):
    time.sleep(SECONDS)
    return text.upper()
"""


def blocked(scenario: str, suites: int, stored: int, count: int) -> tuple[float, float]:
    """The share of pull requests, and the runs a case. With `suites` 1, each has the whole error budget."""
    generator = np.random.default_rng(zlib.crc32(repr((scenario, suites, stored)).encode()))
    changes = [change(PROFILES[profile], each) for profile, each in zip(FIVE, SCENARIOS[scenario], strict=True)]
    sizes, outcomes = [len(before) for before, _ in changes], []
    for _ in range(count):
        checked = [check(generator, *rates, stored, suites=suites) for rates in changes]
        runs = np.average([each.runs_per_case for each in checked], weights=sizes)
        outcomes.append((combine([each.verdict for each in checked]).exit_code == 1, runs))
    share, runs = np.mean(outcomes, axis=0).tolist()
    return share, runs


def time_ratio(cases: int, seconds: float, *options: str) -> tuple[float, float, float]:
    """Through the real command: seconds together, seconds apart, and their ratio, each the median of three."""
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "evals")).mkdir()
        for name in "abcde":
            rows = [{"id": f"c{n}", "input": f"{name}{n}", "expected": f"{name.upper()}{n}"} for n in range(cases)]
            (folder / f"{name}.json").write_text(json.dumps({"agent": "bot:run", "cases": rows}))
        Path(scratch, "bot.py").write_text(AGENT.replace("SECONDS", str(seconds)))
        Path(scratch, "requirements.txt").touch()
        for command in ("init -qb main", "add -A", "-c user.name=benchmark -c user.email=benchmark commit -qm base"):
            subprocess.run(["git", *command.split()], cwd=scratch, check=True)

        def timed(suite: Path) -> float:
            command = [sys.executable, "-m", "agentlens", "check", str(suite), "--base", "main", "--fresh", *options]
            began = time.perf_counter()
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
            return time.perf_counter() - began

        pairs = [(timed(folder), sum(map(timed, folder.iterdir()))) for _ in range(3)]
    return median(a for a, _ in pairs), median(b for _, b in pairs), median(a / b for a, b in pairs)


def main(count: int) -> int:
    rows = [(scenario, 0) for scenario in SCENARIOS] + [(scenario, 3) for scenario in list(SCENARIOS)[:2]]
    rates = {row: [blocked(row[0], suites, row[1], count) for suites in (5, 1)] for row in rows}
    print(f"{count:,} pull requests a row, on {', '.join(FIVE)}.\n")
    table(
        ("Change", "Stored trials", "Blocked together", "Runs a case", "Blocked apart", "Runs a case"),
        (
            [scenario, str(stored), *(cell for share, runs in both for cell in (f"{share:.1%}", f"{runs:.2f}"))]
            for (scenario, stored), both in rates.items()
        ),
    )
    times = {
        "50 cases each, of 100 ms": time_ratio(50, 0.1),
        "50 cases each, instant, with --install": time_ratio(50, 0, "--install", "auto"),
        "500 cases each, instant": time_ratio(500, 0),
    }
    table(
        ("Five suites", "Together", "Apart", "Ratio"),
        ([name, f"{a:.1f} s", f"{b:.1f} s", f"{ratio:.2f}"] for name, (a, b, ratio) in times.items()),
    )
    targets = {
        "false blocks at most 5%": all(rates["unchanged", stored][0][0] <= 0.05 for stored in (0, 3)),
        "one break blocked at least 98%": all(rates["one case breaks", stored][0][0] >= 0.98 for stored in (0, 3)),
        "faster than apart": all(ratio < 1 for _, _, ratio in times.values()),
    }
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
