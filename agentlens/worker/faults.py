"""What each kind of fault makes of a tool's result. The gateway uses this too."""

from __future__ import annotations

import json
import re
from typing import Any

HUGE = 200_000
"""Characters: far more than a tool's author expects, and still within most models' context."""
ERRORS = {"raises": (ConnectionError, "service unavailable"), "timeout": (TimeoutError, "timed out")}
_YEAR = re.compile(r"\b20\d\d(?=-\d\d-\d\d)")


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
