"""Sends an unmodified agent's model calls through the gateway, each marked with its trial.

Done inside the HTTP libraries, this sees the address that the agent really chose, however it chose it.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentlens.worker.recording import current

_MODEL_PATH = re.compile(r"(/chat/completions|/responses|/v1/messages|/embeddings|:(stream)?[gG]enerateContent)$")
_PROMPT_KEYS = (b'"messages"', b'"input"', b'"contents"')


def _gateway() -> str:
    return os.environ.get("AGENTLENS_GATEWAY", "")


def _route(method: str, url: str, body: Any) -> tuple[str, dict[str, str]] | None:
    """The address to use instead, and the headers to add."""
    recording, gateway = current(), _gateway()
    if recording is None or not gateway:
        return None
    # A client made before a fork has the address of the first worker, whose path differs.
    if url.startswith(gateway.rpartition("/")[0] + "/"):
        return url, {"x-agentlens-trial": recording.trial}
    path = url.partition("?")[0]
    if method.upper() != "POST" or not _MODEL_PATH.search(path) or not isinstance(body, (bytes, str)):
        return None
    # Other services have such paths too, and their calls must be neither shared nor replayed.
    body = body.encode() if isinstance(body, str) else body
    if not (any(key in body for key in _PROMPT_KEYS) and (b'"model"' in body or "/models/" in path)):
        return None
    return f"{gateway}/direct/", {"x-agentlens-trial": recording.trial, "x-agentlens-upstream": url}


def _patch_httpx(httpx: Any) -> None:
    def patch(transport: Any, name: str) -> None:
        original = getattr(transport, name)

        @functools.cache
        def unproxied() -> Any:
            return transport(verify=False, limits=httpx.Limits(max_keepalive_connections=0))

        def handle(self: Any, request: Any) -> Any:
            route = _route(request.method, str(request.url), getattr(request, "_content", None))
            pool = getattr(self, "_pool", None)
            if route is None or getattr(pool, "_uds", None):
                return original(self, request)
            # A reused answer comes at once, so a call with another time limit must count as another call.
            headers = {**request.headers, **route[1], "x-agentlens-timeout": str(request.extensions.get("timeout"))}
            rerouted = httpx.Request(
                request.method, route[0], headers=headers, stream=request.stream, extensions=request.extensions
            )
            return original(unproxied() if "Proxy" in type(pool).__name__ else self, rerouted)

        setattr(transport, name, handle)

    patch(httpx.HTTPTransport, "handle_request")
    patch(httpx.AsyncHTTPTransport, "handle_async_request")


def _patch_aiohttp(aiohttp: Any) -> None:
    original = aiohttp.ClientSession._request

    def request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        body = options.get("data") if options.get("json") is None else json.dumps(options["json"], default=str)
        if route := _route(method, str(str_or_url), body):
            str_or_url = route[0]
            options.update(headers={**dict(options.get("headers") or {}), **route[1]}, proxy=None)
        return original(self, method, str_or_url, **options)

    aiohttp.ClientSession._request = request


def _patch_http_client(client: Any) -> None:
    """Under urllib and requests. Their calls reach the gateway only by a base URL variable, and just need marking."""
    original = client.HTTPConnection.putrequest

    def putrequest(self: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        original(self, method, url, *args, **kwargs)
        route = _route(method, f"http://{self.host}:{self.port}{url}", None)
        for name, value in route[1].items() if route else ():
            self.putheader(name, value)

    client.HTTPConnection.putrequest = putrequest


_PATCHES: dict[str, Callable[[Any], None]] = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "aiohttp": _patch_aiohttp,
    "http.client": _patch_http_client,
}


class _PatchOnImport:
    """Importing these libraries just to patch them would slow every worker's start."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                with suppress(AttributeError):  # A module of the user's that only shares the name.
                    _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def reroute_model_calls() -> None:
    if not _gateway():
        return
    sys.meta_path.insert(0, _PatchOnImport())
    for name in _PATCHES.keys() & sys.modules.keys():
        _PATCHES[name](sys.modules[name])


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
