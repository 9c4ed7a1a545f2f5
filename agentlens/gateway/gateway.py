"""One command's model calls: the loopback address that agents send theirs to, and the client for AgentLens's own."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import IPv4Address
from itertools import count
from typing import TYPE_CHECKING, Protocol

from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.core.price import Price
from agentlens.core.secrets import Secrets
from agentlens.gateway.broker import Broker, Reuse
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.prices import Prices
from agentlens.gateway.providers import PROVIDERS
from agentlens.gateway.recordings import Cache, Recordings
from agentlens.worker.unseen import OFFLINE

if TYPE_CHECKING:
    from agentlens.gateway.client import Models
    from agentlens.gateway.server import Server

NO_KEY = "replay"
SWITCHED_OFF = "the suite has `gateway: false`, so no model call is seen"
_FIRST_SOURCE = IPv4Address("127.1.0.1")
_REDIRECTED = [provider for provider in PROVIDERS.values() if provider.is_redirected]


class SuiteSettings(Protocol):
    @property
    def gateway(self) -> bool: ...

    @property
    def prices(self) -> Mapping[str, Price]: ...


@dataclass(eq=False)
class Endpoint:
    """The gateway as one process sees it."""

    url: str
    source: str
    """A loopback address of its own, from which a copy of a worker connects."""
    env: dict[str, str]
    upstreams: dict[str, str]
    listening: socket.socket
    close: Callable[[], object] = object
    trials: dict[str, CallLog] = field(default_factory=dict)
    """Those under way, by the id that their calls may carry."""
    was_ambiguous: bool = False

    def enter(self, log: CallLog) -> str:
        self.trials[trial := os.urandom(16).hex()] = log
        return trial

    def log_for(self, trial: str | None) -> CallLog | None:
        if trial in self.trials:
            return self.trials[trial]
        if len(self.trials) == 1:
            return next(iter(self.trials.values()))
        for log in self.trials.values():
            log.ambiguous = self.was_ambiguous = True
        return None


class Gateway:
    def __init__(
        self, suite: SuiteSettings, case_ids: Sequence[str], options: Options, env: Mapping[str, str], secrets: Secrets
    ) -> None:
        self.broker = Broker(_reuse(suite, case_ids, options), Prices(suite.prices), secrets, env)
        self.cache = (
            Cache(options.cache_dir, options.cache_max_age) if options.cache_dir and not options.fresh else None
        )
        self._env, self._is_on = env, suite.gateway
        self._endpoints: dict[str, Endpoint] = {}
        self._sources: dict[str, Endpoint] = {}
        self._opened = count()
        self._servers: dict[socket.socket, asyncio.Task[Server] | None] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listen(self._socket)

    @cached_property
    def models(self) -> "Models":
        from agentlens.gateway.client import Models

        return Models(self.broker, self._env)

    def open_endpoint(
        self, may_set: Callable[[str], bool] = lambda variable: False, beside: Endpoint | None = None
    ) -> Endpoint | None:
        """A variable that the user has set is redirected. One that is not set, only where `may_set` allows.

        A copy of a worker needs the port of the endpoint `beside` it, which the clients that it inherits call.
        """
        if not self._is_on:
            return None
        token, env, offline = os.urandom(16).hex(), self._env, self.broker.reuse.is_offline
        listening = beside.listening if beside else self._socket
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/{token}"
        upstreams: dict[str, str] = {}
        variables = {"AGENTLENS_GATEWAY": url} | ({OFFLINE: "1"} if offline else {})
        for provider in _REDIRECTED:
            names, has_key = provider.url_variables, any(map(env.get, provider.keys))
            given = {name: env[name] for name in names if env.get(name)}
            if given or has_key:
                self._serve(listening)
            if provider.url and not given and (offline or (has_key and all(map(may_set, names)))):
                given = {names[0]: provider.url.removesuffix(provider.url_suffix)}
            upstreams |= given
            if offline and given and not has_key:  # The SDKs refuse to start without one.
                variables[provider.keys[0]] = NO_KEY
        variables |= {name: f"{url}/{name}" for name in upstreams}
        for name in ("NO_PROXY", "no_proxy") if upstreams else ():
            variables[name] = ",".join(filter(None, (env.get(name) or env.get(name.swapcase()), "127.0.0.1")))
        return self._register(Endpoint(url, "", variables, upstreams, listening))

    def adopt(self, endpoint: Endpoint) -> Endpoint:
        """That of a gateway that has closed, whose address a running process already knows."""
        self._listen(listening := endpoint.listening.dup())
        if endpoint.upstreams:
            self._serve(listening)
        return self._register(replace(endpoint, listening=listening))

    def _register(self, endpoint: Endpoint) -> Endpoint:
        token, source = endpoint.url.rpartition("/")[2], str(_FIRST_SOURCE + next(self._opened) % 2**23)

        def close() -> None:
            self._endpoints.pop(token, None)
            self._sources.pop(source, None)

        endpoint.source, endpoint.close = source, close
        self._endpoints[token] = self._sources[source] = endpoint
        return endpoint

    def _listen(self, listening: socket.socket) -> None:
        """The server's imports outlast a small suite, so an agent that seems to use no model does not wait for them."""
        self._servers[listening] = None
        asyncio.get_running_loop().add_reader(listening, self._serve, listening)

    def _serve(self, listening: socket.socket) -> None:
        async def start() -> "Server":
            from agentlens.gateway.server import Server

            return await Server(self._endpoints, self._sources, self.broker, self._env).start(listening)

        if not self._servers[listening]:
            asyncio.get_running_loop().remove_reader(listening)
            self._servers[listening] = asyncio.create_task(start())

    async def aclose(self) -> None:
        for listening, server in self._servers.items():
            if server:
                await (await server).stop()
            else:
                asyncio.get_running_loop().remove_reader(listening)
                listening.close()
        await self.broker.close()


def _reuse(suite: SuiteSettings, case_ids: Sequence[str], options: Options) -> Reuse:
    path, mode = options.cassette, options.cassette_mode
    if path is None and mode != "auto":
        raise UsageError("--cassette-mode needs --cassette FILE.")
    if path and mode == "replay" and not path.is_file():
        raise UsageError(f"{path}: no such cassette. Record it first, with --cassette-mode record.")
    if path and not suite.gateway:
        raise UsageError("A cassette needs the gateway. Remove `gateway: false` from the suite, or drop --cassette.")
    replaced = case_ids if mode == "record" else ()
    return Reuse(options.share, Recordings(path, replacing=replaced) if path else None, mode)
