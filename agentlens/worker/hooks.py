"""The suite's functions that run around a trial: `setup`, `deps`, `state` and `teardown`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from agentlens.worker import results
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.plain import plain
from agentlens.worker.replies import read_to_the_end
from agentlens.worker.targets import accepted, resolve_callable

_OF_ONE_TRIAL = {"session_id", "workspace"}
in_hook = ContextVar("agentlens_in_hook", default=False)


class Hooks:
    def __init__(self, settings: dict[str, Any]) -> None:
        names = ("setup", "deps", "state", "teardown")
        self._own = {name: resolve_callable(settings[name]) for name in names if settings[name]}
        self._has_agent = settings["agent"] is not None
        self.is_private = True
        """Whether the watched hooks have kept to what no other trial can reach."""

    def __bool__(self) -> bool:
        return bool(self._own)

    def call(self, name: str, request: dict[str, Any], awaiter: Awaiter, other: Any = None) -> Any:
        """`other` is the other side's version, to run in place of this side's own."""
        if other is None:
            return self._run(name, self._own[name], request, awaiter) if name in self._own else None
        from agentlens.worker.other_version import as_written

        with as_written(other["sources"], name not in self._own, other.get("constants", {})):
            return self._run(name, resolve_callable(other["function"]), request, awaiter)

    def _run(self, name: str, hook: Callable[..., Any], request: dict[str, Any], awaiter: Awaiter) -> Any:
        offered = {"case": request["case"], "input": request["input"], "metadata": plain(request["metadata"])}
        offered |= request.get("given") or {"session_id": request["trial"]}
        offered |= {} if request.get("deps") is None else {"deps": request["deps"]}
        arguments, watch = accepted(hook, offered), None
        if request.get("watch_hooks") and not _OF_ONE_TRIAL & arguments.keys() & {*inspect.signature(hook).parameters}:
            from agentlens.worker.end_state import MemoryWatch

            watch = MemoryWatch(may_read_files=name != "state")
        # Files that a hook puts in order may be shared. Reading one puts nothing in order.
        token = in_hook.set(name != "state")
        try:
            with watch or nullcontext():
                result = awaiter.settle(hook(**arguments))
                if name == "state" and isinstance(result, Iterator):  # Such as a database's cursor.
                    return list(result)
                is_generator = inspect.isgenerator(result) or inspect.isasyncgen(result)
                return read_to_the_end(result, awaiter) if is_generator and name != "deps" else result
        finally:
            in_hook.reset(token)
            if watch and not (watch.stayed_inside and self._has_agent):
                self.is_private = False


def failure(hook: str, error: BaseException) -> dict[str, Any]:
    trace = results.raised(error)
    return {key: text if key == "traceback" else f"in {hook}: {text}" for key, text in trace.items()}
