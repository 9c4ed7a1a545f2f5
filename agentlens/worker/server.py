"""The worker's life: read settings, load the user's code, then answer requests, one JSON line each."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from agentlens.worker import results
from agentlens.worker.agent import Agent, Awaiter, BadTarget, Functions
from agentlens.worker.imports import ImportGuard
from agentlens.worker.rerouting import reroute_model_calls

MAX_TRACE_BYTES = 64 * 2**20


class _Channel:
    """Results travel on a descriptor of their own, so the agent may print anything."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        # Closed only by the exit of the process, which is how the runner learns of it.
        self.requests = os.fdopen(descriptor, "rb", closefd=False)
        self._descriptor = descriptor
        self._lock = threading.Lock()
        self._owner = os.getpid()

    def send(self, message: dict[str, Any]) -> None:
        if os.getpid() != self._owner:
            os._exit(0)  # A copy that the agent forked has returned into our code.
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        if len(line) > MAX_TRACE_BYTES:
            error = f"the output and tool calls take {len(line) >> 20} MiB; the limit is {MAX_TRACE_BYTES >> 20} MiB"
            self.send(dict(message, trace={"error": error}))
            return
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # The agent may have closed or replaced it.
                stream.flush()
        with self._lock:
            unsent = memoryview(line)
            while unsent:
                unsent = unsent[os.write(self._descriptor, unsent) :]


class _Environment:
    """An agent that loads its own .env file brings secrets that the runner has not seen."""

    def __init__(self) -> None:
        self._known = dict(os.environ)

    def news(self, request: int) -> dict[str, str]:
        if request > 1 and len(os.environ) == len(self._known):  # Reading it all would double a quick trial's time.
            return {}
        known, self._known = self._known, dict(os.environ)
        return {name: value for name, value in self._known.items() if known.get(name) != value}


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int, lifeline: int) -> None:
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=True)  # The runner asks where a hung agent is stuck.
    channel = _Channel(descriptor)
    settings = json.loads(channel.requests.readline())
    threaded = settings["slots"] > 1
    if threaded:
        from agentlens.worker.sharing import separate_trials

        separate_trials()
    guard = ImportGuard(settings["imports"])
    guard.install()
    reroute_model_calls()
    environment = _Environment()

    def reply(number: int, trace: dict[str, Any]) -> None:
        channel.send({"id": number, "trace": trace, "strays": guard.strays(), "environ": environment.news(number)})

    def answer(line: bytes) -> None:
        request = json.loads(line)
        try:
            reply(request["id"], code.trial(request))
        except Exception as error:
            reply(request["id"], results.raised(error))

    failure = {}
    try:
        code = (Agent if "agent" in settings else Functions)(settings, Awaiter(threaded))
    except BadTarget as error:
        failure = {"error": str(error)}
    except BaseException as error:
        failure = results.raised(error)
    reply(0, dict(failure, output={"python": sys.version.split()[0]}))
    if failure:
        return

    if threaded:
        from concurrent.futures import ThreadPoolExecutor

        threads = ThreadPoolExecutor(settings["slots"])
        for line in channel.requests:
            threads.submit(answer, line)
    else:
        for line in channel.requests:
            answer(line)
