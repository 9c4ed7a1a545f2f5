"""Values as JavaScript reads and writes them, for what was imported from promptfoo."""

import json
from typing import Any

import msgspec

from agentlens.core.values import encode_written


def plain(value: Any) -> Any:
    """Without the spelling of numbers, which JavaScript forgets."""
    return msgspec.to_builtins(value, enc_hook=encode_written)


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


def parsed(text: str, otherwise: Any = None) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return otherwise
