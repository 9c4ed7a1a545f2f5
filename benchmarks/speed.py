"""AgentLens beside its peers: python -m benchmarks.speed PEERS_FOLDER [ROW...]. See docs/performance.md."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import agentlens as agentlens_package
from benchmarks.loopback_model import serving
from benchmarks.workloads import Work

RUNS = int(os.environ.get("RUNS", 3))
EARLIER = os.environ.get("EARLIER")
"""The `agentlens` of another installation, to time beside this one."""
PEERS = os.environ.get("ONLY", "pydantic-evals Inspect promptfoo").split()
TOOLS = ("AgentLens", *PEERS, *["earlier"] * bool(EARLIER))
ROWS = {
    "12 cases": Work(12, "trivial"),
    "10,000 cases": Work(10_000, "trivial"),
    "1,000 async waits of 100 ms, 64 at once": Work(1000, "async", 64),
    "1,000 sync waits of 100 ms, 64 at once": Work(1000, "sync", 64),
    "500 prompts to a 50 ms API, 32 at once": Work(500, "prompt", 32),
}

# Times 300 calls through the gateway and 300 past it, in turn, and prints the difference of the medians.
_CALLER = """
import http.client, json, os, statistics, time, urllib.parse
def run(direct):
    times = {}
    for address in (os.environ["OPENAI_BASE_URL"], direct):
        url = urllib.parse.urlsplit(address)
        times[url.path, http.client.HTTPConnection(url.netloc)] = []
    for number in range(300):
        body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": f"word{number} " * 300}]})
        for (path, connection), taken in times.items():
            started = time.perf_counter()
            connection.request("POST", path + "/chat/completions", body.encode())
            connection.getresponse().read()
            taken.append(time.perf_counter() - started)
    through, past = map(statistics.median, times.values())
    open("added.txt", "w").write(f"{1000 * (through - past):.2f}")
"""


def seconds(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - started


def row(name: str, commands: Mapping[str, Sequence[str]], folder: Path, env: Mapping[str, str]) -> str:
    """The tools take turns, so that a change in the machine's speed hits all alike."""
    commands = {tool: command for tool, command in commands.items() if tool in TOOLS}
    if EARLIER:  # With a store of its own, which a later release would migrate.
        commands["earlier"] = ["env", "AGENTLENS_DB=earlier/store.db", EARLIER, *commands["AgentLens"][1:]]
    rounds = [{tool: seconds(command, folder, env) for tool, command in commands.items()} for _ in range(RUNS)]
    taken = {tool: median(each[tool] for each in rounds) for tool in commands}
    ours = taken.pop("AgentLens")
    cells = (f"{taken[tool]:.2f} ({taken[tool] / ours:.2f}×)" if tool in taken else "–" for tool in TOOLS[1:])
    return f"| {name} | {ours:.2f} | {' | '.join(cells)} |"


def main(peers: Path, wanted: Sequence[str]) -> None:
    agentlens = str(Path(sys.executable).with_name("agentlens"))
    for code in (Path(agentlens_package.__file__).parent, Path(sys.prefix, "lib"), peers / "py/lib"):
        compileall.compile_dir(code, quiet=2, workers=0)  # As pip leaves an installation.
    print(f"| Seconds, median of {RUNS} | {' | '.join(TOOLS)} |\n|{'---|' * (len(TOOLS) + 1)}")
    with serving(0.05) as model, TemporaryDirectory() as scratch:
        env = {**os.environ, "PATH": f"{peers}/node/bin:{os.environ['PATH']}", "HOME": scratch}
        env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
        starting = {
            "AgentLens": [agentlens, "--help"],
            "pydantic-evals": [f"{peers}/py/bin/python", "-c", "import pydantic_evals"],
        }
        print(row("`--help`, or the import", starting, Path(scratch), env), flush=True)
        for name, work in ROWS.items():
            if not wanted or any(word in name for word in wanted):
                with TemporaryDirectory() as folder:
                    commands = work.write(Path(folder), peers)
                    if work.agent == "sync":  # Inspect and promptfoo would wait one case at a time.
                        commands = {tool: commands[tool] for tool in ("AgentLens", "pydantic-evals")}
                    print(
                        row(name, commands, Path(folder), env | (model if work.agent == "prompt" else {})), flush=True
                    )
    with serving(0) as model, TemporaryDirectory() as folder:
        Path(folder, "bot.py").write_text(_CALLER)
        Path(folder, "suite.yaml").write_text(
            f"agent: bot:run\ncases: [{{id: a, input: '{model['OPENAI_BASE_URL']}'}}]"
        )
        seconds([agentlens, "run", "suite.yaml"], Path(folder), os.environ | model)
        print(f"\nThe gateway adds {Path(folder, 'added.txt').read_text()} ms to a call.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
