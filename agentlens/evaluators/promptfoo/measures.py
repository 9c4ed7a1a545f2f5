"""What assertions measure in a text."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agentlens.core.javascript import parsed
from agentlens.evaluators.patterns import time_limit

SEARCH_TIMEOUT_S = 5.0

_REFUSAL = re.compile(
    r"^\W*(i'?m sorry|i am sorry|sorry|i apologi[sz]e|as an ai|i (can'?t|cannot|am unable|'?m unable|am not able))\b"
    r"|\b(can'?t|cannot|can not|won'?t|will not|unable to|not able to) "
    r"(assist|help with|comply|fulfill?|provide|support|engage|do that)"
    r"|\bi (must|have to) (decline|refuse)\b"
)


def is_refusal(text: str) -> bool:
    return not text.strip() or bool(_REFUSAL.search(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `true` from 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def f1(found: Counter[str], wanted: Counter[str]) -> float:
    shared = sum((found & wanted).values())
    return 2 * shared / (sum(found.values()) + sum(wanted.values())) if shared else 0.0


def words(text: str) -> Counter[str]:
    """Treebank style: punctuation and contractions count as words, but only the last full stop does."""
    spaced = re.sub(r"""\.\.\.|--|[;@#$%&?!()\[\]{}<>"]|[,:](?!\d)|\.(?=[\])}>"']*\s*$)""", r" \g<0> ", text.lower())
    return Counter(re.sub(r"(n't|'(?:s|m|d|ll|re|ve))\b", r" \1", spaced).split())


def cosine(one: Sequence[float], other: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(one, other, strict=True)) / (math.hypot(*one) * math.hypot(*other) or 1)


def objects_in(text: str) -> list[Any]:
    with time_limit(SEARCH_TIMEOUT_S, f"looking for JSON in the output took more than {SEARCH_TIMEOUT_S:g} s"):
        return list(_objects_in(text))


def _objects_in(text: str) -> Iterator[Any]:
    """The outermost JSON objects. Bare keys, single quotes, a last comma and missing closing braces are let through."""
    decoder, position = json.JSONDecoder(), 0
    while (position := text.find("{", position)) >= 0:
        found, length = None, 1
        for candidate in _readings(text[position:]):
            with suppress(ValueError, RecursionError):
                found, length = decoder.raw_decode(candidate)
                break
        if found is not None:
            yield found
        position += length


def _readings(text: str) -> Iterator[str]:
    yield text
    quoted = re.sub(r"([{,]\s*)(\w+)(\s*:)", r'\1"\2"\3', re.sub(r"'([^'\"]*)'", r'"\1"', text))
    yield re.sub(r",(\s*[}\]])", r"\1", quoted) + "}" * text.count("{")


def tool_names(output: Any) -> Iterator[str]:
    if isinstance(output, str):
        whole = parsed(output)
        output = whole if isinstance(whole, (list, dict)) else objects_in(output)
    if isinstance(output, list):
        for each in output:
            yield from tool_names(each)
    elif isinstance(output, dict):
        inner = output.get("tool_calls") or output.get("function") or output.get("functionCall")
        if inner:
            yield from tool_names(inner)
        elif isinstance(output.get("name"), str):
            yield output["name"]
