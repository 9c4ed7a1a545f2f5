"""Sending to providers: retries that honour the server, and fewer calls at once under a rate limit."""

import asyncio
import math
import random
import re
import time
import urllib.request
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from agentlens.gateway.http import Listener, Reply, Request
from agentlens.gateway.wire import eventstream
from agentlens.worker.results import is_transient

ATTEMPTS = 3
ATTEMPTS_WHEN_THROTTLED = 8
LONGEST_WAIT_S = 60
UNREACHABLE = 502

# These belong to one connection, or describe a body that is no longer encoded that way.
_HOP_HEADERS = {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "upgrade", "expect"}
_HOP_HEADERS |= {"x-agentlens-timeout", "proxy-authorization"}
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_STREAMS = ("text/event-stream", "application/x-ndjson", eventstream.CONTENT_TYPE)
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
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
    def __init__(self, env: Mapping[str, str]) -> None:
        self._route = cache(partial(_route, env))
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
            if not is_transient(reply.status):
                return reply
            wait_s = _requested_wait(reply)
            last = attempt >= (ATTEMPTS_WHEN_THROTTLED if reply.status == 429 else ATTEMPTS)
            hopeless = is_out_of_money(reply) or reply.headers.get("x-should-retry") == "false"
            if last or hopeless or (wait_s or 0) > LONGEST_WAIT_S:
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
        if not request.is_signed:  # A signature may cover it.
            headers.pop("accept-encoding", None)
        url, started, chunks = URL(request.url, encoded=True), time.perf_counter(), []
        route, reply = self._route(url.scheme, url.host or "", request.proxy), None
        if login := route["proxy"] and request.proxy_authorization:
            # Only a tunnel has headers of its own.
            if url.scheme == "https":
                route = route | {"proxy_headers": {"proxy-authorization": login}}
            else:
                headers["proxy-authorization"] = login
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=body or None, **route
            ) as response:
                names = ((name.lower(), value) for name, value in response.headers.items())
                kept = {name: value for name, value in names if name not in _HOP_HEADERS and name != "content-encoding"}
                if listener and response.status == 200 and response.content_type in _STREAMS:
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
    """Of a signed request, not a byte may change."""
    is_chat = request.wire is not None and request.wire.NAME == "chat" and request.parts.path.endswith("/completions")
    return (
        is_chat and bool(request.data.get("stream")) and "stream_options" not in request.data and not request.is_signed
    )


def without_usage_event(events: bytes) -> bytes:
    return _USAGE_ONLY.sub(b"", events)


def _route(env: Mapping[str, str], scheme: str, host: str, proxy: str | None) -> dict[str, Any]:
    """The proxy and the certificates that the SDKs themselves would use in the agent's environment."""
    route: dict[str, Any] = {"proxy": (_proxy_in(env, scheme, host) if proxy is None else proxy) or None}
    if scheme == "https":
        import httpx2

        file = next(filter(None, map(env.get, _CERTIFICATES)), None)
        route["ssl"] = httpx2.create_ssl_context()
        if file:
            with suppress(OSError):  # The agent's own client reports a bad file.
                route["ssl"].load_verify_locations(file)
    return route


def _proxy_in(env: Mapping[str, str], scheme: str, host: str) -> str | None:
    def setting(kind: str) -> str:
        return env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY") or ""

    is_exempt = urllib.request.proxy_bypass_environment(host, {"no": setting("no")})  # type: ignore[attr-defined]
    if is_exempt or host in ("localhost", "127.0.0.1", "::1"):
        return None
    proxy = setting(scheme) or setting("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _requested_wait(reply: Reply) -> float | None:
    headers = reply.headers
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(float(headers[name]) / per_second, 0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    in_body = _RETRY_DELAY.search(reply.body)  # Gemini's way.
    return float(in_body[1]) if in_body else None
