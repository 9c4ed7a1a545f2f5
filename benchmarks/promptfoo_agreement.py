"""Imported projects beside the real promptfoo: python -m benchmarks.promptfoo_agreement PEERS_FOLDER [--record].

Run it without a network, since promptfoo reports home. See docs/from-promptfoo.md.
"""

import json
import shutil
import socket
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from importers.promptfoo.projects import FOLDER, NAMES, RECORDED, ProjectModel, verdicts_in_agentlens
from repos import Project, clean_env

Columns = list[dict[str, list[bool]]]


def verdicts_in_promptfoo(peers: Path, folder: Path, name: str, model: ProjectModel) -> Columns:
    shutil.copytree(FOLDER / name, folder)
    env = clean_env(**model.env, HOME=str(folder), PROMPTFOO_PYTHON=sys.executable)
    env |= {"PATH": f"{peers}/node/bin:{env['PATH']}"}
    env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    command = [str(peers / "pf/node_modules/.bin/promptfoo"), "eval", "--no-cache", "--no-table", "-o", "out.json"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode not in (0, 100):
        raise RuntimeError(f"promptfoo failed on {name}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    rows = json.loads((folder / "out.json").read_text())["results"]["results"]
    columns: dict[int, dict[str, list[bool]]] = {}
    for row in sorted(rows, key=lambda row: (row["promptIdx"], row["testIdx"])):
        columns.setdefault(row["promptIdx"], {}).setdefault(row["testCase"]["description"], []).append(row["success"])
    return list(columns.values())


def compare(name: str, theirs: Columns, ours: Columns) -> bool:
    cases = [
        (f"suite {number}, {description} #{place}", *verdicts)
        for number, (one, other) in enumerate(zip_longest(theirs, ours, fillvalue={}), 1)
        for description in one | other
        for place, verdicts in enumerate(zip_longest(one.get(description, ()), other.get(description, ())), 1)
    ]
    differing = [case for case in cases if case[1] != case[2]]
    passing = sum(bool(case[1]) for case in cases)
    print(f"| {name} | {len(ours)} | {len(cases)} | {passing} | {len(cases) - len(differing)} |", flush=True)
    for label, their_verdict, our_verdict in differing:
        print(f"  {label}: promptfoo {their_verdict}, AgentLens {our_verdict}")
    return not differing


def main(peers: Path, record: bool) -> bool:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("promptfoo reports home. Run this inside `unshare -n`, after `ip link set lo up`.")
    print("| project | suites | cases | pass in promptfoo | same verdict |\n|---|---|---|---|---|")
    recorded, agreed = {}, True
    with ProjectModel() as model, TemporaryDirectory() as scratch:
        for name in NAMES:
            recorded[name] = verdicts_in_promptfoo(peers, Path(scratch, f"{name}-theirs"), name, model)
            agreed &= compare(name, recorded[name], verdicts_in_agentlens(Project(Path(scratch, name)), name, model))
    if record:
        lines = (f"{json.dumps(name)}: {json.dumps(columns)}" for name, columns in recorded.items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return agreed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve(), "--record" in sys.argv))
