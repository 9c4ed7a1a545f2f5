"""Puts this run's ids and dates into a stored answer that repeats those of its own run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import msgspec

from agentlens.gateway.volatile import find_values
from agentlens.gateway.wire import eventstream

_SIGNED = ("thinking", "reasoningContent")
"""The provider refuses a later request in which these were altered."""
_Place = tuple[Any, Any]


def with_new_values(body: bytes, content_type: str, new: Mapping[str, str]) -> bytes:
    if content_type == eventstream.CONTENT_TYPE:
        events = list(eventstream.decode(body))
        _replace_in(events, new)
        return eventstream.encode(events)
    try:
        whole = msgspec.json.decode(body)
    except msgspec.DecodeError:
        return _in_lines(body.split(b"\n"), new)
    _replace_in(whole if isinstance(whole, list) else [whole], new)
    return msgspec.json.encode(whole) + body[len(body.rstrip()) :]


def _in_lines(lines: list[bytes], new: Mapping[str, str]) -> bytes:
    """Server-sent events, or a JSON object on each line."""
    starts = {at: line.index(b"{") for at, line in enumerate(lines) if line.startswith((b"{", b"data:{", b"data: {"))}
    events = {at: msgspec.json.decode(lines[at][start:]) for at, start in starts.items()}
    _replace_in(list(events.values()), new)
    for at, event in events.items():
        line = lines[at]
        lines[at] = line[: starts[at]] + msgspec.json.encode(event) + line[len(line.rstrip()) :]
    return b"\n".join(lines)


def _replace_in(events: list[Any], new: Mapping[str, str]) -> None:
    """A stream cuts a value anywhere, so the texts at one path of all its events are read as one."""
    by_path: defaultdict[tuple[Any, ...], list[_Place]] = defaultdict(list)
    for event in events:
        for path, place in _texts(event, (event.get("type"), event.get("index"), event.get("output_index"))):
            by_path[path].append(place)
    for places in by_path.values():
        pieces = [holder[key] for holder, key in places]
        starts = [0, *accumulate(map(len, pieces))]
        for found in reversed(find_values("".join(pieces))):
            if (value := new.get(found[0])) is None:
                continue
            for at, start in enumerate(starts[:-1]):
                if start < found.end() and found.start() < starts[at + 1]:
                    piece = pieces[at]
                    pieces[at] = piece[: max(found.start() - start, 0)] + value + piece[found.end() - start :]
                    value = ""
        for (holder, key), piece in zip(places, pieces, strict=True):
            holder[key] = piece


def _texts(data: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], _Place]]:
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        if key in _SIGNED:
            continue
        if isinstance(item, str):
            yield (*path, key), (data, key)
        elif isinstance(item, dict | list):
            yield from _texts(item, (*path, item.get("index", key) if isinstance(item, dict) else key))
