"""Starts a worker in a side's interpreter."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from agentlens import worker
from agentlens.sides.environment import Environment

_BOOT = str(Path(worker.__file__).with_name("boot.py"))


class Process(Protocol):
    pid: int
    returncode: int

    def wait(self) -> object: ...


class StartedWorker:
    """Its process, and our ends of the descriptors that lead to it."""

    def __init__(
        self,
        environment: Environment,
        env: Mapping[str, str],
        may_be_copied: bool = False,
        make_copy: Callable[[Sequence[int]], Process | None] | None = None,
    ) -> None:
        """It is a new process, unless `make_copy` gives one."""
        self.channel, theirs = socket.socketpair()
        self.output, their_output = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        self.orders: socket.socket | None
        self.orders, their_orders = socket.socketpair() if may_be_copied else (None, None)
        copy = make_copy((theirs.fileno(), their_output, their_lifeline)) if make_copy else None
        self.is_copy, self.is_closed = bool(copy), False
        descriptors = (theirs.fileno(), their_lifeline, *([their_orders.fileno()] if their_orders else []))
        self.process: Process = copy or subprocess.Popen(
            [environment.python, _BOOT, *map(str, descriptors)],
            cwd=environment.cwd,
            env={**env, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:replace"},
            stdin=subprocess.DEVNULL,
            stdout=their_output,
            stderr=their_output,
            pass_fds=descriptors,
            start_new_session=True,  # So that its children can be killed with it.
        )
        for each in filter(None, (theirs, their_orders)):
            each.close()
        os.close(their_output)
        os.close(their_lifeline)
        os.set_blocking(self.output, False)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self.process.pid, signal.SIGKILL)  # A new copy may not lead its group yet.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self) -> None:
        """All but the channel, which an event loop may have taken over."""
        self.is_closed = True
        os.close(self.output)
        os.close(self._lifeline)
        if self.orders:
            self.orders.close()
