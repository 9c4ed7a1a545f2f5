"""The worker's life: read settings, load the user's code, then answer requests, one JSON line each."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from agentlens.worker import results
from agentlens.worker.agent import Agent
from agentlens.worker.forking import Load, serve_copies
from agentlens.worker.functions import Functions
from agentlens.worker.imports import ImportGuard
from agentlens.worker.rerouting import move_to_gateway, reroute_model_calls
from agentlens.worker.targets import BadTarget

MAX_TRACE_BYTES = 64 * 2**20
END_OF_TURN = b"\0agentlens: end of turn\0"
"""Follows what each trial of a batch has printed."""
_SLOW_TURN_S = 0.02
"""After a trial that takes longer, the rest of its batch is better spread over all the workers."""

_to_json = json.JSONEncoder(ensure_ascii=False).encode


class _Channel:
    """Results travel on a descriptor of their own, so the agent may print anything."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        # Closed only by the exit of the process, which is how the runner learns of it.
        self.requests = os.fdopen(descriptor, "rb", closefd=False)
        self._descriptor = descriptor
        self._output = os.dup(1)  # The agent may point that elsewhere.
        self._lock = threading.Lock()
        self._owner = os.getpid()

    def close(self) -> None:
        os.close(self._descriptor)
        os.close(self._output)

    def send(self, message: dict[str, Any], ends_turn: bool = False) -> None:
        if os.getpid() != self._owner:
            os._exit(0)  # A copy that the agent forked has returned into our code.
        line = _to_json(message).encode(errors="replace") + b"\n"
        if len(line) > MAX_TRACE_BYTES:
            error = f"the output and tool calls take {len(line) >> 20} MiB; the limit is {MAX_TRACE_BYTES >> 20} MiB"
            self.send(dict(message, trace={"error": error}), ends_turn)
            return
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # The agent may have closed or replaced it.
                stream.flush()
        if ends_turn:
            os.write(self._output, END_OF_TURN)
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
    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    os.set_inheritable(lifeline, False)
    threading.Thread(target=wait, daemon=True).start()


class _Worker:
    code: Agent | Functions
    _was_slow = False

    def __init__(self, descriptor: int) -> None:
        self._channel = _Channel(descriptor)
        self.settings = json.loads(self._channel.requests.readline())
        if self.settings["slots"] > 1:
            from agentlens.worker.sharing import separate_trials

            separate_trials()
        self._guard = ImportGuard(self.settings["imports"])
        self._guard.install()
        reroute_model_calls()
        self._environment = _Environment()

    def list_tests(self) -> None:
        """The agent's settings come later, once a runner takes this worker over."""
        from agentlens.worker.pytest_listing import write_listing

        write_listing(self.settings["listing"], self.settings["imports"]["tree"])
        self._channel.send({})
        self.settings = json.loads(self._channel.requests.readline())

    def load(self) -> dict[str, Any]:
        """The trace of the failure, if it fails."""
        try:
            self.code = (Agent if "agent" in self.settings else Functions)(self.settings)
        except BadTarget as error:
            return {"error": str(error)}
        except BaseException as error:
            return results.raised(error)
        return {}

    def become_copy(self, descriptor: int, output: int, lifeline: int) -> None:
        for stream in (1, 2):
            os.dup2(output, stream)
        os.close(output)
        _die_with_parent(lifeline)
        self._channel.close()
        self._channel = _Channel(descriptor)
        own = json.loads(self._channel.requests.readline())
        self.settings["slots"] = own["slots"]
        if own["gateway"]:
            move_to_gateway(*own["gateway"])
        self.reply(0, {})

    def reply(self, number: int, trace: dict[str, Any], ends_turn: bool = False) -> None:
        news = {"strays": self._guard.strays(), "environ": self._environment.news(number)}
        self._channel.send({"id": number, "trace": trace, **news}, ends_turn)

    def answer_all(self) -> None:
        slots = self.settings["slots"]
        self.code.begin(slots)
        if slots > 1:
            from concurrent.futures import ThreadPoolExecutor

            threads = ThreadPoolExecutor(slots)
            for line in self._channel.requests:
                threads.submit(self._answer, line)
        else:
            for line in self._channel.requests:
                self._answer(line)

    def _answer(self, line: bytes) -> None:
        request, started = json.loads(line.decode()), time.monotonic()
        if request.get("turn") and self._was_slow:
            self._channel.send({"id": request["id"], "left_out": True})
            return
        try:
            self.reply(request["id"], self.code.trial(request), "turn" in request)
        except Exception as error:
            self.reply(request["id"], results.raised(error), "turn" in request)
        self._was_slow = time.monotonic() - started > _SLOW_TURN_S


def serve(descriptor: int, lifeline: int, orders: int | None = None) -> None:
    """With `orders`, the worker runs no trial itself if it can make copies that do."""
    _die_with_parent(lifeline)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=True)  # The runner asks where a hung agent is stuck.
    worker = _Worker(descriptor)
    load = None if orders is None else Load(worker.settings["imports"]["tree"])
    if "listing" in worker.settings:
        worker.list_tests()
    failure = worker.load()
    obstacle = load and not failure and load.obstacle()
    takes_model = not failure and worker.code.takes_model
    described = {"python": sys.version.split()[0], "obstacle": obstacle, "takes_model": takes_model}
    worker.reply(0, dict(failure, output=described))
    if failure:
        return
    if load and orders is not None and not obstacle:
        descriptors = serve_copies(orders)
        os.close(lifeline)
        load.reseed()
        worker.become_copy(*descriptors)
    worker.answer_all()
