"""Recorded calls, one JSON line each: cassettes, and the cache of judges' verdicts."""

import difflib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agentlens.core.errors import UsageError
from agentlens.core.locations import CACHE_MAX_AGE_DAYS, make_parent, private

VERSION = 1
_MOST_DIFF_LINES = 24
_PATTERNS = ("judges.jsonl", "baseline-*.jsonl")
"""An earlier release wrote the second kind. They are not read, but must still expire."""


class Recorded(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    case: str
    repetition: int
    side: str
    api: str
    key: str
    headers: str | None = None
    """A digest of those that the agent chose. None where an earlier release recorded the call."""
    occurrence: int = 0
    """How often the trial had sent the same request before."""
    request: Any
    response: Any
    content_type: str = "application/json"
    seconds: float = 0.0
    recorded_at: int = msgspec.field(default_factory=lambda: int(time.time()))


class Recordings:
    def __init__(self, path: Path, *, max_age_s: float | None = None, replacing: Collection[str] = ()) -> None:
        """A file with an age limit is a cache, whose unreadable lines are dropped instead of reported."""
        self.path = path
        self._outdated = set(replacing)
        """Cases that are being recorded anew. Each keeps its old calls until its first new one is in."""
        self._by_case: defaultdict[str, dict[tuple[int, str, int, str], Recorded]] = defaultdict(dict)
        try:
            lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        except OSError as error:
            raise UsageError(f"{path}: cannot be read ({error.strerror}).") from None
        kept = [each for each in self._decode(lines, lenient=max_age_s is not None) if _is_young(each, max_age_s)]
        self._untidy = len(kept) < len(lines)
        for recorded in kept:
            self._index(recorded)
        if self._untidy and max_age_s is not None:
            self.tidy()

    def _decode(self, lines: list[bytes], lenient: bool) -> Iterable[Recorded]:
        for number, line in enumerate(lines, 1):
            try:
                recorded = msgspec.json.decode(line, type=Recorded)
            except msgspec.DecodeError as error:
                was_killed = number == len(lines) and line.startswith(b'{"version"') and not line.endswith(b"\n")
                if lenient or was_killed or not line.strip():
                    continue
                raise UsageError(f"{self.path}:{number}: not a recorded call ({error}). Name another file.") from None
            if recorded.version <= VERSION:
                yield recorded
            elif not lenient:
                raise UsageError(f"{self.path} was recorded by a newer AgentLens. Upgrade to replay it.")

    def _index(self, recorded: Recorded) -> None:
        self._by_case[recorded.case][recorded.repetition, recorded.key, recorded.occurrence, recorded.side] = recorded

    def find(
        self, case: str, repetition: int, key: str, occurrence: int, side: str, headers: Collection[str | None] = ()
    ) -> Recorded | None:
        """That side's own, or else the other's. With `headers`, only a call that had one of those digests."""
        entries = self._by_case[case]
        found = (entries.get((repetition, key, occurrence, each)) for each in (side, "candidate", "base"))
        return next((each for each in found if each and (not headers or each.headers in headers)), None)

    def of_trial(self, case: str, repetition: int, api: str) -> list[Recorded]:
        return [each for each in self._by_case[case].values() if (each.repetition, each.api) == (repetition, api)]

    def add(self, recorded: Iterable[Recorded]) -> None:
        """Appended at once, so that a crash loses no call that was paid for."""
        lines = []
        for each in recorded:
            if each.case in self._outdated:
                self._outdated.remove(each.case)
                self._by_case[each.case].clear()
            self._index(each)
            lines.append(msgspec.json.encode(each) + b"\n")
        if lines:
            if self._untidy:  # A line that a crash left half written would swallow the next.
                self.tidy()
            else:
                self._append(b"".join(lines))

    def tidy(self) -> None:
        """Rewrite the file in a stable order, without what was replaced or has expired."""
        entries = [each for _, case in sorted(self._by_case.items()) for each in sorted(case.values(), key=_order)]
        if entries:
            temporary = self.path.with_name(f"{self.path.name}.tmp")
            with open(temporary, "wb", opener=private) as file:
                file.writelines(msgspec.json.encode(each) + b"\n" for each in entries)
            temporary.replace(self.path)
        elif self._untidy:
            self.path.unlink(missing_ok=True)
        self._untidy = False

    def _append(self, data: bytes) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "ab", opener=private) as file:
                file.write(data)
        except OSError as error:
            raise UsageError(f"{self.path}: cannot be written ({error.strerror}).") from None

    def explain_miss(self, case: str, repetition: int, api: str, key: str, request: Any) -> str:
        known = [each for each in self._by_case[case].values() if each.api == api]
        opening = f"{self.path.name} has no such call for this case"
        if any(each.key == key for each in known):
            return f"{opening}: it was recorded with other headers, or not as often (repetition {repetition + 1})."
        if not known:
            return f"{opening}, nor any like it."
        wanted = _lines(request)
        nearest = min((_lines(each.request) for each in known), key=lambda lines: len(set(lines) ^ set(wanted)))
        diff = list(difflib.unified_diff(nearest, wanted, "recorded", "requested", n=1, lineterm=""))
        return "\n".join([f"{opening}. The nearest differs so:", *(line[:300] for line in diff[:_MOST_DIFF_LINES])])


def _order(recorded: Recorded) -> tuple[int, str]:
    return recorded.repetition, recorded.side


def _is_young(recorded: Recorded, max_age_s: float | None) -> bool:
    return max_age_s is None or time.time() - recorded.recorded_at <= max_age_s


def _lines(request: Any) -> list[str]:
    """With a long prompt's own lines apart, so that a diff shows the one that changed."""
    return msgspec.json.format(msgspec.json.encode(request, order="sorted")).decode().replace("\\n", "\n").splitlines()


class CacheStats(NamedTuple):
    files: int
    entries: int
    bytes: int


class Cache:
    def __init__(self, folder: Path, max_age_days: float = CACHE_MAX_AGE_DAYS) -> None:
        self.folder, self._max_age_s = folder, max_age_days * 86_400

    def judges(self) -> Recordings:
        return self._open("judges.jsonl")

    def _open(self, name: str) -> Recordings:
        make_parent(self.folder)
        for path in self._files():
            if time.time() - path.stat().st_mtime > self._max_age_s:
                path.unlink(missing_ok=True)
        return Recordings(self.folder / name, max_age_s=self._max_age_s)

    def stats(self) -> CacheStats:
        files = self._files()
        return CacheStats(
            len(files), sum(path.read_bytes().count(b"\n") for path in files), sum(map(os.path.getsize, files))
        )

    def clear(self) -> None:
        """Only our own files: the folder may be any that the user named."""
        for path in self._files():
            path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        return [path for pattern in _PATTERNS for path in self.folder.glob(pattern)]
