"""Notes the exceptions that the agent's own code catches, which a polite reply would otherwise hide."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from agentlens.worker import results
from agentlens.worker.recording import current

_ROUTINE = (StopIteration, StopAsyncIteration, ImportError, FileExistsError)


class CaughtExceptions:
    """Tracing slows Python down, so only trials that look into a failure ask for it."""

    def __init__(self, tree: str) -> None:
        self._tree = tree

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


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    is_problem = event == "exception" and isinstance(argument[1], Exception) and not isinstance(argument[1], _ROUTINE)
    if is_problem and (recording := current()):
        recording.caught = results.summary(argument[1])
    return _on_event
