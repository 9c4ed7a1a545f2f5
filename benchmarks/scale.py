"""How time and memory grow: python -m benchmarks.scale [commands|others|agents|cluster]. See docs/performance.md."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.loopback_model import serving
from benchmarks.workloads import Work
from tests.clusters import cluster

COMMANDS = {
    "`run`": "run suite.json --name alone",
    "`check`": "check suite.json --base main --name pr --fresh",
    "`compare`": "compare --candidate pr --baseline alone",
    **{
        f"`report` as {name}": f"report pr --format {name}"
        for name in ("text", "markdown", "json", "csv", "junit", "html")
    },
    "`show`": "show pr c1",
    "`history`": "history suite.json",
    "`rescore`": "rescore alone",
    "`export --archive`": "export alone --archive alone.gz",
    "`import archive`": "import archive alone.gz",
}
_PROMPTED = "prompted.json --model openai:gpt-4o-mini"
OTHERS = {
    "`run --set-baseline`": "run suite.json --set-baseline --repetitions 3 --name marked",
    "`check --baseline`": "check suite.json --baseline baseline",
    "`check --dry-run`": "check suite.json --dry-run",
    "`check --shard 1/2`": "check suite.json --base main --shard 1/2 --db one.db",
    "`check --shard 2/2`": "check suite.json --base main --shard 2/2 --db two.db",
    "`merge`": "merge one.db two.db",
    "`run`, ranking two models": f"run {_PROMPTED} --model openai:gpt-4o",
    "`power`": "power suite.json",
    "`bisect`": "bisect bisected.json --case c1 --good HEAD~8",
    "`blame`": "blame bisected.json --case c1 --base HEAD~8",
    "`drift`": "drift suite.json",
    "`snapshot`": "snapshot suite.json --out snapshot.yaml",
    "`explore`": "explore suite.json",
    "`generate`": f"generate {_PROMPTED} --kind constrained --out more.yaml",
    "`mutate`": f"mutate {_PROMPTED}",
    "`judge calibrate`": "judge calibrate judged.json labels.csv",
    "`import results`": "import results results.csv --name imported",
    "`import promptfoo`": "import promptfoo promptfoo.json --out from-promptfoo/suite.yaml",
    "`import evalgate`": "import evalgate evalgate.yml --out from-evalgate/suite.yaml",
    "`experiments ls`": "experiments ls",
    "`experiments show`": "experiments show marked",
    "`baseline set`": "baseline set marked",
    "`experiments prune`": "experiments prune --keep 0 --older-than 0",
    "`cache stats`": "cache stats",
    "`init`": "init",
    "`demo`": "demo",
}
# From a small process, since a command's peak memory is never below that of its parent.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_SERVICE = """
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.send_response(200); self.end_headers(); self.wfile.write(text.upper().encode())
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
_SCRIPT = """
import json
json.dump({row["id"]: row["input"].upper() for row in map(json.loads, open("cases.jsonl"))}, open("out.json", "w"))
"""
AGENTS = {
    "Python": "bot:run",
    "prompt": {"prompt": "prompt.md"},
    "command": {"command": ["tr", "a-z", "A-Z"]},
    "HTTP service": {"http": {"start": ["python", "service.py"]}},
    "generated outputs": {"outputs": {"command": ["python", "script.py"], "path": "out.json"}},
}


def measure(arguments: str, folder: Path, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Seconds, and the most MiB that any one process held."""
    command = [sys.executable, "-Sc", _MEASURE, sys.executable, "-m", "agentlens", *arguments.split()]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`agentlens {arguments}` failed:\n{done.stderr}")
    seconds, kibibytes = map(float, done.stdout.split())
    return seconds, kibibytes / 1024


def commit(folder: Path) -> None:
    for command in ("add -A", "-c user.name=benchmark -c user.email=benchmark commit -qm change"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


def projects(*works: Work) -> Iterator[Path]:
    for work in works:
        with TemporaryDirectory() as scratch:
            work.write(Path(scratch), Path())
            subprocess.run(["git", "init", "-qb", "main"], cwd=scratch, check=True)
            commit(Path(scratch))
            yield Path(scratch)


def growth(heading: str, sizes: tuple[int, int], measured: list[dict[str, tuple[float, float]]]) -> None:
    print(f"| {heading} | {sizes[0]:,} cases | {sizes[1]:,} cases | Ratio | Peak MiB |\n|---|--:|--:|--:|--:|")
    for name, (small, _) in measured[0].items():
        large, memory = measured[1][name]
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} | {memory:.0f} |")
    print(flush=True)


def commands() -> None:
    sizes = (10_000, 100_000)
    folders = projects(*(Work(size, "trivial") for size in sizes))
    growth("Command", sizes, [{name: measure(each, folder) for name, each in COMMANDS.items()} for folder in folders])


def _add_other_inputs(folder: Path) -> None:
    suite = json.loads((folder / "suite.json").read_text())
    rows = list(map(json.loads, (folder / "cases.jsonl").read_text().splitlines()))
    judged = {"judge": "openai:gpt-4o-mini", "defaults": {"evaluators": [{"judge": "It is right."}]}}
    evalgate = {
        "fixtures": {"path": "fixtures/*.json"},
        "outputs": {"path": "out/*.json"},
        "evaluators": [{"name": "filled", "type": "required_fields"}],
    }
    files = {
        "bisected.json": json.dumps(suite | {"agent": "declining:run"}),
        "prompted.json": json.dumps(
            suite | {"agent": {"prompt": "rules.md"}, "defaults": {"evaluators": ["contains"]}}
        ),
        "rules.md": "Always answer in capitals.\n\n{{ input }}",
        "judged.json": json.dumps(suite | judged),
        "labels.csv": "output,passed\n" + "".join(f"{row['expected']},true\n" for row in rows),
        "results.csv": "case,passed\n" + "".join(f"{row['id']},true\n" for row in rows),
        "evalgate.yml": json.dumps(evalgate),
        **{f"fixtures/{row['id']}.json": json.dumps({"input": row["input"], "expected": row}) for row in rows},
        **{f"out/{row['id']}.json": json.dumps(row) for row in rows},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for number in range(9):
        (folder / "declining.py").write_text(f"def run(text): return text.upper() * ({number} < 5)")
        commit(folder)


def others() -> None:
    sizes, measured = (100, 1000), []
    with serving(0) as model:
        for folder in projects(*(Work(size, "trivial") for size in sizes)):
            _add_other_inputs(folder)
            measured.append({name: measure(each, folder, os.environ | model) for name, each in OTHERS.items()})
    growth("Command", sizes, measured)


def agents() -> None:
    def run(folder: Path, agent: object, env: Mapping[str, str]) -> tuple[float, float]:
        suite = json.loads((folder / "suite.json").read_text()) | {"agent": agent, "model": "openai:gpt-4o-mini"}
        for name, text in {"suite.json": json.dumps(suite), "service.py": _SERVICE, "script.py": _SCRIPT}.items():
            (folder / name).write_text(text)
        return measure("run suite.json --gates gates.yaml", folder, env)

    sizes = (100, 1000)
    with serving(0) as model:
        folders = projects(*(Work(size, "trivial") for size in sizes))
        growth(
            "Agent", sizes, [{name: run(f, each, os.environ | model) for name, each in AGENTS.items()} for f in folders]
        )


def on_a_cluster() -> None:
    def seconds(workers: int, folder: Path) -> float:
        with cluster(workers, folder.parent) as (address, _):
            return measure(f"run suite.json --gates gates.yaml --cluster {address}", folder)[0]

    print("| Work | Runs | 1 worker | 4 workers | Ratio |\n|---|--:|--:|--:|--:|")
    for name, work, runs in (
        ("1,600 waits of 100 ms", Work(1600, "sync"), 3),
        ("600 uneven waits of about 1 s", Work(600, "uneven"), 1),
    ):
        for folder in projects(work):
            rounds = [(seconds(1, folder), seconds(4, folder)) for _ in range(runs)]
            one, four = map(median, zip(*rounds, strict=True))
            print(f"| {name} | {runs} | {one:.1f} s | {four:.1f} s | {one / four:.2f} |", flush=True)


if __name__ == "__main__":
    parts = {"commands": commands, "others": others, "agents": agents, "cluster": on_a_cluster}
    for part in sys.argv[1:] or parts:
        parts[part]()
