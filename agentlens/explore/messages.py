"""The part of an input that a person wrote."""

from typing import Any


def message_in(given: Any) -> str | None:
    """The text that a person wrote: the input itself, its longest text, or the last of a list."""
    if isinstance(given, dict):
        return max(filter(None, map(message_in, given.values())), key=len, default=None)
    if isinstance(given, list):
        return message_in(given[-1]) if given else None
    return given if isinstance(given, str) else None


def with_message(given: Any, text: str) -> Any:
    old = message_in(given)
    if isinstance(given, dict):
        key = next(key for key in given if message_in(given[key]) == old)
        return {**given, key: with_message(given[key], text)}
    return [*given[:-1], with_message(given[-1], text)] if isinstance(given, list) else text
