"""Values and their differences as parts of one short line.

A reason states what was found, never what should have been, so that it stays true under negation.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from json.encoder import encode_basestring
from typing import Any

from agentlens.core.media import without_files
from agentlens.core.values import as_text, shorten

REASON_LIMIT = 600
VALUE_LIMIT = 100
_MOST_COUNTED = 1000
CONTEXT = 30
"""Characters shown before the place that an excerpt points at."""


def show(value: Any, limit: int = VALUE_LIMIT) -> str:
    """Text is quoted, so that "1" and 1 look different and stray whitespace shows."""
    if isinstance(value, str):
        return encode_basestring(shorten(without_files(value), limit))
    return shorten(without_files(as_text(value)), limit)


def excerpt(text: str, position: int) -> str:
    if len(text) <= VALUE_LIMIT or position <= CONTEXT:
        return show(text)
    start = position - CONTEXT
    return show("…" + text[start : start + VALUE_LIMIT])


def contrast(actual: Any, expected: Any) -> str:
    """`X instead of Y`, with long texts cut to where they first differ."""
    if isinstance(actual, str) and isinstance(expected, str) and max(len(actual), len(expected)) > VALUE_LIMIT:
        at = _first_difference(actual, expected)
        return f"{excerpt(actual, at)} instead of {excerpt(expected, at)} (from character {at + 1})"
    return f"{show(actual)} instead of {show(expected)}"


def _first_difference(one: str, other: str) -> int:
    unequal = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def listing(parts: Sequence[str], limit: int = 3, separator: str = ", ") -> str:
    more = f"{separator}and {len(parts) - limit} more" if len(parts) > limit else ""
    return separator.join(parts[:limit]) + more


def findings(found: Iterable[str]) -> str:
    """Stops looking early, since a large output can be wrong in millions of places."""
    first = list(islice(found, _MOST_COUNTED + 1))
    return listing(first, separator="; ") if len(first) <= _MOST_COUNTED else "; ".join([*first[:3], "and many more"])


def one_line(text: str) -> str:
    text = shorten(text, REASON_LIMIT)
    if text.isprintable():
        return text
    # Escaped rather than dropped: an invisible character may be the very difference.
    visible = (char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    return shorten("".join(visible), REASON_LIMIT)
