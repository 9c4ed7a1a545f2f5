"""Says which bytes kept a request from being replayed."""

import re
from collections.abc import Sequence
from itertools import takewhile, zip_longest

from agentlens.core.records import FirstDifference
from agentlens.core.values import shorten

_MOST_SHOWN = 60
_MOST_BEFORE = 40
_WORDS = re.compile(r"\\.|\w+(?:-\w+)*|.", re.S)


def first_difference(stored: Sequence[str], sent: Sequence[str]) -> FirstDifference | None:
    """Of two requests in parts, with their secrets masked. It is cut to whole words, so that cases agree on it."""
    for old, new in zip_longest(stored, sent, fillvalue=""):
        if old != new:
            one, other = _WORDS.findall(old), _WORDS.findall(new)
            start = _count_same(one, other)
            end = _count_same(one[start:][::-1], other[start:][::-1])
            before, then, now = map(_shown, (one[:start], one[start : len(one) - end], other[start : len(other) - end]))
            return FirstDifference(
                after=before[-_MOST_BEFORE:], stored=shorten(then, _MOST_SHOWN), sent=shorten(now, _MOST_SHOWN)
            )
    return None


def _count_same(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _shown(words: list[str]) -> str:
    return re.sub("\0(\\w+)\0", r"<\1>", "".join(words))
