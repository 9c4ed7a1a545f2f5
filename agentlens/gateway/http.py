"""A request to a model API, and its reply."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Protocol
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from agentlens.gateway.wire import wire_for
from agentlens.gateway.wire.base import Wire
from agentlens.worker.unseen import quoted

_INCIDENTAL = re.compile(
    r"host|connection|content-length|accept-encoding|idempotency-key|traceparent|tracestate|baggage|b3|sentry-trace"
    r"|langsmith-.*|x-b3-.*|x-datadog-.*|x-amzn-trace-id|x-stainless-retry-count|.*(request|correlation)-id"
    r"|x-amz-date|amz-sdk-.*"
)


# What differs between machines, accounts and versions of an SDK. A cassette replays whatever these are.
_LOCAL = re.compile(
    r"user-agent|accept.*|content-.*|transfer-encoding|cookie|sec-.*|x-stainless-.*|x-agentlens-.*|x-amz-.*|amz-.*"
    r"|x-goog-(api-client|user-project)|x-fern-.*|openai-(organization|project|beta)|anthropic-(version|beta)"
    r"|.*(auth|key|token|secret).*"
)
_ID = re.compile(r"[0-9a-f-]{16,}|\d{8,}(\.\d+)?", re.I)

SIGNATURE = "AWS4-HMAC-SHA256"
MODEL_IN_PATH = re.compile(r"/(?:model(?=/.+/(?:invoke|converse))|models|deployments)/(?P<name>(?<=l/).+(?=/)|[^/:]+)")
"""A Bedrock id may hold colons and slashes."""
_STATE = (
    "previous_response_id",
    "previous_interaction_id",
    "continuation_token",
    "conversation",
    "background",
    "container",
    "environment",
    "agent",
    "mcp_servers",
)
_TOOLS_WITH_STATE = ("code_execution_", "code_interpreter", "mcp")
"""By how their types begin. Each runs on the provider's side, in a container or on a further server."""


@lru_cache(maxsize=1024)
def _is_incidental(header: str) -> bool:
    return bool(_INCIDENTAL.fullmatch(header))


@lru_cache(maxsize=1024)
def _is_local(header: str) -> bool:
    return bool(_LOCAL.fullmatch(header))


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    delayed: bool = False
    """It was held back or sent again, through no fault of the agent's."""
    proxy: str | None = None
    """The client's own choice, if that is known. Empty if it uses none."""
    proxy_authorization: str | None = None
    is_swapped: bool = False
    """Its model is that of --model, in place of the agent's own."""

    @cached_property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def data(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.body, type=dict[str, Any])
        except msgspec.DecodeError:
            return {}

    @cached_property
    def wire(self) -> Wire | None:
        """None for anything but a model call."""
        return wire_for(self.parts.path, self.data) if self.method == "POST" and self.data else None

    @property
    def model(self) -> str:
        in_path = not self.data.get("model") and MODEL_IN_PATH.search(self.parts.path)
        return unquote(in_path["name"]) if in_path else str(self.data.get("model") or "")

    @property
    def shown(self) -> str:
        return quoted(f"{self.parts.hostname}{self.parts.path}")

    @property
    def is_signed(self) -> bool:
        return self.headers.get("authorization", "").startswith(SIGNATURE)

    @property
    def is_stream(self) -> bool:
        by_default = self.wire is not None and self.wire.NAME == "ollama"
        return bool(self.data.get("stream", by_default)) or "stream" in self.parts.path.rpartition("/")[2]

    @cached_property
    def route(self) -> str:
        """A digest of all but the body that may decide the answer: a header can choose a model as well as a field."""
        return self.route_with(str)

    def route_with(self, change: Callable[[str], str]) -> str:
        """With `change` made to the headers that the agent chose."""
        kept = (name for name in sorted(self.headers) if not _is_incidental(name))
        telling = {name: self.headers[name] if _is_local(name) else change(self.headers[name]) for name in kept}
        if self.is_signed:  # Only the account: the rest differs from second to second.
            telling["authorization"] = telling["authorization"].partition("/")[0]
        way = [self.url, sorted(telling.items()), *filter(None, [self.proxy])]
        return hashlib.sha256(msgspec.json.encode(way)).hexdigest()[:16]

    @cached_property
    def own_headers(self) -> str:
        """A digest of the headers that the agent chose, without ids and times. Empty if it chose none."""
        chosen = (name for name in sorted(self.headers) if not (_is_incidental(name) or _is_local(name)))
        telling = [(name, _ID.sub("", self.headers[name])) for name in chosen]
        return hashlib.sha256(msgspec.json.encode(telling)).hexdigest()[:16] if telling else ""

    @cached_property
    def is_stateless(self) -> bool:
        """Whether it neither reads nor makes anything on the server that a call could change."""
        tools = self.data.get("tools")
        for tool in (each for each in tools if isinstance(each, dict)) if isinstance(tools, list) else ():
            if str(tool.get("type")).startswith(_TOOLS_WITH_STATE) or "container" in str(tool.get("environment")):
                return False
        return not any(map(self.data.get, _STATE))


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "application/json"})
    seconds: float = 0.0
    """How long the provider took, without waits between attempts."""
    cut: bool = False
    """The connection was lost in mid-stream."""

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "application/json")

    @classmethod
    def failure(cls, status: int, message: str) -> "Reply":
        """With the message where each provider's SDK looks for it."""
        return cls(
            status, msgspec.json.encode({"error": {"type": "agentlens", "message": message}, "message": message})
        )


class Listener(Protocol):
    """Takes a successful stream as it arrives."""

    async def begin(self, headers: dict[str, str]) -> None: ...

    async def write(self, chunk: bytes) -> None: ...


Send = Callable[[Request, Listener | None], Awaitable[Reply]]
