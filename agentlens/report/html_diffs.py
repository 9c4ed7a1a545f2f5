"""Two sides' texts and steps, lined up."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from rapidfuzz.distance import Indel, Prefix

from agentlens.core.values import as_text
from agentlens.report.escaping import printable
from agentlens.report.steps import Step

Marked = list[str]
"""A text in pieces, of which the second, fourth and so on are not on the other side."""
Pair = tuple[Step | None, Step | None]

_WORDS = re.compile(r"\w+|\s+|.")


def excerpt(text: str, limit: int, start: int = 0) -> str:
    left_off = len(text) - start - limit
    before = f"[{start:,} equal characters] …" if start else ""
    return before + printable(text[start : start + limit]) + (f"… [{left_off:,} more characters]" * (left_off > 0))


def plain(value: Any, limit: int, indent: int | None = None) -> Marked | None:
    return None if value is None else [excerpt(as_text(value, indent), limit)]


def marked(before: Any, after: Any, limit: int, indent: int | None = None) -> tuple[Marked | None, Marked | None]:
    if before is None or after is None or before == after:
        return plain(before, limit, indent), plain(after, limit, indent)
    texts = as_text(before, indent), as_text(after, indent)
    # Where the limit would cut off the first difference, skip to it.
    equal = Prefix.similarity(*texts)
    start = equal - limit // 4 if equal > limit * 3 // 4 and max(map(len, texts)) > limit else 0
    old, new = (_WORDS.findall(excerpt(text, limit, start)) for text in texts)
    pieces: tuple[Marked, Marked] = [], []
    ends = [0, 0]
    for block in Indel.opcodes(old, new).as_matching_blocks():
        same = "".join(old[block.a : block.a + block.size])
        is_edge = block.a == block.b == 0 or (block.a + block.size, block.b + block.size) == (len(old), len(new))
        if is_edge or any(map(str.isalnum, same)):  # A shared space between changed words only makes confetti.
            for side, (words, place) in enumerate(((old, block.a), (new, block.b))):
                pieces[side].extend(("".join(words[ends[side] : place]), same))
                ends[side] = place + block.size
    return ["", *pieces[0]], ["", *pieces[1]]


def aligned(before: Sequence[Step], after: Sequence[Step]) -> Iterator[Pair]:
    """Equal steps are paired first, so that one extra call of a tool does not shift all its later calls."""
    for old, new, equal in _stretches(before, after, [[repr(s.substance) for s in side] for side in (before, after)]):
        if equal:
            yield from zip(old, new, strict=True)
            continue
        for was, now, _ in _stretches(old, new, [[step.identity for step in side] for side in (old, new)]):
            yield from zip_longest(was, now)


def _stretches(
    before: Sequence[Step], after: Sequence[Step], keys: list[list[str]]
) -> Iterator[tuple[Sequence[Step], Sequence[Step], bool]]:
    """Runs of steps that match, and those between them."""
    old = new = 0
    for block in Indel.opcodes(*keys).as_matching_blocks():
        yield before[old : block.a], after[new : block.b], False
        old, new = block.a + block.size, block.b + block.size
        yield before[block.a : old], after[block.b : new], True
