"""Reading each model API's requests and answers."""

import msgspec

from agentlens.gateway.wire import (
    anthropic,
    chat,
    completions,
    converse,
    embeddings,
    eventstream,
    gemini,
    interactions,
    ollama,
    responses,
)
from agentlens.gateway.wire.base import Answer, Data, Wire, counted, error_text
from agentlens.gateway.wire.thinking import split_thinking
from agentlens.worker.model_apis import api_at

WIRES: dict[str, Wire] = {
    wire.NAME: wire
    for wire in (chat, responses, completions, anthropic, gemini, interactions, converse, ollama, embeddings)
}
MALFORMED = (ValueError, AttributeError, LookupError, TypeError, RecursionError, msgspec.DecodeError)
"""What reading raises for data that is not in its API's shape."""


def wire_for(path: str, request: Data) -> Wire | None:
    api = api_at(path)
    return _hosted(path, request) if api == "hosted" else WIRES.get(api or "")


def _hosted(path: str, request: Data) -> Wire | None:
    if "embed" in path:
        return embeddings
    if "messages" not in request:
        return completions if "prompt" in request or "inputText" in request else None
    if "anthropic_version" in request or "anthropic" in path:
        return anthropic
    return converse if "nova" in path or request.keys() & {"schemaVersion", "inferenceConfig", "toolConfig"} else chat


def read_answer(wire: Wire, body: bytes, content_type: str) -> Answer:
    if body.lstrip()[:1] in (b"", b"<"):  # Such as a proxy's page.
        return Answer(failure="its answer was empty, or not JSON")
    try:
        events = _events(body, content_type)
        answer = wire.read(events)
        if (counts := events[-1].get("amazon-bedrock-invocationMetrics")) and (wire is completions or not answer.usage):
            answer.usage = counted(counts["inputTokenCount"], counts["outputTokenCount"])
    except MALFORMED:
        return Answer(unreadable=f"its answer cannot be read: {body[:100].decode(errors='replace')!r}")
    answer.text, thought = split_thinking(answer.text)
    answer.reasoning += thought
    return answer


def _events(body: bytes, content_type: str) -> list[Data]:
    if content_type == eventstream.CONTENT_TYPE:
        return [event.get("chunk", event) for event in eventstream.decode(body)]
    if body.lstrip()[:1] not in (b"{", b"["):
        payloads = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
        return [msgspec.json.decode(payload) for payload in payloads if payload not in (b"[DONE]", b"")]
    try:
        whole = msgspec.json.decode(body)
    except msgspec.DecodeError:
        return msgspec.json.Decoder().decode_lines(body)
    return whole if isinstance(whole, list) else [whole]


def read_error(body: bytes) -> str:
    try:
        data = msgspec.json.decode(body)
        data = data[0] if isinstance(data, list) else data
        return error_text(data.get("error") or data["message"])[:500]
    except MALFORMED:
        return " ".join(body[:300].decode(errors="replace").split())
