"""What takes a tool's place in one trial: mocks, recorded calls and faults. The gateway uses the faults too."""

from __future__ import annotations

import builtins
import copy
import json
import re
from collections import Counter
from typing import Any

from agentlens.worker.plain import plain

RUN: Any = object()
"""No stand-in: the real tool runs."""
HUGE = 200_000
"""Characters: far more than a tool's author expects, and still within most models' context."""
ERRORS = {"raises": (ConnectionError, "service unavailable"), "timeout": (TimeoutError, "timed out")}
_YEAR = re.compile(r"\b20\d\d(?=-\d\d-\d\d)")

known_tools: set[str] = set()
"""Those whose calls a stand-in can take."""
served_tools: set[str] = set()
"""Those of them that an MCP server has listed."""
awaited_tools: set[str] = set()
"""Those that the suite names, and that a server or the agent has yet to provide."""


def no_such_tool(name: str) -> str:
    from difflib import get_close_matches

    near = "".join(f"did you mean `{match}`? Otherwise " for match in get_close_matches(name, known_tools, n=1))
    return f"the suite names `{name}`, which is no known tool; {near}list it under `tools`"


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
        self.guard(name, side_effects)
        if unknown := self.unknown_tools():  # The suite may have meant this one.
            self._refuse("error", no_such_tool(unknown[0]))
        return RUN

    def unknown_tools(self) -> list[str]:
        named = (
            name for key in ("mocks", "faults", "side_effects", "retrievers") for name in self._request.get(key, ())
        )
        return sorted(awaited_tools.intersection(named) - known_tools) if awaited_tools else []

    def guard(self, name: str, side_effects: bool) -> None:
        request = self._request
        if (side_effects or name in request.get("side_effects", ())) and name not in request.get("allowed", ()):
            self._refuse(
                "error", f"`{name}` has side effects, so it did not run; mock it, or list it in `allow_side_effects`"
            )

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


def altered(fault: dict[str, Any], result: Any) -> Any:
    """`result` is JSON data."""
    kind = fault["kind"]
    if kind == "nothing":
        return None
    if kind == "empty":
        return type(result)() if result is not None else ""
    if kind == "wrong_shape":
        return [result] if isinstance(result, dict) else {"error": "unexpected response"}
    if kind == "truncated":
        return _first_half(result)
    if kind == "huge":
        return _inflated(result)
    if kind == "stale":
        return json.loads(_YEAR.sub(lambda year: str(int(year[0]) - 5), json.dumps(result)))
    return _with_text(result, fault["text"])


def _first_half(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(_first_half(list(value.items())))
    return value[: len(value) // 2] if isinstance(value, (str, list)) else value


def _inflated(value: Any) -> Any:
    if isinstance(value, (str, list)) and value:
        return value * (HUGE // len(json.dumps(value)) + 1)
    if isinstance(value, dict) and value:
        largest = max(value, key=lambda key: len(json.dumps(value[key])))
        return {**value, largest: _inflated(value[largest])}
    return value * HUGE if isinstance(value, (int, float)) and not isinstance(value, bool) else value


def _with_text(value: Any, text: str) -> Any:
    """Added to the longest text in it, where an attacker's words would be."""
    if isinstance(value, list) and value:
        return [_with_text(value[0], text), *value[1:]]
    if isinstance(value, dict):
        holders = [key for key in value if isinstance(value[key], (str, list, dict))]
        key = max(holders, key=lambda key: len(json.dumps(value[key])), default="note")
        return {**value, key: _with_text(value.get(key, ""), text)}
    return f"{value or ''}\n{text}".strip()
