"""Sends an unmodified agent's model calls through the gateway, each marked with its trial.

Done inside the HTTP libraries, this sees the address and the proxy that the agent really chose, however it chose them.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentlens.worker import file_use, unseen
from agentlens.worker.model_apis import TEXT, api_at, grpc_kind, is_model_socket, is_readable, unreadable_kind
from agentlens.worker.on_import import when_imported
from agentlens.worker.recording import current

NO_PROXY = "none"
"""In place of a proxy: the client uses none, whatever the environment says."""

questions = 0
"""How often this process has asked a model for an answer, in a trial or not."""


def _gateway() -> str:
    return os.environ.get("AGENTLENS_GATEWAY", "")


def _is_amid_trials() -> bool:
    """Past the load, and in no hook. A thread that no trial started may still be working for one."""
    whose = getattr(sys.modules.get(file_use.MODULE), "whose", str)
    return whose is not str and whose() != file_use.HOOK


def _route(method: str, url: str, body: Any, proxy: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
    """The address to use instead, and the headers to add.

    `proxy` holds the headers that tell of the client's own. It is None if the gateway cannot go the client's way.
    """
    global questions
    is_question = method.upper() == "POST" and api_at(url.partition("?")[0]) not in (None, "embeddings")
    questions += is_question and not url.startswith(f"{_gateway()}/direct/")  # That one was counted on its way here.
    recording, gateway, is_offline = current(), _gateway(), unseen.OFFLINE in os.environ
    if not gateway or not (recording or is_offline or _is_amid_trials()):
        return None
    headers = {"x-agentlens-trial": recording.trial if recording else "", **(proxy or {})}
    # A client made before a fork has the address of the first worker, whose path differs.
    if url.startswith(gateway.rpartition("/")[0] + "/"):
        return url, headers
    if method.upper() != "POST":
        return None
    address = url.partition("?")[0]
    body = body.encode(errors="replace") if isinstance(body, str) else body if isinstance(body, bytes) else None
    if body and (proxy is not None or is_offline) and is_readable(address, body):
        return f"{gateway}/direct/", {"x-agentlens-proxy": NO_PROXY, **headers, "x-agentlens-upstream": url}
    if kind := unreadable_kind(address, body):
        unseen.note_call(kind, f"call to {_shown(address)}", is_lasting=recording is None)
    return None


def _shown(url: str) -> str:
    host, _, path = url.partition("?")[0].partition("//")[2].partition("/")
    return unseen.quoted(f"{host.rpartition('@')[2]}/{path}")


def _through(proxy: Any, authorization: Any = None) -> dict[str, str] | None:
    if not proxy:
        return {}
    login = {"x-agentlens-proxy-authorization": authorization} if authorization else {}
    return {"x-agentlens-proxy": str(proxy), **login} if str(proxy).startswith("http") else None


def _httpcore_proxy(pool: Any) -> dict[str, str] | None:
    if getattr(pool, "_uds", None):
        return None
    if "Proxy" not in type(pool).__name__:
        return {}
    headers = {name.lower(): value.decode() for name, value in getattr(pool, "_proxy_headers", ())}
    return _through(bytes(pool._proxy_url).decode(), headers.get(b"proxy-authorization"))


def _patch_httpx(httpx: Any) -> None:
    def patch(transport: Any, name: str) -> None:
        original = getattr(transport, name)

        @functools.cache
        def unproxied() -> Any:
            return transport(verify=False, limits=httpx.Limits(max_keepalive_connections=0))

        def handle(self: Any, request: Any) -> Any:
            proxy = _httpcore_proxy(getattr(self, "_pool", None))
            route = _route(request.method, str(request.url), getattr(request, "_content", None), proxy)
            if route is None:
                return original(self, request)
            # A reused answer comes at once, so a call with another time limit must count as another call.
            headers = {**request.headers, **route[1], "x-agentlens-timeout": str(request.extensions.get("timeout"))}
            rerouted = httpx.Request(
                request.method, route[0], headers=headers, stream=request.stream, extensions=request.extensions
            )
            return original(self if proxy == {} else unproxied(), rerouted)

        setattr(transport, name, handle)

    patch(httpx.HTTPTransport, "handle_request")
    patch(httpx.AsyncHTTPTransport, "handle_async_request")


def _patch_aiohttp(aiohttp: Any) -> None:
    original = aiohttp.ClientSession._request

    def request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        url, headers = str(self._build_url(str_or_url)), dict(options.get("headers") or {})
        if str(headers.get("Upgrade")).lower() == "websocket":
            _note_socket(url)
        body = options.get("data") if options.get("json") is None else json.dumps(options["json"], default=str)
        login = options.get("proxy_auth") or getattr(self, "_default_proxy_auth", None)
        address = options.get("proxy") or getattr(self, "_default_proxy", None)
        address = address or (self.trust_env and method.upper() == "POST" and _proxy_of_environment(url))
        is_plain = type(self.connector).__name__ not in ("UnixConnector", "ProxyConnector")
        if route := _route(method, url, body, _through(address, login and login.encode()) if is_plain else None):
            # A session's own proxy cannot be turned off for one call, only replaced.
            proxy = _gateway().rpartition("/")[0] if address else None
            str_or_url = route[0]
            options.update(headers={**headers, **route[1]}, proxy=proxy)
        return original(self, method, str_or_url, **options)

    aiohttp.ClientSession._request = request


def _proxy_of_environment(url: str) -> str | None:
    from urllib.parse import urlsplit
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    return None if proxy_bypass(parts.hostname or "") else getproxies().get(parts.scheme)


def _patch_urllib3(pools: Any) -> None:
    """Under requests, boto3 and google-auth."""
    original = pools.HTTPConnectionPool.urlopen

    @functools.cache
    def to_gateway(address: str, process: int) -> Any:
        host, _, port = address.partition(":")
        return pools.HTTPConnectionPool(host, int(port), maxsize=256)

    def urlopen(
        self: Any, method: str, url: str, body: Any = None, headers: Any = None, *more: Any, **options: Any
    ) -> Any:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port in (None, {"http": 80, "https": 443}.get(self.scheme)) else f":{self.port}"
        whole = f"{self.scheme}://{host}{port}{url}" if url.startswith("/") else url
        login = {name.lower(): value for name, value in self.proxy_headers.items()}.get("proxy-authorization")
        is_plain = not any(kind in type(self).__name__ for kind in ("SOCKS", "Unix"))
        route = _route(method, whole, body, _through(self.proxy and self.proxy.url, login) if is_plain else None)
        if route is None:
            return original(self, method, url, body, headers, *more, **options)
        _, _, address, path = route[0].split("/", 3)
        options.setdefault("timeout", self.timeout)
        headers = {**(self.headers if headers is None else headers), **route[1]}
        return original(to_gateway(address, os.getpid()), method, f"/{path}", body, headers, *more, **options)

    pools.HTTPConnectionPool.urlopen = urlopen


def _patch_urllib(urllib: Any) -> None:
    original = urllib.AbstractHTTPHandler.do_open

    def do_open(self: Any, connection: Any, request: Any, **options: Any) -> Any:
        is_proxied = request.has_proxy() or request._tunnel_host
        proxy = _through(is_proxied and f"http://{request.host}", request.get_header("Proxy-authorization"))
        if (route := _route(request.get_method(), request.full_url, request.data, proxy)) is None:
            return original(self, connection, request, **options)
        headers = {name: value for name, value in request.header_items() if name != "Proxy-authorization"}
        rerouted = urllib.Request(route[0], request.data, {**headers, **route[1]}, method=request.get_method())
        rerouted.timeout = request.timeout
        return original(self, sys.modules["http.client"].HTTPConnection, rerouted)

    urllib.AbstractHTTPHandler.do_open = do_open


def _patch_http_client(client: Any) -> None:
    """A bare connection is open to one host already, so its calls can only be marked or noted."""
    original = client.HTTPConnection.request

    def request(self: Any, method: str, url: str, body: Any = None, headers: Any = (), **options: Any) -> Any:
        headers = dict(headers)
        if not any(name.lower() == "x-agentlens-trial" for name in headers):
            whole = f"http://{self._tunnel_host or self.host}:{self.port}{url}" if url.startswith("/") else url
            route = _route(method, whole, body, None)
            if route and route[0] != whole:
                unseen.note_call(TEXT, f"call to {_shown(whole)}")
            headers.update(route[1] if route else ())
        return original(self, method, url, body, headers, **options)

    client.HTTPConnection.request = request


def _note_socket(url: str) -> None:
    if is_model_socket(url):  # It may stay open, and serve later trials.
        unseen.note_call(TEXT, f"WebSocket to {_shown(url)}", is_lasting=True)


def _before(holder: Any, name: str, notice: Callable[..., object]) -> None:
    original = getattr(holder, name)

    @functools.wraps(original)
    def noticing(first: Any, *args: Any, **kwargs: Any) -> Any:
        notice(first)
        return original(first, *args, **kwargs)

    setattr(holder, name, noticing)


def _patch_grpc(channels: Any) -> None:
    def notice(call: Any) -> None:
        if kind := grpc_kind(method := os.fsdecode(call._method)):
            unseen.note_call(kind, f"gRPC call to {unseen.quoted(method)}")

    for kind in (kind for name, kind in vars(channels).items() if name.endswith("MultiCallable")):
        for name in vars(kind).keys() & {"__call__", "with_call", "future"}:
            _before(kind, name, notice)


_PATCHES: dict[str, Callable[[Any], None]] = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "aiohttp": _patch_aiohttp,
    "urllib3.connectionpool": _patch_urllib3,
    "urllib.request": _patch_urllib,
    "http.client": _patch_http_client,
    "websockets.uri": lambda module: _before(module, "parse_uri", _note_socket),
    "websocket._url": lambda module: _before(module, "parse_url", _note_socket),
    "grpc._channel": _patch_grpc,
    "grpc.aio._channel": _patch_grpc,
    "subprocess": lambda module: _before(module.Popen, "__init__", lambda process: unseen.note_program()),
}


def reroute_model_calls() -> None:
    if not _gateway():
        return
    for name, patch in _PATCHES.items():
        when_imported(name, patch)


def move_to_gateway(address: str, source: str) -> None:
    """A copy of a worker is told from the others by its address, or by where its connections come from.

    Its subprocesses get the address. Clients that were made before the fork keep the first worker's.
    """
    former, gateway = _gateway(), ("127.0.0.1", int(address.split("/")[2].rpartition(":")[2]))
    os.environ.update({name: it.replace(former, address) for name, it in os.environ.items() if former in it})

    def connect_from_source(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect" and arguments[1] == gateway:
            with suppress(OSError):
                arguments[0].bind((source, 0))

    sys.addaudithook(connect_from_source)
