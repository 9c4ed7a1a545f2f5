"""An old id is replaced in an answer, however a stream has cut it."""

import json
import uuid

from hypothesis import given
from hypothesis import strategies as st

from agentlens.gateway.echoes import with_new_values
from agentlens.gateway.wire import anthropic, chat, converse, eventstream, ollama, read_answer

OLD, NEW = (str(uuid.UUID(int=number * 3**75, version=4)) for number in (5, 7))
TEXT = f'Order "{OLD}" of May 9, 2027:\n{OLD}, é'
RENAMED = {OLD: NEW, "May 9, 2027": "May 10, 2027"}


def events(data):
    return "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in data).encode()


@given(st.sets(st.integers(0, len(TEXT))))
def test_in_every_kind_of_stream(cuts):
    pieces = [TEXT[start:end] for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
    deltas = [{"choices": [{"index": 0, "delta": {"content": piece}, "finish_reason": "stop"}]} for piece in pieces]
    lines = [{"message": {"content": piece}, "done": False} for piece in pieces] + [{"message": {}, "done": True}]
    frames = [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": piece}}} for piece in pieces]
    for wire, body, content_type in (
        (chat, events(deltas) + b"data: [DONE]\r\n\r\n", "text/event-stream"),
        (ollama, "".join(json.dumps(line) + "\n" for line in lines).encode(), "application/x-ndjson"),
        (
            converse,
            eventstream.encode([*frames, {"messageStop": {"stopReason": "end_turn"}}]),
            eventstream.CONTENT_TYPE,
        ),
    ):
        answer = read_answer(wire, with_new_values(body, content_type, RENAMED), content_type)
        assert answer.text == TEXT.replace(OLD, NEW).replace("May 9", "May 10")


def test_signed_thinking_is_left_as_it_is():
    blocks = [{"type": "thinking", "thinking": OLD, "signature": "s"}, {"type": "text", "text": OLD}]
    body = json.dumps({"type": "message", "content": blocks, "stop_reason": "end_turn"}).encode()
    answer = read_answer(anthropic, with_new_values(body, "application/json", RENAMED), "application/json")
    assert (answer.reasoning, answer.text) == (OLD, NEW)
