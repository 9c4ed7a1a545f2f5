"""JSON to values, with the lines and the duplicate keys that the standard parser keeps to itself."""

import json
import re
from typing import Any

from agentlens.suite.parsed import (
    MAX_NESTING,
    Flaw,
    Parsed,
    duplicate_key,
    nested_too_deeply,
    read_float,
    read_integer,
)
from agentlens.suite.problems import Keys, Unreadable

_DECODER = json.JSONDecoder(parse_float=read_float, parse_int=read_integer)
_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*+:)?|[\[\]{}]|[^\s,\[\]{}]+')
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(text: str, depth: int) -> Parsed:
    try:
        value = _DECODER.decode(text) if text.strip() else None
    except RecursionError:
        raise nested_too_deeply(1) from None
    except json.JSONDecodeError as error:
        cause = f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise Unreadable(error.lineno, f"{cause}; {_remedy(error)}.") from None
    return _outline(value, text, depth)


def _remedy(error: json.JSONDecodeError) -> str:
    if error.msg == "Extra data":
        return "a .json file holds one value, and a .jsonl file one per line"
    return "close every bracket, use double quotes, and leave out comments and trailing commas"


def _outline(value: Any, text: str, depth: int) -> Parsed:
    """Walks the tokens of a text that is known to parse."""
    parsed = Parsed(value, {}, [])
    # For each open container: the key or index being read, and the keys so far (None in a list).
    keys: list[Any] = []
    seen: list[set[str] | None] = []
    line, position = 1, 0
    for match in _TOKEN.finditer(text):
        token, string, is_key = match[0], match[1], match[2]
        if token in ("]", "}"):
            del keys[-1], seen[-1]
            continue
        line += text.count("\n", position, match.start())
        position = match.start()
        names = seen[-1] if seen else None
        if is_key and names is not None:
            keys[-1] = json.loads(string) if "\\" in string else string[1:-1]
            if keys[-1] in names:
                parsed.flaws.append(duplicate_key(tuple(keys), line))
            names.add(keys[-1])
        elif seen and names is None:
            keys[-1] += 1
        if len(keys) <= depth:
            parsed.lines.setdefault(tuple(keys), line)
        if token in ("[", "{"):
            if len(keys) >= MAX_NESTING:
                raise nested_too_deeply(line)
            keys.append(-1)
            seen.append(set() if token == "{" else None)
        elif token in ("NaN", "Infinity", "-Infinity"):
            parsed.flaws.append(Flaw(tuple(keys), line, f"`{token}` is not JSON; write null, a number or text."))
        elif string and "\\u" in string and _SURROGATE.search(json.loads(string)):
            parsed.flaws.append(_half_a_character(tuple(keys), line))
    parsed.lines.setdefault((), 1)
    return parsed


def _half_a_character(keys: Keys, line: int) -> Flaw:
    return Flaw(keys, line, "a `\\u` escape is half of a surrogate pair; complete it or remove it.")
