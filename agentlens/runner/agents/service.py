"""An HTTP service, started for each round from that side's tree."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from string import Template
from typing import Any

import aiohttp
import msgspec
from jinja2 import TemplateError

from agentlens.core.records import Trace
from agentlens.core.templates import fill, variables_of
from agentlens.core.values import encode_written, shorten
from agentlens.evaluators.json_data import pick
from agentlens.runner.agents.base import Attempt, History, LoadFailure, RunAlone, Slot, timed_out, with_history
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.child import EXHAUSTED, OUTPUT_TOO_LARGE, Child
from agentlens.runner.pool import MIN_LOAD_TIMEOUT_S
from agentlens.suite.model import Service
from agentlens.worker.server import MAX_TRACE_BYTES


class ServiceAgent:
    def __init__(self, service: Service, launcher: Launcher) -> None:
        self._service, self._launcher = service, launcher
        self.takes_model = launcher.takes_model(service.start)
        self._endpoint = launcher.open_endpoint()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._child: Child | None = None
        self._url, self._running, self._entered = "", 0, 0
        self._entrance, self._empty = asyncio.Lock(), asyncio.Event()
        self._one_at_a_time = False

    async def start(self) -> dict[str, str]:
        described = self._launcher.require(self._service.start)
        self._launcher.state.remember()
        await self._launch()
        return described

    async def _launch(self) -> None:
        launcher = self._launcher
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        self._url = f"http://127.0.0.1:{port}"
        argv = [word.replace("{port}", port) for word in launcher.argv(self._service.start)]
        env = {**launcher.env, **(self._endpoint.env if self._endpoint else {}), "PORT": port, "PYTHONUNBUFFERED": "1"}
        self._child = child = await Child.start(argv, launcher.where.cwd, env)
        deadline = time.monotonic() + max(launcher.timeout_s, MIN_LOAD_TIMEOUT_S)
        while not await self._is_up(int(port)):
            if child.exited.is_set() or time.monotonic() > deadline:
                ended = child.exited.is_set()
                await child.wait(0)
                cause = "it ended" if ended else "it never answered"
                raise LoadFailure(f"{cause} before serving on $PORT or {{port}}\n{child.printed}")
            await asyncio.sleep(0.02)

    async def _is_up(self, port: int) -> bool:
        with suppress(OSError, aiohttp.ClientError):
            if self._service.ready:
                async with asyncio.timeout(5), self._session.get(self._address(self._service.ready)) as response:
                    return response.ok
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True
        return False

    def _address(self, path: str) -> str:
        return f"{self._url}/{path.lstrip('/')}"

    @asynccontextmanager
    async def _turn(self, alone: bool) -> AsyncIterator[None]:
        """A trial that runs alone keeps the entrance shut until it is done."""
        await self._entrance.acquire()
        try:
            alone |= self._one_at_a_time
            while alone and self._running:
                self._empty.clear()
                await self._empty.wait()
            if self._child and self._child.exited.is_set():
                await self._child.wait(0)
                with suppress(LoadFailure):  # The trial then fails to connect, and shows what was printed.
                    await self._launch()
        except BaseException:
            self._entrance.release()
            raise
        if not alone:
            self._entrance.release()
        self._running, self._entered = self._running + 1, self._entered + 1
        try:
            yield
        finally:
            self._running -= 1
            self._empty.set()
            if alone:
                self._entrance.release()

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        async with self._turn(attempt.alone):
            had_company, entered = self._running > 1, self._entered
            trial = self._endpoint.enter(attempt.log) if self._endpoint else os.urandom(16).hex()

            async def say(message: Any, history: History | None) -> Trace:
                trace, lost = await self._ask(message, history, trial)
                # Its model calls do not say which trial they are for, so only one at a time can be told apart.
                self._one_at_a_time |= attempt.log.ambiguous
                if attempt.log.ambiguous or (lost and (had_company or self._entered > entered)):
                    raise RunAlone
                return trace

            try:
                yield Slot(say, for_hooks={"session_id": trial, "url": self._url})
            finally:
                if self._endpoint:
                    self._endpoint.trials.pop(trial)

    async def _ask(self, message: Any, history: History | None, trial: str) -> tuple[Trace, bool]:
        """The trace, and whether the service was lost with it."""
        service, limit, child = self._service, self._launcher.timeout_s, self._child
        assert child
        variables = {"messages": with_history(message, history or []), "session_id": trial, **variables_of(message)}
        headers = {name: Template(value).safe_substitute(self._launcher.env) for name, value in service.headers.items()}
        headers = {"content-type": "application/json", "traceparent": f"00-{trial}-{trial[:16]}-01", **headers}
        started = time.perf_counter()
        try:
            body = msgspec.json.encode(fill(service.body, variables), enc_hook=encode_written)
            async with (
                asyncio.timeout(limit),
                self._session.post(self._address(service.path), data=body, headers=headers) as response,
            ):
                answer = bytearray()
                async for chunk in response.content.iter_any():
                    answer += chunk
                    if len(answer) > MAX_TRACE_BYTES:
                        return Trace(error=OUTPUT_TOO_LARGE), False
        except TemplateError as error:
            return Trace(error=f"the request's `body`: {error}"), False
        except TimeoutError:
            await child.wait(0)  # It may be stuck for every later trial too.
            return timed_out(limit, child.printed), True
        except aiohttp.ClientError as error:
            if isinstance(error, OSError) and error.errno in EXHAUSTED:
                raise
            await _has_ended(child)
            return _lost(child, type(error).__name__), True
        text, latency_ms = answer.decode(errors="replace"), 1000 * (time.perf_counter() - started)
        # Without a stated length, the service's death looks like the end of its answer.
        is_framed = response.content_length is not None or "Transfer-Encoding" in response.headers
        if not (is_framed or answer) and await _has_ended(child):
            return _lost(child, "it ended"), True
        if not response.ok:
            error_text = f"the service answered {response.status}: {shorten(text, 300)}"
            return Trace(error=error_text, latency_ms=latency_ms, printed=child.printed[-4000:]), False
        return self._trace(text, "json" in response.content_type, latency_ms), False

    def _trace(self, text: str, is_json: bool, latency_ms: float) -> Trace:
        path = self._service.output
        try:
            value = msgspec.json.decode(text) if is_json or path else self._launcher.output_in(text)
        except (msgspec.DecodeError, RecursionError):
            return Trace(error=f"the service's answer is not JSON: {shorten(text, 300)}", latency_ms=latency_ms)
        if path and (value := pick(value, path)) is msgspec.UNSET:
            return Trace(error=f"the service's answer has no `{path}`: {shorten(text, 300)}", latency_ms=latency_ms)
        return self._launcher.trace_of(value, latency_ms=latency_ms)

    async def end_round(self, grace_s: float = 2) -> None:
        """The next trial starts it again."""
        if self._child:
            self._child.kill(signal.SIGTERM)
            await self._child.wait(grace_s)

    async def close(self, gracefully: bool) -> None:
        await self.end_round(2 if gracefully else 0)
        await self._session.close()


async def _has_ended(service: Child) -> bool:
    """Its connections close a moment before its exit is known."""
    with suppress(TimeoutError):
        await asyncio.wait_for(service.exited.wait(), 0.2)
    return service.exited.is_set()


def _lost(service: Child, cause: str) -> Trace:
    return Trace(error=service.failure or f"the service did not answer: {cause}", printed=service.printed)
