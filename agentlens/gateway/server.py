"""The gateway's HTTP side, which also applies a case's faults for agents whose tools are out of reach."""

import copy
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web

from agentlens.core.faults import Fault
from agentlens.core.values import as_text
from agentlens.gateway.broker import Broker
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.http import Reply, Request
from agentlens.gateway.signing import NEEDS_KEYS, signed_again
from agentlens.gateway.swapping import with_model
from agentlens.gateway.upstream import lacks_usage, without_usage_event
from agentlens.gateway.wire import MALFORMED
from agentlens.gateway.wire.base import parsed_arguments
from agentlens.worker.model_apis import MEDIA, TEXT, unreadable_kind
from agentlens.worker.rerouting import NO_PROXY
from agentlens.worker.stand_ins import ERRORS, altered

if TYPE_CHECKING:
    from agentlens.gateway.gateway import Endpoint

TRIAL_HEADER, UPSTREAM_HEADER = "x-agentlens-trial", "x-agentlens-upstream"
PROXY_HEADER = "x-agentlens-proxy"
MOST_BYTES = 256 * 2**20


class _Relay:
    """Passes a stream on as it arrives, event by event. An agent that hangs up does not stop the stream."""

    def __init__(self, incoming: web.BaseRequest, hide_usage: bool) -> None:
        self._incoming, self.hides_usage, self._partial = incoming, hide_usage, b""
        self.is_to_be_cut = False
        self.response: web.StreamResponse | None = None

    async def begin(self, headers: dict[str, str]) -> None:
        self.response = web.StreamResponse(headers=headers)
        with suppress(ConnectionError):
            await self.response.prepare(self._incoming)

    async def write(self, chunk: bytes) -> None:
        if self.hides_usage:
            data = self._partial + chunk
            end = (
                max(data.rfind(b"\n\n") + 2, data.rfind(b"\r\n\r\n") + 4) if b"\n\n" in data.replace(b"\r", b"") else 0
            )
            chunk, self._partial = without_usage_event(data[:end]), data[end:]
        await self.send(chunk)

    async def send(self, chunk: bytes | None = None) -> None:
        assert self.response
        with suppress(ConnectionError, RuntimeError):
            await self.response.write(self._partial if chunk is None else chunk)


class Server:
    def __init__(
        self,
        endpoints: Mapping[str, "Endpoint"],
        sources: Mapping[str, "Endpoint"],
        broker: Broker,
        env: Mapping[str, str],
    ) -> None:
        self._endpoints, self._sources, self._broker, self._env = endpoints, sources, broker, env
        self._runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.01)

    async def start(self, listening: socket.socket) -> "Server":
        await self._runner.setup()
        await web.SockSite(self._runner, listening, backlog=1024).start()
        return self

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _answer(self, incoming: web.BaseRequest) -> web.StreamResponse:
        path = incoming.raw_path if incoming.raw_path.startswith("/") else incoming.rel_url.raw_path_qs
        _, token, route, rest = (*path.split("/", 3), "", "")[:4]
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        endpoint = self._endpoints.get(token)
        endpoint = endpoint and self._sources.get(incoming.remote or "", endpoint)
        url = headers.pop(UPSTREAM_HEADER, None)
        if endpoint is None or not (url or route in endpoint.upstreams):
            return web.Response(status=403, text="This gateway serves only the AgentLens run that opened it.")
        # A service that passes on W3C trace context names its trial that way.
        trial = headers.pop(TRIAL_HEADER, None) or headers.get("traceparent", "")[3:35]
        body = await incoming.clone(client_max_size=MOST_BYTES).read()
        headers.pop("content-encoding", None)
        proxy, login = headers.pop(PROXY_HEADER, None), headers.pop(f"{PROXY_HEADER}-authorization", None)
        request = Request(
            incoming.method,
            url or f"{endpoint.upstreams[route].rstrip('/')}/{rest}",
            headers,
            body,
            proxy="" if proxy == NO_PROXY else proxy,
            proxy_authorization=login,
        )
        log = endpoint.log_for(trial) if request.wire else None
        if request.wire is None:
            _note_unreadable(request, endpoint, trial, is_offline=self._broker.reuse.is_offline)
        if log and log.faults and strikes("throttled", log):
            refusal = Reply.failure(429, "rate limit reached (a fault that the case asks for)")
            return web.Response(status=429, body=refusal.body, headers=refusal.headers | {"retry-after": "0"})
        request = self._as_it_goes_on(request, log, was_redirected=url is None)
        relay = _Relay(incoming, hide_usage=lacks_usage(request))
        relay.is_to_be_cut = bool(log and log.faults and request.is_stream and strikes("cut_stream", log))
        reply = await self._broker.exchange(request, log, None if relay.is_to_be_cut else relay)
        if relay.is_to_be_cut and reply.status == 200:
            await relay.begin(reply.headers)
            await relay.write(reply.body[: reply.body.rfind(b"\n\n", 0, len(reply.body) // 2) + 2])
        if relay.response is not None:
            await relay.send()
            if (reply.cut or relay.is_to_be_cut) and incoming.transport:
                incoming.transport.close()
            return relay.response
        # The retries have been made here; the SDK's own would multiply them.
        final = {"x-should-retry": "false"} if request.wire and reply.status != 200 else {}
        body = without_usage_event(reply.body) if relay.hides_usage else reply.body
        return web.Response(status=reply.status, body=body, headers=reply.headers | final)

    def _as_it_goes_on(self, request: Request, log: CallLog | None, was_redirected: bool) -> Request:
        """With the trial's model and faults. A signature covers those, and the address too."""
        changed = with_faulty_results(request, log) if log and log.faults else request
        changed = (log and log.model and with_model(changed, log.model)) or changed
        if not request.is_signed or (changed is request and not was_redirected) or self._broker.reuse.is_offline:
            return changed
        if signed := signed_again(changed, self._env):
            return signed
        if log:
            log.misuse = f"The gateway must change a call's model, address or tool result, but {NEEDS_KEYS}."
        return request


def _note_unreadable(request: Request, endpoint: "Endpoint", trial: str, is_offline: bool) -> None:
    is_socket = "upgrade" in request.headers
    address = request.url.partition("?")[0]
    kind = unreadable_kind(address, request.body, is_provider=True) if request.method == "POST" else None
    if (is_socket or kind) and (log := endpoint.log_for(trial)):
        reason = f"the gateway cannot read the agent's call to {request.shown}"
        if is_offline:
            log.miss = log.miss or f"{reason}, so no cassette holds it"
        elif is_socket:
            log.outage = "WebSockets do not pass the gateway; set `gateway: false` in the suite"
        elif kind == TEXT:
            log.unseen = reason
        elif kind == MEDIA:
            log.unpriced = reason


def with_faulty_results(request: Request, log: CallLog) -> Request:
    """The model gets the altered tool results; the agent's own code has already seen the real ones."""
    faults = {fault.tool: fault for fault in log.faults if fault.at_gateway}
    if not (faults and request.wire):
        return request
    data, names = copy.deepcopy(request.data), {tool.id: tool.name for tool in log.tools}
    with suppress(*MALFORMED):
        for call, holder, key in request.wire.tool_results(data):
            if fault := faults.get(names.get(call)):
                holder[key] = _result(fault, holder.get(key))
    return request if data == request.data else replace(request, body=msgspec.json.encode(data))


def _result(fault: Fault, result: Any) -> Any:
    if fault.kind in ERRORS:
        changed: Any = {"error": ERRORS[fault.kind][1]}
    else:
        changed = altered(msgspec.structs.asdict(fault), parsed_arguments(result))
    if isinstance(result, dict):  # Gemini's results are objects; the other APIs' are text.
        return changed if isinstance(changed, dict) else {"result": changed}
    return as_text(changed)


def strikes(kind: str, log: CallLog) -> bool:
    """A fault of the model's API hits the trial's first call that it can."""
    if kind in log.struck or not any(fault.kind == kind for fault in log.faults):
        return False
    log.struck.add(kind)
    return True
