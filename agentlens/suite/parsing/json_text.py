"""JSON to values, with the lines and the duplicate keys that the standard parser keeps to itself."""

import json
import re
from itertools import islice
from typing import Any

from agentlens.core.limits import MAX_NESTING, MAX_VALUES
from agentlens.suite.parsing.problems import (
    TOO_MANY_VALUES,
    Flaw,
    Keys,
    Parsed,
    Unreadable,
    duplicate_key,
    nested_too_deeply,
    read_float,
    read_integer,
)

_DECODER = json.JSONDecoder(parse_float=read_float, parse_int=read_integer)
_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*+:)?|[\[\]{}]|[^\s,\[\]{}]+')
_KEY_END = re.compile(r'"\s*:')
_NOTABLE = re.compile(r"[\[\n]|\\u|NaN|Infinity")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(text: str, depth: int) -> Parsed:
    _refuse_too_many_values(text)
    try:
        value = _DECODER.decode(text) if text.strip() else None
    except RecursionError:
        raise nested_too_deeply(1) from None
    except json.JSONDecodeError as error:
        cause = f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise Unreadable(error.lineno, f"{cause}; {_remedy(error)}.") from None
    if not depth and isinstance(value, dict) and _is_plain_row(value, text):
        return Parsed(value, {(): 1}, [], len(value) + 1)
    return _outline(value, text, depth)


def _is_plain_row(value: dict[str, Any], text: str) -> bool:
    """One line with one flat mapping, whose keys all differ. Most of JSONL is, and an outline would find nothing."""
    return text.count("{") == 1 and not _NOTABLE.search(text) and len(_KEY_END.findall(text)) == len(value)


def _refuse_too_many_values(text: str) -> None:
    """Before the decoder builds them all."""
    if len(text) > MAX_VALUES and sum(map(text.count, ",[{")) >= MAX_VALUES:
        values = (token for token in _TOKEN.finditer(text) if not token[2] and token[0] not in "]}")
        if excess := next(islice(values, MAX_VALUES, None), None):
            raise Unreadable(text.count("\n", 0, excess.start()) + 1, TOO_MANY_VALUES)


def _remedy(error: json.JSONDecodeError) -> str:
    if error.msg == "Extra data":
        return "a .json file holds one value, and a .jsonl file one per line"
    return "close every bracket, use double quotes, and leave out comments and trailing commas"


def _outline(value: Any, text: str, depth: int) -> Parsed:
    """Walks the tokens of a text that is known to parse."""
    lines: dict[Keys, int] = {}
    flaws: list[Flaw] = []
    # For each open container: the key or index being read, and the keys so far (None in a list).
    keys: list[Any] = []
    seen: list[set[str] | None] = []
    line, position, values = 1, 0, 0
    for match in _TOKEN.finditer(text):
        token, string, is_key = match[0], match[1], match[2]
        if token in ("]", "}"):
            del keys[-1], seen[-1]
            continue
        line += text.count("\n", position, match.start())
        position = match.start()
        values += not is_key
        names = seen[-1] if seen else None
        if is_key and names is not None:
            keys[-1] = json.loads(string) if "\\" in string else string[1:-1]
            if keys[-1] in names:
                flaws.append(duplicate_key(tuple(keys), line))
            names.add(keys[-1])
        elif seen and names is None:
            keys[-1] += 1
        if len(keys) <= depth:
            lines.setdefault(tuple(keys), line)
        if token in ("[", "{"):
            if len(keys) >= MAX_NESTING:
                raise nested_too_deeply(line)
            keys.append(-1)
            seen.append(set() if token == "{" else None)
        elif token in ("NaN", "Infinity", "-Infinity"):
            flaws.append(Flaw(tuple(keys), line, f"`{token}` is not JSON; write null, a number or text."))
        elif string and "\\u" in string and _SURROGATE.search(json.loads(string)):
            flaws.append(_half_a_character(tuple(keys), line))
    lines.setdefault((), 1)
    return Parsed(value, lines, flaws, values)


def _half_a_character(keys: Keys, line: int) -> Flaw:
    return Flaw(keys, line, "a `\\u` escape is half of a surrogate pair; complete it or remove it.")
