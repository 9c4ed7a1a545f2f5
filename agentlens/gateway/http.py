"""A request to a model API, and its reply."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import SplitResult, urlsplit

import msgspec

from agentlens.gateway.wire import wire_for
from agentlens.gateway.wire.base import Wire

_INCIDENTAL = re.compile(
    r"host|connection|content-length|accept-encoding|idempotency-key|traceparent|tracestate|baggage|b3|sentry-trace"
    r"|langsmith-.*|x-b3-.*|x-datadog-.*|x-amzn-trace-id|x-stainless-retry-count|.*(request|correlation)-id"
)


# What differs between machines, accounts and versions of an SDK. A cassette replays whatever these are.
_LOCAL = re.compile(
    r"user-agent|accept.*|content-.*|transfer-encoding|cookie|sec-.*|x-stainless-.*|x-agentlens-.*|x-amz-.*|amz-.*"
    r"|x-goog-(api-client|user-project)|x-fern-.*|openai-(organization|project|beta)|anthropic-(version|beta)"
    r"|.*(auth|key|token|secret).*"
)
_ID = re.compile(r"[0-9a-f-]{16,}|\d{8,}(\.\d+)?", re.I)


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    delayed: bool = False
    """It was held back or sent again, through no fault of the agent's."""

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
        return wire_for(self.parts.path) if self.method == "POST" and self.data else None

    @cached_property
    def route(self) -> str:
        """A digest of all but the body that may decide the answer: a header can choose a model as well as a field."""
        telling = sorted(header for header in self.headers.items() if not _INCIDENTAL.fullmatch(header[0]))
        return hashlib.sha256(msgspec.json.encode([self.url, telling])).hexdigest()[:16]

    @cached_property
    def own_headers(self) -> str:
        """A digest of the headers that the agent chose, without ids and times. Empty if it chose none."""
        chosen = (name for name in sorted(self.headers) if not (_INCIDENTAL.fullmatch(name) or _LOCAL.fullmatch(name)))
        telling = [(name, _ID.sub("", self.headers[name])) for name in chosen]
        return hashlib.sha256(msgspec.json.encode(telling)).hexdigest()[:16] if telling else ""

    @property
    def is_stateless(self) -> bool:
        return not any(
            self.data.get(key) for key in ("previous_response_id", "conversation", "background", "container")
        )


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "application/json"})
    seconds: float = 0.0
    """How long the provider took, without waits between attempts."""
    cut: bool = False
    """The connection was lost in mid-stream."""

    @classmethod
    def failure(cls, status: int, message: str) -> "Reply":
        return cls(status, msgspec.json.encode({"error": {"type": "agentlens", "message": message}}))


class Listener(Protocol):
    """Takes a successful stream as it arrives."""

    async def begin(self, headers: dict[str, str]) -> None: ...

    async def write(self, chunk: bytes) -> None: ...


Send = Callable[[Request, Listener | None], Awaitable[Reply]]
