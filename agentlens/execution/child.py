"""A program that the runner starts: its output is bounded, and it never outlives the run."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, cast

from agentlens.execution.process import MAX_PRINTED_BYTES, cause_of_death
from agentlens.worker.server import MAX_TRACE_BYTES

# Reads "+GROUP" and "-GROUP" lines. When the runner ends, even by kill -9, it kills the groups still listed.
_REAPER = """
import os, sys
groups = set()
for line in sys.stdin:
    (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
for group in groups:
    try: os.killpg(group, 9)
    except OSError: pass
"""


@cache
def _reaper() -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-ISc", _REAPER]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
    )


def _tell_reaper(line: str) -> None:
    with suppress(OSError):
        cast(IO[bytes], _reaper().stdin).write(f"{line}\n".encode())


class Child(asyncio.SubprocessProtocol):
    _transport: asyncio.SubprocessTransport

    def __init__(self, keeps_stdout: bool) -> None:
        self._keeps_stdout = keeps_stdout
        self.stdout, self._printed = bytearray(), bytearray()
        self.exited, self._drained = asyncio.Event(), asyncio.Event()

    @classmethod
    async def start(
        cls, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes = b"", keeps_stdout: bool = False
    ) -> "Child":
        """Raises OSError."""
        loop = asyncio.get_running_loop()
        _reaper()
        transport, child = await loop.subprocess_exec(
            lambda: cls(keeps_stdout),
            *argv,
            cwd=cwd,
            env=env,
            start_new_session=True,
            preexec_fn=lambda: _tell_reaper(f"+{os.getpid()}"),  # Before it runs, so that no kill can come between.
        )
        child._transport = transport
        feed = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        feed.write(stdin)
        feed.close()
        return child

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1 and self._keeps_stdout:
            self.stdout += data
            if len(self.stdout) > MAX_TRACE_BYTES:
                self.kill()
        else:
            self._printed += data
            del self._printed[:-MAX_PRINTED_BYTES]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    @property
    def printed(self) -> str:
        return self._printed.decode(errors="replace")

    @property
    def code(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def failure(self) -> str | None:
        if len(self.stdout) > MAX_TRACE_BYTES:
            return f"the output is over the limit of {MAX_TRACE_BYTES >> 20} MiB"
        return cause_of_death(self.code) if self.code else None

    async def wait(self, timeout_s: float) -> bool:
        """Whether it ended in time. Either way, it is gone afterwards, with all that it started."""
        try:
            async with asyncio.timeout(timeout_s):
                await self.exited.wait()
            return True
        except TimeoutError:
            return False
        finally:
            self.kill()
            with suppress(TimeoutError):  # A process that left the group may hold the pipes open.
                await asyncio.wait_for(self._drained.wait(), 1)
            self._transport.close()
            _tell_reaper(f"-{self._transport.get_pid()}")

    def kill(self, number: int = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), number)
