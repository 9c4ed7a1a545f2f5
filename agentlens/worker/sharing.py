"""Keeps trials apart when several run in one process."""

from __future__ import annotations

import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TextIO

from agentlens.worker.recording import Recording, current

_MAX_WRITES = 2000


class _TrialStream:
    """Stands in for stdout or stderr, and gives each write to the trial that made it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        recording = current()
        if recording is None or Recording.only:  # Alone, what it prints must survive a crash.
            return self._stream.write(text)
        recording.printed.append(text)
        if len(recording.printed) > _MAX_WRITES:
            del recording.printed[: _MAX_WRITES // 2]
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def separate_trials() -> None:
    sys.stdout, sys.stderr = _TrialStream(sys.stdout), _TrialStream(sys.stderr)
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    # Threads do not inherit context, so tools that an agent runs in parallel would belong to no trial.
    def start_in_context(self: Any) -> None:
        run, context = self.run, contextvars.copy_context()
        self.run = lambda: context.run(run)
        start(self)

    def submit_in_context(self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(self, contextvars.copy_context().run, function, *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign]
