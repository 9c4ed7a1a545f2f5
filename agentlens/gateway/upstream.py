"""Sending to providers: retries that honour the server, and fewer calls at once under a rate limit."""

import asyncio
import math
import random
import re
import time
import urllib.request
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from agentlens.gateway.http import Listener, Reply, Request
from agentlens.worker.results import is_transient

ATTEMPTS = 3
ATTEMPTS_WHEN_THROTTLED = 8
LONGEST_WAIT_S = 60
UNREACHABLE = 502

# These belong to one connection, or describe a body that is no longer encoded that way.
_HOP_HEADERS = {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "upgrade", "expect"}
_HOP_HEADERS |= {"x-agentlens-timeout"}
_OUT_OF_MONEY = re.compile(
    rb"insufficient_quota|credit_balance_exhausted|_(usage|spend)_limit_(exceeded|reached)|credit balance is too low"
)
_USAGE_ONLY = re.compile(rb'^data:(?=.*"choices":\s*\[\s*\])(?=.*"usage":\s*\{).*\r?\n\r?\n', re.MULTILINE)


def is_out_of_money(reply: Reply) -> bool:
    return reply.status == 402 or (reply.status in (400, 403, 429) and bool(_OUT_OF_MONEY.search(reply.body)))


class _Throttle:
    """Halves the calls in flight when the provider says too many, and adds one back for each round that goes well."""

    def __init__(self) -> None:
        self._limit, self._running, self._cuts = math.inf, 0, 0
        self._freed = asyncio.Condition()

    @property
    def is_full(self) -> bool:
        return self._running + 1 > self._limit

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        async with self._freed:
            await self._freed.wait_for(lambda: not self.is_full)
            self._running += 1
        try:
            yield self._cuts
        finally:
            self._running -= 1
            async with self._freed:
                self._freed.notify(2)

    def learn(self, cuts_at_start: int, throttled: bool) -> None:
        if not throttled:
            self._limit += 1 / self._limit
        elif cuts_at_start == self._cuts:  # One burst of refusals is one signal.
            self._limit, self._cuts = max(min(self._limit, self._running) / 2, 1), self._cuts + 1


class Upstream:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=15, sock_read=600),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._throttles: defaultdict[str, _Throttle] = defaultdict(_Throttle)
        self._no_stream_options: set[str] = set()

    async def send(self, request: Request, listener: Listener | None = None) -> Reply:
        if request.wire is None:
            return await self._once(request, request.body, listener)
        host, attempt = request.parts.netloc, 0
        while True:
            attempt += 1
            request.delayed |= self._throttles[host].is_full
            async with self._throttles[host].slot() as cuts:
                reply = await self._with_usage(request, listener)
                self._throttles[host].learn(cuts, throttled=reply.status == 429)
            wait_s = _requested_wait(reply.headers)
            last = attempt >= (ATTEMPTS_WHEN_THROTTLED if reply.status == 429 else ATTEMPTS)
            hopeless = is_out_of_money(reply) or reply.headers.get("x-should-retry") == "false"
            if not is_transient(reply.status) or last or hopeless or (wait_s or 0) > LONGEST_WAIT_S:
                return reply
            request.delayed = True
            await asyncio.sleep(0.125 * 2**attempt * random.uniform(0.75, 1.25) if wait_s is None else wait_s)

    async def _with_usage(self, request: Request, listener: Listener | None) -> Reply:
        """A chat stream tells its tokens only if asked. So ask, and keep that extra event from the agent."""
        host = request.parts.netloc
        if lacks_usage(request) and host not in self._no_stream_options:
            body = msgspec.json.encode({**request.data, "stream_options": {"include_usage": True}})
            reply = await self._once(request, body, listener)
            if reply.status not in (400, 422):
                return reply
            reply = await self._once(request, request.body, listener)
            if reply.status == 200:
                self._no_stream_options.add(host)
            return reply
        return await self._once(request, request.body, listener)

    async def _once(self, request: Request, body: bytes, listener: Listener | None) -> Reply:
        headers = {name: value for name, value in request.headers.items() if name not in _HOP_HEADERS}
        if not headers.get("authorization", "").startswith("AWS4"):  # A signature may cover it.
            headers.pop("accept-encoding", None)
        url, started, chunks = URL(request.url, encoded=True), time.perf_counter(), []
        reply = None
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=body or None, **_route(url.scheme, url.host or "")
            ) as response:
                names = ((name.lower(), value) for name, value in response.headers.items())
                kept = {name: value for name, value in names if name not in _HOP_HEADERS and name != "content-encoding"}
                if listener and response.status == 200 and response.content_type == "text/event-stream":
                    reply = Reply(200, b"", kept)
                    await listener.begin(kept)
                    async for chunk in response.content.iter_any():
                        chunks.append(chunk)
                        await listener.write(chunk)
                else:
                    chunks.append(await response.read())
                    reply = Reply(response.status, b"", kept)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            if reply is None:
                remedy = " If the agent has its own TLS settings, set `gateway: false`." * isinstance(
                    error, aiohttp.ClientSSLError
                )
                return Reply.failure(UNREACHABLE, f"cannot reach {url.origin()}: {type(error).__name__}.{remedy}")
            reply.cut = True
        reply.body, reply.seconds = b"".join(chunks), time.perf_counter() - started
        return reply

    async def close(self) -> None:
        await self._session.close()


def lacks_usage(request: Request) -> bool:
    is_chat = request.wire is not None and request.wire.NAME == "chat"
    return is_chat and bool(request.data.get("stream")) and "stream_options" not in request.data


def without_usage_event(events: bytes) -> bytes:
    return _USAGE_ONLY.sub(b"", events)


@cache
def _route(scheme: str, host: str) -> dict[str, Any]:
    """The proxy and the certificates that the SDKs themselves would use."""
    is_local = host in ("localhost", "127.0.0.1", "::1")
    proxies = {} if is_local or urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    route: dict[str, Any] = {"proxy": proxies.get(scheme) or proxies.get("all")}
    if scheme == "https":
        import httpx2

        route["ssl"] = httpx2.create_ssl_context()
    return route


def _requested_wait(headers: dict[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(float(headers[name]) / per_second, 0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
