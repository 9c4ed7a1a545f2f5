"""Has a worker collect the tests. It then waits, so that a runner can take it over and need not import them again."""

import os
import selectors
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentlens.core.errors import UsageError
from agentlens.gateway.gateway import Endpoint
from agentlens.gateway.meanwhile import serving_meanwhile
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment
from agentlens.sides.state import State
from agentlens.sides.worker_start import StartedWorker

MOST_PRINTED_BYTES = 8000
_LEAST_TIMEOUT_S = 120.0


@dataclass
class Collector:
    """A worker that has imported the tests, with the tree and the gateway's address that it knows."""

    environment: Environment
    state: State
    worker: StartedWorker
    endpoint: Endpoint | None

    def stop(self) -> None:
        if not self.worker.is_closed:
            self.worker.kill()
            self.worker.close()
            self.worker.channel.close()
        if self.endpoint:
            self.endpoint.listening.close()


def collect(
    checkout: Checkout, where: Environment, state: State, variables: Mapping[str, str], into: Path, stack: ExitStack
) -> Collector:
    """The listing is written `into` a file, and the worker lives as long as `stack`. Raises UsageError."""
    with serving_meanwhile(checkout.suite, checkout.options, checkout.env, checkout.secrets) as endpoint:
        env = {**checkout.env, **where.env, **variables, **state.env, **(endpoint.env if endpoint else {})}
        collector = Collector(where, state, StartedWorker(where, env, may_be_copied=True), endpoint)
        stack.callback(collector.stop)
        settings = {"imports": where.imports, "slots": 1, "listing": str(into)}
        collector.worker.channel.sendall(msgspec.json.encode(settings) + b"\n")
        _await_listing(collector.worker, max(checkout.suite.timeout_s, _LEAST_TIMEOUT_S))
    return collector


def _await_listing(worker: StartedWorker, timeout_s: float) -> None:
    printed, deadline = b"", time.monotonic() + timeout_s
    failure = f"it did not end within {timeout_s:g} s"
    with selectors.DefaultSelector() as selector:
        selector.register(worker.channel, selectors.EVENT_READ)
        selector.register(worker.output, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            ready = {key.fd for key, _ in selector.select(left)}
            if worker.output in ready:
                printed = (printed + (chunk := os.read(worker.output, 2**20)))[-MOST_PRINTED_BYTES:]
                if not chunk:
                    selector.unregister(worker.output)
            if worker.channel.fileno() in ready:
                with suppress(ConnectionError):
                    if worker.channel.recv(4096):
                        return
                worker.kill()
                code = worker.process.returncode
                failure = f"the process exited with code {code}" if code else "pytest ended early"
                break
    raise UsageError(f"{failure}\n{printed.decode(errors='replace').strip()}")
