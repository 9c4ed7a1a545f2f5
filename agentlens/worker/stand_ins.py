"""Answers that take a tool's place in one trial: the case's mocks, and a cassette's recorded calls."""

from __future__ import annotations

import builtins
import copy
from collections import Counter
from typing import Any

from agentlens.worker.faults import ERRORS, altered
from agentlens.worker.plain import plain

RUN: Any = object()
"""No stand-in: the real tool runs."""


class ToolRefused(RuntimeError):
    pass


class StandIns:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._calls: Counter[str] = Counter(request.get("earlier_calls") or ())
        self.verdict: dict[str, str] = {}
        """Trace fields that hold even if the agent swallows the exception."""

    def answer(self, name: str, arguments: Any, side_effects: bool) -> Any:
        request, number = self._request, self._calls[name]
        self._calls[name] += 1
        kind = request.get("faults", {}).get(name, {}).get("kind")
        if kind in ERRORS:
            raise ERRORS[kind][0](ERRORS[kind][1])
        mocks = request.get("mocks", {}).get(name)
        if mocks:
            return _played(mocks[min(number, len(mocks) - 1)])
        recorded = request.get("recorded_tools", [])
        for call in recorded:
            if (call["name"], call.get("arguments")) == (name, arguments):
                recorded.remove(call)
                return _played({"raises": call.get("error"), "returns": call.get("result")})
        if name in request.get("must_replay", ()):
            self._refuse("fault", f"the cassette has no call of `{name}` with {arguments} for this case")
        if (side_effects or name in request.get("side_effects", ())) and name not in request.get("allowed", ()):
            self._refuse(
                "error", f"`{name}` has side effects, so it did not run; mock it, or list it in `allow_side_effects`"
            )
        return RUN

    def delivered(self, name: str, result: Any) -> Any:
        fault = self._request.get("faults", {}).get(name)
        # An object of the agent's own cannot be rebuilt from JSON, so only faults that replace it whole apply.
        if fault is None or (plain(result) != result and fault["kind"] not in ("nothing", "wrong_shape")):
            return result
        return altered(fault, plain(result))

    def _refuse(self, kind: str, message: str) -> None:
        self.verdict.setdefault(kind, message)
        raise ToolRefused(message)


def _played(mock: dict[str, Any]) -> Any:
    if not mock.get("raises"):
        return copy.deepcopy(mock.get("returns"))
    name, _, message = mock["raises"].partition(": ")
    kind = getattr(builtins, name, None)
    raise kind(message) if isinstance(kind, type) and issubclass(kind, Exception) else RuntimeError(mock["raises"])
