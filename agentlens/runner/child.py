"""A program that the runner starts: its output is bounded, and it never outlives the run."""

import asyncio
import errno
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.process import MAX_PRINTED_BYTES, cause_of_death
from agentlens.worker.server import MAX_TRACE_BYTES

OUTPUT_TOO_LARGE = f"the output is over the limit of {MAX_TRACE_BYTES >> 20} MiB"
EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOBUFS)
"""The machine has run out of something, which is no agent's failure."""
_ORPHANED = "the process that starts commands was killed"
_SPAWNER = str(Path(__file__).with_name("spawner.py"))


@cache
def _spawner() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    command, quiet = [sys.executable, "-IS", _SPAWNER], subprocess.DEVNULL
    with theirs:
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True)
    return process, ours


def _hand_to_spawner(descriptors: Sequence[int]) -> None:
    if _spawner()[0].poll() is not None:  # An agent may kill its parent.
        _spawner.cache_clear()
    socket.send_fds(_spawner()[1], [b"."], descriptors)


class CannotStart(LoadFailure):
    """The program is at fault."""


def _refusal(program: str, number: int | None, cause: str) -> Exception:
    if number in EXHAUSTED:
        return OSError(number, cause)
    if number in (errno.ENOENT, errno.ENOEXEC) and os.path.isfile(program):
        cause = "its first line must name an interpreter, as `#!/bin/sh` does, and have no Windows line end"
    return CannotStart(f"`{os.path.basename(program)}` cannot be started: {cause}")


class _Output(asyncio.Protocol):
    def __init__(self, keep: Callable[[bytes], None]) -> None:
        self._keep, self.ended = keep, asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._keep(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


class Child:
    _pid: int

    def __init__(self, keeps_stdout: bool) -> None:
        self.stdout, self._printed = bytearray(), bytearray()
        self._keeps_stdout, self._transports = keeps_stdout, ExitStack()
        self.exited = asyncio.Event()
        self._ends = [self.exited]
        self.code: int | None = None
        self.fault: str | None = None
        """Why it ended, where that need not be its own doing."""

    @classmethod
    async def start(
        cls, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes = b"", keeps_stdout: bool = False
    ) -> "Child":
        """Raises CannotStart, or an OSError if the machine is at fault."""
        child = cls(keeps_stdout)
        try:
            await child._start(argv, cwd, env, stdin)
        except BaseException:
            child._transports.close()
            raise
        return child

    async def _start(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes) -> None:
        loop, opened = asyncio.get_running_loop(), self._transports
        control, their_control = socket.socketpair()
        (their_in, feed), (out, their_out), (err, their_err) = os.pipe(), os.pipe(), os.pipe()
        feed_file, output_files = os.fdopen(feed, "wb", 0), (os.fdopen(out, "rb", 0), os.fdopen(err, "rb", 0))
        theirs = their_control.detach(), their_in, their_out, their_err
        try:
            _hand_to_spawner(theirs)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        news, orders = await asyncio.open_connection(sock=control)
        opened.callback(orders.close)
        feeding, _ = await loop.connect_write_pipe(asyncio.Protocol, feed_file)
        feeding.write(stdin)
        feeding.close()
        keepers = self._keep_stdout if self._keeps_stdout else self._keep_printed, self._keep_printed
        for file, keep in zip(output_files, keepers, strict=True):
            reading, output = await loop.connect_read_pipe(partial(_Output, keep), file)
            opened.callback(reading.close)
            self._ends.append(output.ended)
        orders.write(json.dumps([argv, str(cwd), dict(env)]).encode() + b"\n")
        if not (told := await news.readline()):
            raise OSError(errno.EAGAIN, _ORPHANED)
        started = json.loads(told)
        if not isinstance(started, int):
            raise _refusal(argv[0], *started)
        self._pid = started
        opened.callback(asyncio.create_task(self._await_exit(news)).cancel)

    async def _await_exit(self, news: asyncio.StreamReader) -> None:
        told = await news.readline()
        self.code, self.fault = (int(told), None) if told else (-signal.SIGKILL, _ORPHANED)
        self.exited.set()

    def _keep_stdout(self, data: bytes) -> None:
        self.stdout += data
        if len(self.stdout) > MAX_TRACE_BYTES:
            self.kill()

    def _keep_printed(self, data: bytes) -> None:
        self._printed += data
        del self._printed[:-MAX_PRINTED_BYTES]

    @property
    def printed(self) -> str:
        return self._printed.decode(errors="replace")

    @property
    def failure(self) -> str | None:
        if len(self.stdout) > MAX_TRACE_BYTES:
            return OUTPUT_TOO_LARGE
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
            with self._transports, suppress(TimeoutError):
                async with asyncio.timeout(1):  # A process that left the group may hold the pipes open.
                    for event in self._ends:
                        await event.wait()

    def kill(self, number: int = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, number)
