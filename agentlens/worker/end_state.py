"""The two halves of a trial whose state is checked: what comes before the agent, and what comes after it."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentlens.worker import results
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.hooks import Hooks, failure
from agentlens.worker.plain import plain_output

_ABSENT: Any = object()
_PURE = {"builtins", "sys", "abc", "collections", "functools", "operator", "itertools", "math", "json", "re", "sre"}
_PURE |= {"codecs", "csv", "datetime", "time", "decimal", "random", "stat", "hashlib", "pydantic_core"}
_READING = {"open", "read", "readline", "readlines", "close", "__exit__", "stat", "lstat", "fspath", "getcwd"}
_READING |= {"text_encoding"}


class MemoryWatch:
    """Tells whether code stays inside its process. Any way out leads through a function written in C."""

    def __init__(self, may_read_files: bool) -> None:
        self._may_read_files, self.stayed_inside = may_read_files, True

    def __enter__(self) -> None:
        self._earlier = sys.getprofile()
        sys.setprofile(self._notice)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(self._earlier)

    def _notice(self, frame: Any, event: str, function: Any) -> None:
        if event != "c_call":
            return
        name, kinds = function.__name__, type(function.__self__).__mro__
        module = function.__module__ or next((kind for kind in kinds if name in vars(kind)), kinds[0]).__module__
        package = module.partition(".")[0].lstrip("_")
        if package not in _PURE and not (self._may_read_files and package in ("io", "posix") and name in _READING):
            self.stayed_inside = False
            sys.setprofile(self._earlier)


class AroundTrial:
    """Under `borrowed`, a request has the candidate's hooks for a base. Under `former`, the base's `state`."""

    deps: Any = None

    def __init__(self, hooks: Hooks, awaiter: Awaiter, request: dict[str, Any]) -> None:
        self._hooks, self._awaiter, self._request = hooks, awaiter, request
        self._borrowed = request.get("borrowed", {})
        self._readers = {"state": self._borrowed.get("state")} if request["has_state"] else {}
        if "former" in request:
            self._readers["former_state"] = request["former"]
        self._before: dict[tuple[str, Any], Any] = {}
        """By reader, and by the constants that it brought along."""
        self._constants: dict[str, Any] = {}

    def begin(self) -> dict[str, Any]:
        """The output is a digest of the state that the agent starts from, if that was read."""
        self._hooks.is_private, hook = True, "setup"
        try:
            self._call(hook, self._borrowed.get(hook))
            self.deps = self._request["deps"] = self._call(hook := "deps", None)
        except BaseException as error:
            return failure(hook, error)
        for key in self._readers if self._request["read_before"] else ():
            # What looks like a constant now may be state that the agent has yet to change.
            found = self._find_constants(key)
            for constants in (found, dict[Any, Any]()) if found else (found,):
                with suppress(Exception):  # The agent may have yet to make what it reads.
                    self._before[key, frozenset(constants)] = self._read(key, constants)
        text = json.dumps(self._before.get(("state", frozenset())), sort_keys=True)
        return {"output": hashlib.sha256(text.encode()).hexdigest()}

    def end(self, has_run: bool) -> dict[str, Any]:
        """The output says whether the state is known to be the trial's own."""
        trace: dict[str, Any] = {}
        for key in self._readers if has_run else ():
            try:
                trace[key] = self._reading(key)
            except BaseException as error:
                trace |= failure(key, error) if key == "state" else {key: {"error": results.summary(error)}}
        try:
            self._call("teardown", self._borrowed.get("teardown"))
        except BaseException as error:
            trace = {**failure("teardown", error), **trace}
        return {**trace, "output": has_run and "traceback" not in trace and self._hooks.is_private}

    def _call(self, hook: str, other: Any) -> Any:
        return self._hooks.call(hook, self._request, self._awaiter, other)

    def _find_constants(self, key: str) -> Any:
        """Those that have been unchanged whenever it looked."""
        if not (version := self._readers[key]):
            return {}
        from agentlens.worker.other_version import constants_in

        found = constants_in(version["sources"])
        self._constants[key] = {name: found[name] for name in found.keys() & self._constants.get(key, found).keys()}
        return self._constants[key]

    def _read(self, key: str, constants: Any) -> Any:
        version = self._readers[key]
        try:
            return plain_output(self._call("state", version and {**version, "constants": constants}))
        except Exception:
            if key != "state" or not (version and self._request["has_own_state"]):
                raise
        return plain_output(self._call("state", None))  # The candidate's does not fit the base's code.

    def _reading(self, key: str) -> dict[str, Any]:
        constants = self._find_constants(key)
        value, before = self._read(key, constants), self._before.get((key, frozenset(constants)), _ABSENT)
        if before is _ABSENT:
            return {"value": value}
        return {"value": value, "changes": list(changes(before, value)), "before": None if key == "state" else before}


def changes(before: Any, after: Any, path: tuple[str | int, ...] = ()) -> Iterator[dict[str, Any]]:
    """Between two pieces of JSON data. Lists are compared place by place."""
    if isinstance(before, (dict, list)) and type(before) is type(after):
        old, new = (each if isinstance(each, dict) else dict(enumerate(each)) for each in (before, after))
        for key in {**old, **new}:
            yield from changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        sides = {"before": before, "after": after}
        yield {"path": path, **{name: value for name, value in sides.items() if value is not _ABSENT}}
