"""One worker process, seen from the runner."""

import asyncio
import os
import signal
import socket
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from agentlens.core.records import Trace
from agentlens.core.values import encode_written
from agentlens.runner.agents.base import timed_out
from agentlens.sides.worker_start import StartedWorker
from agentlens.worker.forking import FORK, WAIT
from agentlens.worker.server import END_OF_TURN

MAX_PRINTED_BYTES = 32_000
EXIT_GRACE_S = 2.0
_ORDER_TIMEOUT_S = 20.0


class Reply(msgspec.Struct):
    trace: Trace
    strays: list[str] = []
    environ: dict[str, str] = {}
    """Variables that the agent has set."""
    lost: bool = False
    """No answer came: the process died or the time ran out."""


class _Envelope(msgspec.Struct):
    id: int
    trace: msgspec.Raw = msgspec.Raw()
    strays: list[str] = []
    environ: dict[str, str] = {}
    left_out: bool = False


_LEFT_OUT = Reply(Trace())
_encode_lines = msgspec.json.Encoder(enc_hook=encode_written).encode_lines
_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_trace = msgspec.json.Decoder(Trace, strict=False).decode


def cause_of_death(code: int) -> str:
    if code < 0:
        return f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"the process exited with code {code}"


class _Copy:
    """A process that a worker forked. It is that worker's child, so only that one can learn its exit code."""

    def __init__(self, orders: socket.socket, descriptors: Sequence[int]) -> None:
        self._orders, self.returncode = orders, -signal.SIGKILL.value
        socket.send_fds(orders, [FORK], descriptors)
        self.pid = int(orders.recv(32))

    def wait(self) -> None:
        with suppress(OSError, ValueError):
            self._orders.send(b"%s%d" % (WAIT, self.pid))
            self.returncode = int(self._orders.recv(32))


class WorkerProcess(asyncio.Protocol):
    """Requests may overlap; each gets exactly one reply, whatever becomes of the process."""

    def __init__(self, started: StartedWorker) -> None:
        self._loop, self._started, self.is_copy = asyncio.get_running_loop(), started, started.is_copy
        self._process, self._socket, self._orders = started.process, started.channel, started.orders
        self._output = started.output
        self._loop.add_reader(self._output, self._read_output)
        self._transport: asyncio.Transport | None = None
        self._printed = deque([b""])
        """For each turn that has ended and is still to be answered, and for what runs now."""
        self._partial = bytearray()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._sent = 0
        self.alive = True

    def copy(self, descriptors: Sequence[int]) -> _Copy | None:
        if self._orders and self.alive:
            self._orders.settimeout(_ORDER_TIMEOUT_S)
            try:
                return _Copy(self._orders, descriptors)
            except (OSError, ValueError):
                self.kill()
        return None

    async def load(self, settings: Mapping[str, Any], timeout_s: float) -> Reply:
        self._transport, _ = await self._loop.create_connection(lambda: self, sock=self._socket)
        return await self.ask(settings, timeout_s)

    async def ask(self, request: Mapping[str, Any], timeout_s: float) -> Reply:
        ((number, reply),) = self._send([{**request}])
        return await self._in_time(number, reply, timeout_s)

    async def ask_in_turn(self, requests: Sequence[Mapping[str, Any]], timeout_s: float) -> list[Reply]:
        """The replies to those that ran. Each one's time starts when the one before it has been answered."""
        replies = []
        for number, awaited in self._send([{**request, "turn": turn} for turn, request in enumerate(requests)]):
            reply = awaited.result() if awaited.done() else await self._in_time(number, awaited, timeout_s)
            if reply is not _LEFT_OUT:
                replies.append(reply)
            if reply.lost:
                break
        return replies

    def _send(self, requests: Sequence[dict[str, Any]]) -> list[tuple[int, asyncio.Future[Reply]]]:
        sent = [(number, self._loop.create_future()) for number in range(self._sent, self._sent + len(requests))]
        self._sent += len(requests)
        self._waiting.update(sent)
        for request, (number, _) in zip(requests, sent, strict=True):
            request["id"] = number
        if self.alive:
            assert self._transport
            self._transport.write(_encode_lines(requests))
        else:
            self.connection_lost(None)
        return sent

    async def _in_time(self, number: int, reply: asyncio.Future[Reply], timeout_s: float) -> Reply:
        timer = self._loop.call_later(timeout_s, self._time_out, number, timeout_s)
        try:
            return await reply
        finally:
            timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._partial += data
        if b"\n" not in data:
            return
        *lines, self._partial = self._partial.split(b"\n")
        self._read_output()
        for line in lines:
            envelope = _decode_envelope(line)
            if envelope.left_out:
                if waiting := self._take(envelope.id):
                    waiting.set_result(_LEFT_OUT)
                continue
            try:
                trace = _decode_trace(envelope.trace)
            except msgspec.ValidationError as error:
                trace = Trace(error=f"the agent reported its run in the wrong form: {error}")
            self._answer(envelope.id, Reply(trace, envelope.strays, envelope.environ))

    def connection_lost(self, exc: Exception | None) -> None:
        if self.alive:
            self.kill()
        for number in list(self._waiting):
            self._answer(number, Reply(Trace(error=cause_of_death(self._process.returncode)), lost=True))

    def _time_out(self, number: int, timeout_s: float) -> None:
        with suppress(OSError):
            os.kill(self._process.pid, signal.SIGUSR1)
        late = Reply(timed_out(timeout_s), lost=True)
        self._loop.call_later(0.05, self._answer, number, late)  # Time for the stack dump to arrive.

    def _take(self, number: int) -> asyncio.Future[Reply] | None:
        waiting = self._waiting.pop(number, None)
        return None if waiting is None or waiting.done() else waiting

    def _answer(self, number: int, reply: Reply) -> None:
        if not (waiting := self._take(number)):
            return
        if reply.lost:
            self._read_output()
        output = self._printed.popleft()
        if not self._printed:
            self._printed.append(b"")
        if output or reply.trace.printed:
            printed = (output.decode(errors="replace") + reply.trace.printed)[-MAX_PRINTED_BYTES:]
            reply.trace = msgspec.structs.replace(reply.trace, printed=printed)
        waiting.set_result(reply)

    def _read_output(self) -> None:
        if self.alive:
            self._drain_output()

    def _drain_output(self) -> None:
        try:
            chunk = os.read(self._output, 2**20)
        except BlockingIOError:
            return
        if not chunk:
            self._loop.remove_reader(self._output)
        parts = (self._printed.pop() + chunk).split(END_OF_TURN)
        self._printed += (part[-MAX_PRINTED_BYTES:] for part in parts)

    async def finish(self) -> None:
        """Let the agent's exit handlers flush their logs and traces, then kill what is left."""
        if self.alive and self._transport and not self._waiting:
            self._transport.write_eof()
            deadline = self._loop.time() + EXIT_GRACE_S
            while self.alive and self._loop.time() < deadline:
                await asyncio.sleep(0.002)
        self.kill()

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        self._started.kill()
        self._drain_output()
        self._loop.remove_reader(self._output)
        self._started.close()
        if self._transport:
            self._transport.abort()
        else:
            self._socket.close()
