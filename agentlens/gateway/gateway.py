"""A loopback address that agents send their model calls to. It serves only the endpoints that this run has opened."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from agentlens.gateway.broker import Broker
from agentlens.gateway.endpoint import Endpoint

if TYPE_CHECKING:
    from agentlens.gateway.server import Server


class Route(NamedTuple):
    """How an SDK can be pointed elsewhere."""

    variables: tuple[str, ...]
    keys: tuple[str, ...]
    default: str | None


ROUTES = (
    Route(("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    Route(("ANTHROPIC_BASE_URL",), ("ANTHROPIC_API_KEY",), "https://api.anthropic.com"),
    Route(
        ("GOOGLE_GEMINI_BASE_URL",), ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "https://generativelanguage.googleapis.com"
    ),
    Route(("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY",), None),
    Route(("GROQ_BASE_URL",), ("GROQ_API_KEY",), "https://api.groq.com"),
)
NO_KEY = "replay"


class Gateway:
    def __init__(self, broker: Broker, env: Mapping[str, str]) -> None:
        self.broker, self._env = broker, env
        self.endpoints: dict[str, Endpoint] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._server: asyncio.Task[Server] | None = None
        # The server's imports outlast a small suite, so an agent that seems to use no model does not wait for them.
        asyncio.get_running_loop().add_reader(self._socket, self._serve)

    def open_endpoint(self, may_set: Callable[[str], bool] = lambda variable: False) -> Endpoint:
        """A variable that the user has set is redirected. One that is not set, only where `may_set` allows."""
        token, env = os.urandom(16).hex(), self._env
        url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}"
        if not self._server and any(env.get(name) for route in ROUTES for name in (*route.variables, *route.keys)):
            self._serve()
        upstreams: dict[str, str] = {}
        offline = self.broker.reuse.is_offline
        variables = {"AGENTLENS_GATEWAY": url}
        for route in ROUTES:
            given = {name: env[name] for name in route.variables if env.get(name)}
            has_key = any(env.get(key) for key in route.keys)
            if route.default and not given and (offline or (has_key and all(map(may_set, route.variables)))):
                given = {route.variables[0]: route.default}
            upstreams |= given
            if offline and given and not has_key:  # The SDKs refuse to start without one.
                variables[route.keys[0]] = NO_KEY
        variables |= {name: f"{url}/{name}" for name in upstreams}
        for name in ("NO_PROXY", "no_proxy") if upstreams else ():
            variables[name] = ",".join(filter(None, (env.get(name) or env.get(name.swapcase()), "127.0.0.1")))
        self.endpoints[token] = endpoint = Endpoint(variables, upstreams, close=lambda: self.endpoints.pop(token))
        return endpoint

    def _serve(self) -> None:
        from agentlens.gateway.server import Server

        asyncio.get_running_loop().remove_reader(self._socket)
        self._server = asyncio.create_task(Server(self.endpoints, self.broker).start(self._socket))

    async def close(self) -> None:
        if self._server:
            await (await self._server).stop()
        else:
            asyncio.get_running_loop().remove_reader(self._socket)
            self._socket.close()
