"""Whether a full store slows `check`: python -m benchmarks.store_size. Exits 1 if it takes over 1.3 times as long."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from agentlens.store import open_store

SIZES, CASES, RUNS = (20, 2000), 100, 7
AGENT = "def run(text):\n    return text.upper()\n"


def command(folder: Path, *words: str) -> float:
    identity = {f"GIT_{role}_{field}": "size" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    started = time.perf_counter()
    subprocess.run(words, cwd=folder, env=os.environ | identity, check=True, capture_output=True)
    return time.perf_counter() - started


def prepare(folder: Path, experiments: int) -> None:
    """All are runs of the base, which `check` could remember and does not remove."""
    cases = [{"id": f"c{number}", "input": f"c{number}", "expected": f"C{number}"} for number in range(CASES)]
    folder.mkdir()
    (folder / "bot.py").write_text(AGENT)
    (folder / "suite.json").write_text(json.dumps({"agent": "bot:run", "cases": cases}))
    for words in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "Start")):
        command(folder, "git", *words)
    command(folder, sys.executable, "-m", "agentlens", "run", "suite.json")
    with open_store(str(folder / ".agentlens/agentlens.db")) as store:
        first = store.find("1")
        records, trials = store.cases(first), list(store.trials(first))
        for _ in range(experiments - 1):
            store.add_whole(replace(first, id=0), records, trials)


def main() -> int:
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    with TemporaryDirectory() as top:
        for size in SIZES:
            prepare(Path(top, str(size)), size)
        for run in range(RUNS):
            for size, times in seconds.items():
                (folder := Path(top, str(size))).joinpath("bot.py").write_text(f"{AGENT}# {run}\n")
                times.append(
                    command(folder, sys.executable, "-m", "agentlens", "check", "suite.json", "--base", "main")
                )
    few, many = map(median, seconds.values())
    print(f"{SIZES[0]} experiments: {few:.2f} s; {SIZES[1]:,}: {many:.2f} s, {many / few:.2f} times as long")
    return int(many > 1.3 * few)


if __name__ == "__main__":
    sys.exit(main())
