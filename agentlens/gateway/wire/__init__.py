"""Reading each model API's requests and answers."""

import msgspec

from agentlens.gateway.wire import anthropic, chat, embeddings, gemini, responses
from agentlens.gateway.wire.base import Answer, Wire, error_text
from agentlens.gateway.wire.thinking import split_thinking

WIRES: tuple[Wire, ...] = (chat, responses, anthropic, gemini, embeddings)
MALFORMED = (msgspec.DecodeError, AttributeError, LookupError, TypeError)
"""What reading raises for data that is not in its API's shape."""


def wire_for(path: str) -> Wire | None:
    return next((wire for wire in WIRES if wire.matches(path)), None)


def read_answer(wire: Wire, body: bytes) -> Answer:
    answer = _read(wire, body)
    answer.text, thought = split_thinking(answer.text)
    answer.reasoning += thought
    return answer


def _read(wire: Wire, body: bytes) -> Answer:
    try:
        if body.lstrip()[:1] in (b"{", b"["):
            whole = msgspec.json.decode(body)
            return wire.read(whole if isinstance(whole, list) else [whole])
        payloads = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
        events = [msgspec.json.decode(payload) for payload in payloads if payload != b"[DONE]"]
        return wire.read(events or [{"error": "its answer was empty, or not JSON"}])
    except MALFORMED:
        return Answer(failure=f"its answer cannot be read: {body[:100].decode(errors='replace')!r}")


def read_error(body: bytes) -> str:
    try:
        return error_text(msgspec.json.decode(body)["error"])[:500]
    except MALFORMED:
        return " ".join(body[:300].decode(errors="replace").split())
