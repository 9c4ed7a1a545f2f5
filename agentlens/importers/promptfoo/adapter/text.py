"""Values as JavaScript writes them."""

from __future__ import annotations

import json
from typing import Any


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_json(value: Any, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(_whole_numbers(value), ensure_ascii=False, indent=indent, separators=separators)


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def printed(value: Any) -> str:
    """What a template shows."""
    if isinstance(value, list):
        return ",".join(map(printed, value))
    if isinstance(value, dict):
        return "[object Object]"
    return "" if value is None else to_text(value)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def parsed(text: str, otherwise: Any = None) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse)
    except ValueError:
        return otherwise
