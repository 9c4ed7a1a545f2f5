"""From whatever an agent returns to its reply: awaited, read to the end, and out of its result object."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterator
from itertools import islice
from typing import Any

from agentlens.worker import frameworks, transcripts
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.frameworks.base import Reply, is_a
from agentlens.worker.plain import plain
from agentlens.worker.results import MODEL_CLIENTS, REPORTED

MAX_CHUNKS = 2_000_000


def read_to_the_end(value: Any, awaiter: Awaiter) -> Any:
    while not isinstance(value, (str, int, float, Reply)):
        value = awaiter.settle(value)
        if (inner := _opened(value)) is value:
            break
        value = inner
    if type(value) is dict and "output" in value and REPORTED & value.keys():
        output = read_to_the_end(value["output"], awaiter)
        if isinstance(output, Reply):
            return {**value, "output": output.output, "is_mixed": output.is_mixed}
        return {**value, "output": output}
    return value


def _opened(value: Any) -> Any:
    """One step nearer to the reply, or `value` itself."""
    for adapter in frameworks.imported:
        if (inner := adapter.read(value)) is not None:
            return inner
    kind = type(value)
    if kind.__module__ == "builtins" and not isinstance(value, (Iterator, AsyncIterable)):
        return value
    if isinstance(value, Iterator) and not _is_open_async_stream(value):
        return _joined(_within_limit(list(islice(value, MAX_CHUNKS + 1))))
    if isinstance(value, AsyncIterable):
        return _joined_later(value)
    is_stream_manager = kind.__name__.endswith(("StreamManager", "GeneratorContextManager", "EventsContext"))
    if is_stream_manager and hasattr(kind, "__aenter__"):
        return _read_within(value)
    if is_stream_manager:
        with value as stream:
            return _opened(stream)
    return _models_answer(value) or value


def _is_open_async_stream(value: Any) -> bool:
    """LiteLLM has one class for both kinds of stream."""
    source = getattr(value, "completion_stream", None)
    return isinstance(source, AsyncIterable) and not isinstance(source, Iterator)


async def _read_within(manager: Any) -> Any:
    async with manager as stream:
        inner = _opened(stream)
        return await inner if hasattr(inner, "__await__") else inner


async def _joined_later(stream: AsyncIterable[Any]) -> Any:
    chunks: list[Any] = []
    async for chunk in stream:
        _within_limit(chunks).append(chunk)
    return _joined(chunks)


def _within_limit(chunks: list[Any]) -> list[Any]:
    if len(chunks) > MAX_CHUNKS:
        raise ValueError(f"the stream goes on past the limit of {MAX_CHUNKS:,} chunks")
    return chunks


def _joined(chunks: list[Any]) -> Any:
    chunks = [chunk for chunk in chunks if chunk is not None]
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    if all(isinstance(chunk, bytes) for chunk in chunks):
        return b"".join(chunks)
    for adapter in frameworks.imported:
        if (reply := adapter.read_stream(chunks)) is not None:
            return reply
    if all(_is_from_model_client(chunk) for chunk in chunks):
        if getattr(chunks[-1], "type", None) in ("response.completed", "response.incomplete"):
            return chunks[-1].response
        return "".join(_delta(plain(chunk)) for chunk in chunks)
    return Reply(chunks, is_mixed=True) if any(map(_is_event, chunks)) else chunks


def _is_event(chunk: Any) -> bool:
    """Events tell of tools too, and cut the reply into pieces in which a check would miss a word."""
    return any(
        name in chunk if isinstance(chunk, dict) else hasattr(chunk, name) for name in ("event", "type", "delta")
    )


def _is_from_model_client(value: Any) -> bool:
    return hasattr(type(value), "model_dump") and type(value).__module__.partition(".")[0] in MODEL_CLIENTS


def _delta(chunk: dict[str, Any]) -> str:
    """The new text in an event of a provider's stream."""
    kind = chunk.get("type") or chunk.get("event_type")
    if kind in ("response.output_text.delta", "response.refusal.delta"):
        return str(chunk["delta"])
    if kind:  # Anthropic's, Gemini's Interactions, or the events that OpenAI's helper makes of chunks.
        delta = chunk.get("delta")
        return str(delta.get("text") or "") if isinstance(delta, dict) else _delta(chunk.get("chunk") or {})
    if chunk.get("choices") and chunk["choices"][0].get("index"):
        return ""
    return _said(_messages_of(chunk) or [])


def _models_answer(value: Any) -> Reply | None:
    """Of a provider's SDK. Beside the reply it holds ids, settings, and sometimes the prompt."""
    if not _is_from_model_client(value) or (messages := _messages_of(plain(value))) is None:
        return None
    holder = value.choices[0].message if getattr(value, "choices", None) and is_a(value, "openai") else value
    parsed = (getattr(holder, name, None) for name in ("parsed", "output_parsed", "parsed_output"))
    structured = next((each for each in parsed if each is not None), None)
    # The agent's earlier calls are not in it, so it is no transcript of the run.
    return Reply(_said(messages) if structured is None else structured)


def _messages_of(answer: dict[str, Any]) -> list[Any] | None:
    if "choices" in answer:
        first = (answer["choices"] or [{}])[0]
        message = first.get("message") or first.get("delta") or {"content": first.get("text")}
        return [{"role": "assistant", "content": message.get("content") or message.get("refusal")}]
    if "candidates" in answer:
        return [
            {"role": "model", "content": (each["content"] or {}).get("parts")}
            for each in (answer["candidates"] or [])[:1]
        ]
    if isinstance(answer.get("output"), list):
        return [item for item in answer["output"] if item.get("role")]
    if "done" in answer:  # Ollama's
        return [answer.get("message") or {"role": "assistant", "content": answer.get("response")}]
    return [{"role": "assistant", "content": answer["content"]}] if {"role", "content"} <= answer.keys() else None


def _said(entries: list[Any]) -> str:
    return "".join(message["content"] for message in transcripts.read(entries) if message["role"] == "assistant")
