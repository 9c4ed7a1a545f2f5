"""kill -9 at random moments: python -m benchmarks.faults [KILLS]. Fails if a committed trial is lost."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

_COMMAND = [sys.executable, "-m", "agentlens", "run", "suite.json", "--db", "kills.db", "--json", "report.json"]
_AGENT = "import os, time\ndef run(text):\n    time.sleep(0 if os.path.exists('../hurry') else 0.02)\n    return text\n"


def committed(folder: Path) -> set[tuple[int, str, str]]:
    if not (folder / "kills.db").exists():
        return set()
    with closing(sqlite3.connect(folder / "kills.db", timeout=60)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        has_table = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'trials'").fetchone()
        return set(database.execute("SELECT experiment, case_id, record FROM trials")) if has_table else set()


def kill_at_random(scratch: Path, kills: int) -> int:
    """Each run resumes the one before, and the last is left to finish. Returns the trials that killed runs stored."""
    folder, dice = scratch / "project", random.Random(0)
    folder.mkdir()
    cases = [{"id": f"c{number}", "input": "x"} for number in range(200 * kills)]
    (folder / "suite.json").write_text(json.dumps({"agent": "bot:run", "cases": cases}))
    (folder / "bot.py").write_text(_AGENT)
    stored: set[tuple[int, str, str]] = set()
    for number in range(kills):
        command = _COMMAND + ["--resume"] * bool(stored)
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as running:
            if number % 4:  # The others die while they start.
                assert running.stderr and b"Running" in running.stderr.readline()
            time.sleep(dice.uniform(0, 0.6))
            seen = committed(folder)
            running.kill()
        before, stored = stored, committed(folder)
        assert running.returncode == -9 and before <= seen <= stored
    (scratch / "hurry").touch()
    subprocess.run([*_COMMAND, "--resume"], cwd=folder, check=True, capture_output=True)
    report = json.loads((folder / "report.json").read_text())
    assert report["candidate"]["trials"] == len(cases) == report["trials"] + len(stored)
    return len(stored)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with TemporaryDirectory() as temporary:
        print(
            f"{count} kills: none of {kill_at_random(Path(temporary), count):,} committed trials was lost or run twice."
        )
