"""Notes what a polite reply would hide: exceptions that the agent's own code catches, and keys that it lacks."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Any

from agentlens.worker import results
from agentlens.worker.recording import current

_ROUTINE = (StopIteration, StopAsyncIteration, ImportError, FileExistsError)
_CREDENTIALS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen os>", "<frozen _collections_abc>")


class CaughtExceptions:
    """Tracing slows Python down, so only trials that look into a failure ask for it."""

    unset: str | None = None
    """The last credential that the project's code looked for in vain, in this process."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        look_up = type(os.environ).__getitem__

        def noting(environ: Any, name: Any) -> Any:
            value = None
            try:
                value = look_up(environ, name)
                return value
            finally:
                if not value and str(name).endswith(_CREDENTIALS) and is_called_by_own_code(sys._getframe(1), tree):
                    CaughtExceptions.unset = str(name)

        type(os.environ).__getitem__ = noting  # type: ignore[method-assign]

    def watch(self) -> None:
        """In this thread and those that start later, unless a debugger or coverage tool is there first."""
        if sys.gettrace() is None:
            sys.settrace(self._on_call)
            threading.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not is_own_code(frame, self._tree):
            return None
        frame.f_trace_lines = False
        return _on_event


def is_own_code(frame: FrameType, tree: str) -> bool:
    return frame.f_code.co_filename.startswith(tree) and "-packages/" not in frame.f_code.co_filename


def is_called_by_own_code(frame: FrameType | None, tree: str) -> bool:
    """Directly, or through the standard library."""
    while frame and frame.f_code.co_filename.startswith(_STANDARD_LIBRARY):
        frame = None if "-packages/" in frame.f_code.co_filename else frame.f_back
    return bool(frame and is_own_code(frame, tree))


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    is_problem = event == "exception" and isinstance(argument[1], Exception) and not isinstance(argument[1], _ROUTINE)
    if is_problem and (recording := current()):
        recording.caught = results.summary(argument[1])
    return _on_event
