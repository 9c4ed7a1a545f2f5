"""`import cases` and `snapshot`: python -m benchmarks.first_cases demo [SNAPSHOTS CHECKS] | times.

`demo` counts how often a snapshot of the demo's agent blocks its faulty change, and how often an unchanged agent.
`times` runs each command at the usual size and at ten times that.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import agentlens
from agentlens.starter.files import build_demo

AGENT = (
    "def run(text):\n    return {'output': {'said': text}, 'tool_calls': [{'name': 'find', 'arguments': {'q': text}}]}"
)


def command(*words: object) -> tuple[float, float]:
    """The processor seconds that it took, and the most MiB that one of its processes held."""
    process = subprocess.Popen(
        [sys.executable, "-m", "agentlens", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, words
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def git(*words: str) -> None:
    author = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
    subprocess.run(["git", *author, *words], check=True, capture_output=True)


def demo(snapshots: int = 10, checks: int = 10) -> None:
    build_demo(Path.cwd())
    faulty, unchanged, numbers = Counter[int](), Counter[int](), count()

    def check() -> int:
        store = f"../{next(numbers)}.db"  # No check learns from another.
        settings: dict[str, Any] = {"gates": "gates.yaml", "db": store, "python": sys.executable}
        return agentlens.check("suites/snapshot.yaml", base="main", **settings).exit_code

    for _ in range(snapshots):
        git("checkout", "main")
        command("snapshot", "suites/support.yaml", "--out", "suites/snapshot.yaml", "--force")
        git("add", "suites/snapshot.yaml")
        git("commit", "--allow-empty", "-m", "Take a snapshot")
        git("checkout", "--detach")
        with open("suites/support/agent.py", "a") as file:
            file.write("# A comment.\n")
        git("commit", "--all", "-m", "Add a comment")
        unchanged.update(check() for _ in range(checks))
        git("cherry-pick", "tidy-up")
        faulty[check()] += 1
        print(
            f"faulty: {faulty[1]} of {faulty.total()} blocked; unchanged: {unchanged[0]} of {unchanged.total()} passed"
        )


def chat(number: int) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Please look into order {number}."}]
    for tool in (f"tool_{number % 7}", f"tool_{number % 11}"):
        call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": json.dumps({"order": number})}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": tool, "content": json.dumps({"note": "word " * 200})})
    return [*messages, {"role": "assistant", "content": "Done."}]


def spans(size: int) -> Iterator[dict[str, Any]]:
    """Each trace's two spans are half of the file apart."""
    for part in (2, 6):
        for number in range(size):
            attributes = [{"key": "gen_ai.prompt", "value": {"stringValue": json.dumps(chat(number)[:part])}}]
            span = {"traceId": f"{number:032x}", "spanId": f"{part:016x}", "startTimeUnixNano": str(part)}
            yield {"resourceSpans": [{"scopeSpans": [{"spans": [{**span, "attributes": attributes}]}]}]}


def times() -> None:
    def written(name: str, records: Iterator[Any]) -> str:
        with open(name, "w") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        return name

    def import_chats(size: int) -> tuple[float, float]:
        log = written("chats.jsonl", ({"messages": chat(number)} for number in range(size)))
        return command("import", "cases", log, "--out", "cases.yaml", "--force")

    def import_traces(size: int) -> tuple[float, float]:
        return command("import", "cases", written("traces.jsonl", spans(size)), "--out", "cases.yaml", "--force")

    def snapshot(size: int) -> tuple[float, float]:
        Path("bot.py").write_text(AGENT)
        Path("suite.json").write_text(
            json.dumps({"agent": "bot:run", "cases": [{"input": f"c{n}"} for n in range(size)]})
        )
        return command("snapshot", "suite.json", "--out", "snapshot.yaml", "--force")

    print("| command | size | processor time | memory | at ten times the size | ratio |\n" + "|---" * 6 + "|")
    for measure, size in ((import_chats, 5000), (import_traces, 5000), (snapshot, 50)):
        (usual_s, usual_mib), (large_s, large_mib) = measure(size), measure(10 * size)
        figures = (
            f"{usual_s:.1f} s | {usual_mib:.0f} MiB | {large_s:.1f} s, {large_mib:.0f} MiB | {large_s / usual_s:.1f}"
        )
        print(f"| {measure.__name__.replace('_', ' ')} | {size:,} | {figures} |")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        with chdir(folder):
            demo(*map(int, sys.argv[2:])) if sys.argv[1] == "demo" else times()
