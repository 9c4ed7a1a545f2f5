"""When a stored trajectory's call may stand in for a request."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from agentlens.gateway.http import Request
from agentlens.gateway.volatile import DATE, UUID, WEEKDAY, Value, bare, day_of, split_values
from agentlens.gateway.wire import MALFORMED

_CALL_ID = re.compile(r'"(id|tool_call_id|call_id|tool_use_id|toolUseId)":"([^"\\]+)"')
_ITEM_ID = re.compile(r"(fc|rs|msg)_[0-9a-f]{24,}")
"""As the Responses API names what it answers."""


class Asked(NamedTuple):
    """A request, with what may differ between runs set apart."""

    key: str
    values: list[Value]
    parts: list[str]
    """Its route, and then its body, cut between messages."""


class Call(msgspec.Struct, frozen=True, array_like=True):
    key: str
    values: list[Value]
    body: bytes
    content_type: str
    seconds: float
    answered_at: float
    said: str
    """A digest of the answer's text and tool calls, without ids and volatile values."""
    mentions: list[Value]
    """The values in those."""


class Answers(msgspec.Struct, frozen=True, array_like=True):
    calls: list[Call]
    verdicts: dict[str, str]
    """The judges' replies, by a digest of the question."""


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:20]


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 3)


def unpack(packed: bytes | None, shape: Any) -> Any:
    """None if it is damaged, or in another release's form. That only costs a run."""
    with suppress(zlib.error, msgspec.DecodeError):
        return msgspec.msgpack.decode(zlib.decompress(packed or b""), type=shape)
    return None


@lru_cache(maxsize=512)
def answers_in(packed: bytes) -> Answers:
    return unpack(packed, Answers) or Answers([], {})


def read_request(request: Request, content: Any, with_origins: Callable[[tuple[Value, ...]], list[Value]]) -> Asked:
    """`content` is its body, without credentials."""
    values: list[Value] = []

    def set_apart(text: str) -> str:
        marked, found = split_values(text)
        values.extend(with_origins(found) if found else ())
        return marked

    route = f"{request.shown}, address and headers {request.route_with(set_apart)}"
    body = _with_numbered_calls(msgspec.json.encode(content, order="sorted").decode(), request)
    parts = [route, *map(set_apart, body.split("},{"))]
    return Asked(digest(parts), values, parts)


def _with_numbered_calls(body: str, request: Request) -> str:
    """An id only pairs a tool call with its result. One that pairs nothing, as an argument named `id`, stays."""
    assert request.wire
    ids, numbers = set[str](), dict[str, int]()
    with suppress(*MALFORMED):
        ids.update(call for call, _, _ in request.wire.tool_results(request.data))

    def number(found: re.Match[str]) -> str:
        if found[2] not in ids and not _ITEM_ID.fullmatch(found[2]):
            return found[0]
        return f'"{found[1]}":\0id{numbers.setdefault(found[2], len(numbers) + 1)}\0'

    return _CALL_ID.sub(number, body) if ids or request.wire.NAME == "responses" else body


class Reading:
    """One trial's way through a trajectory: the calls that are left, and what each old value has become."""

    def __init__(self, answers: Answers, was_given: Callable[[Value], bool]) -> None:
        self.answers, self._left, self._was_given = answers, list(answers.calls), was_given
        self._became: dict[str, set[str]] = {}
        self._uuids: set[tuple[str, str]] = set()
        self._is_another_day = False
        self.mismatch: tuple[Value, Value] | None = None
        """The old and the new value that alone kept the latest request from matching."""

    def take(self, asked: Asked) -> Call | None:
        """In any order, since calls that overlap arrive in any."""
        self.mismatch = None
        for call in self._left:
            if call.key == asked.key and self._accepts(call, list(zip(call.values, asked.values, strict=True))):
                self._left.remove(call)
                return call
        return None

    def renamed(self, call: Call) -> dict[str, str]:
        """The values of its answer that are others now."""
        became = ((each.text, self._became.get(each.text, ())) for each in call.mentions)
        return {old: new for old, news in became for new in news if new != old}

    def _may_replace(self, old: Value, new: Value) -> bool:
        return old.text == new.text or (old.origin == new.origin != () and not self._was_given(old))

    def _accepts(self, call: Call, pairs: list[tuple[Value, Value]]) -> bool:
        self.mismatch = next(((old, new) for old, new in pairs if not self._may_replace(old, new)), None)
        # Two ids that were the same must be the same now, and two that differed must differ.
        uuids = self._uuids | {(bare(old.text), bare(new.text)) for old, new in pairs if old.kind == UUID}
        if self.mismatch or any(len(set(each)) < len(uuids) for each in zip(*uuids, strict=True)):
            self.mismatch = self.mismatch or next((old, new) for old, new in pairs if old.kind == UUID)
            return False
        became = {old: set(news) for old, news in self._became.items()}
        for old, new in _with_days(pairs):
            became.setdefault(old, set()).add(new)
        other_day = next(((old, new) for old, new in pairs if day_of(old) != day_of(new)), None)
        is_another_day = self._is_another_day or other_day is not None
        if any(_is_outdated(each, became.get(each.text), is_another_day) for each in call.mentions):
            self.mismatch = other_day
            return False
        self._became, self._uuids, self._is_another_day = became, uuids, is_another_day
        return True


def _with_days(pairs: Iterable[tuple[Value, Value]]) -> Iterable[tuple[str, str]]:
    """An answer may repeat only the day of a time."""
    for old, new in pairs:
        yield old.text, new.text
        if old.kind != DATE and (then := day_of(old)) and (now := day_of(new)):
            yield then, now


def _is_outdated(mention: Value, became: set[str] | None, is_another_day: bool) -> bool:
    """Whether it cannot be told what the model would have written in its place now."""
    if became is None:  # It may have worked out "tomorrow".
        return is_another_day and day_of(mention) is not None
    return len(became) > 1 or (mention.kind == WEEKDAY and became != {mention.text})
