"""The cache: judges' verdicts, and the model calls of stored baselines."""

import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from agentlens.core.locations import CACHE_MAX_AGE_DAYS, make_parent
from agentlens.core.records import Experiment
from agentlens.gateway.recordings import Recordings

_PATTERNS = ("judges.jsonl", "baseline-*.jsonl")


class CacheStats(NamedTuple):
    files: int
    entries: int
    bytes: int


class Cache:
    def __init__(self, folder: Path, max_age_days: float = CACHE_MAX_AGE_DAYS) -> None:
        self.folder, self._max_age_s = folder, max_age_days * 86_400

    def judges(self) -> Recordings:
        return self._open("judges.jsonl")

    def of_baseline(self, experiment: Experiment) -> Recordings:
        identity = f"{experiment.suite} {experiment.id} {experiment.created_at} {experiment.commit}"
        return self._open(f"baseline-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.jsonl")

    def _open(self, name: str) -> Recordings:
        make_parent(self.folder)
        for path in self._files():
            if time.time() - path.stat().st_mtime > self._max_age_s:
                path.unlink(missing_ok=True)
        recordings = Recordings(self.folder / name, max_age_s=self._max_age_s)
        if recordings.has_waste:
            recordings.tidy()
        return recordings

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
