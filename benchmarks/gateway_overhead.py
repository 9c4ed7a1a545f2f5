"""What the gateway adds to a model call, beside another installation's: python -m benchmarks.gateway_overhead EARLIER

EARLIER is that installation's `agentlens`. Three agents run at once: under each installation, and by itself. They take
turns call by call, so that a change in the machine's speed hits all alike. CPU times need Linux.
"""

import json
import os
import random
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.loopback_model import serving

CALLS, WARM_UP = int(os.environ.get("CALLS", 1000)), 30

# For each line that it is sent, the agent makes one call, and answers with the seconds and the CPU time that it took.
_AGENT = """
import http.client, json, os, socket, sys, time, urllib.parse
import httpx2
def run(port):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    parts, client = urllib.parse.urlsplit(url), httpx2.Client()
    connection = http.client.HTTPConnection(parts.netloc)
    def bare(body):
        connection.request("POST", parts.path, body)
        return connection.getresponse().read()
    clients = {"http.client": bare, "httpx2": lambda body: client.post(url, content=body).content}
    with socket.create_connection(("127.0.0.1", int(port))).makefile("rw") as orders:
        for number, line in enumerate(orders):
            messages = [{"role": "user", "content": f"word{number} " * 300}]
            body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
            started, cpu = time.perf_counter(), time.process_time()
            assert b"WORD" in clients[line.strip()](body)
            print(json.dumps([time.perf_counter() - started, time.process_time() - cpu]), file=orders, flush=True)
if __name__ == "__main__":
    run(sys.argv[1])
"""


class Caller:
    """One agent, which makes a call when it is told to."""

    def __init__(self, agentlens: str | None, env: dict[str, str], stack: ExitStack) -> None:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = str(listening.getsockname()[1])
        suite = {"agent": "bot:run", "timeout_s": 3600, "cases": [{"id": "a", "input": port}]}
        (folder / "bot.py").write_text(_AGENT)
        (folder / "suite.json").write_text(json.dumps(suite))
        command = [agentlens, "run", "suite.json"] if agentlens else [sys.executable, "bot.py", port]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=env, **quiet))
        self._gateway = Path(f"/proc/{process.pid}/schedstat") if agentlens else None
        listening.settimeout(120)
        self._orders = stack.enter_context(stack.enter_context(listening.accept()[0]).makefile("rw"))

    def _gateways_cpu(self) -> float:
        return int(self._gateway.read_text().split()[0]) / 1e9 if self._gateway else 0

    def call(self, client: str) -> tuple[float, float]:
        """Its seconds, and the CPU time of the agent and the gateway."""
        before = self._gateways_cpu()
        print(client, file=self._orders, flush=True)
        seconds, cpu = json.loads(self._orders.readline())
        return seconds, cpu + self._gateways_cpu() - before


def main(earlier: str) -> None:
    installations = {"alone": None, "now": str(Path(sys.executable).with_name("agentlens")), "earlier": earlier}
    with serving(0) as model, ExitStack() as stack:
        callers = {name: Caller(path, os.environ | model, stack) for name, path in installations.items()}
        print(f"| Added to a call, median of {CALLS} | Now, ms | Earlier, ms | Ratio |\n|---|---|---|---|")
        for client in ("http.client", "httpx2"):
            taken, dice = defaultdict(list), random.Random(0)
            for _ in range(WARM_UP + CALLS):
                for name in dice.sample(list(callers), len(callers)):
                    taken[name].append(callers[name].call(client))
            for column, measure in enumerate(("time", "CPU time")):
                alone, now, before = (1000 * median(each[column] for each in taken[name][WARM_UP:]) for name in callers)
                now, before = now - alone, before - alone
                print(f"| {client}, {measure} | {now:.3f} | {before:.3f} | {now / before:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
