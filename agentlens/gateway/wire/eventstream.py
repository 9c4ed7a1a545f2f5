"""AWS's binary framing of a stream, to and from one mapping for each event: `{"contentBlockDelta": {…}}`."""

import base64
import struct
from collections.abc import Iterator
from zlib import crc32

import msgspec

from agentlens.gateway.wire.base import Data

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
"""The lengths of the frame and of its headers, and their checksum."""
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""Of a header's value, by its type. The other types state their length."""


def decode(body: bytes) -> Iterator[Data]:
    """A `chunk` holds an event in the model's own format, which is unpacked. A frame that is cut off is left out."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, headers_length, checksum = _PRELUDE.unpack_from(body, start)
        if checksum != crc32(body[start : start + 8]) or length < 16:
            raise ValueError("not a frame")
        if start + length > len(body):
            return
        split = start + _PRELUDE.size + headers_length
        headers, payload = dict(_headers(body[start + _PRELUDE.size : split])), body[split : start + length - 4]
        start += length
        if headers.get(b":message-type") != b"event":
            yield {"error": (payload or headers.get(b":error-message", b"an error")).decode(errors="replace")}
        elif (kind := headers[b":event-type"].decode()) == "chunk":
            yield {kind: msgspec.json.decode(base64.b64decode(msgspec.json.decode(payload)["bytes"]))}
        else:
            yield {kind: msgspec.json.decode(payload)}


def encode(events: list[Data]) -> bytes:
    return b"".join(_frame(kind, data) for event in events for kind, data in event.items())


def _headers(raw: bytes) -> Iterator[tuple[bytes, bytes]]:
    while raw:
        name, kind, raw = raw[1 : 1 + raw[0]], raw[1 + raw[0]], raw[2 + raw[0] :]
        size, raw = (_FIXED_SIZES[kind], raw) if kind in _FIXED_SIZES else (int.from_bytes(raw[:2]), raw[2:])
        yield name, raw[:size]
        raw = raw[size:]


def _frame(kind: str, data: Data) -> bytes:
    payload = msgspec.json.encode({"bytes": msgspec.json.encode(data)} if kind == "chunk" else data)
    named = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value for name, value in named.items()
    )
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)
