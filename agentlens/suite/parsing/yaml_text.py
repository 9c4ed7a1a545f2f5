"""YAML to JSON values: JSON's numbers and YAML 1.2's booleans and nulls are typed, and every other scalar is text.

Values are built straight from libyaml's events. That is several times faster than PyYAML's loaders, and it lets
the nesting limit apply before anything recurses in C.
"""

import re
from sys import intern
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from agentlens.core.limits import MAX_ALIASED_BYTES, MAX_NESTING, MAX_VALUES
from agentlens.core.values import SPELLINGS, WrittenWord, meaning
from agentlens.suite.parsing.problems import (
    TOO_MANY_VALUES,
    TOO_MUCH_ALIASED,
    Flaw,
    Keys,
    Parsed,
    Unreadable,
    duplicate_key,
    nested_too_deeply,
    quoted,
    read_float,
    read_integer,
)

_Loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMBER_STARTS = frozenset("-0123456789")
_WORDS = {"true": True, "false": False, "null": None, "": None} | {text: WrittenWord(text) for text in SPELLINGS}
_STANDARD = "tag:yaml.org,2002:"
_LITERAL_TAGS = {_STANDARD + name for name in ("int", "float", "bool", "null")}
_KNOWN_TAGS = _LITERAL_TAGS | {_STANDARD + name for name in ("str", "map", "seq")}
_BYTES_PER_VALUE = 16
_PASTED_SPACE = re.compile(r"^[ -]*(?:\w+:)?\xa0", re.MULTILINE)
_QUOTE_IT = "put the text in quotes"


def parse_yaml(text: str, depth: int) -> Parsed:
    try:
        return _Builder(text, depth).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        message = f'YAML forbids the character U+{error.character:04X}; remove it, or write "\\u{error.character:04x}".'
        raise Unreadable(line, message) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = error.problem
    if cause and "nesting depth" in cause:  # Newer libyaml looks ahead, and meets its own limit first.
        return nested_too_deeply(line)
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        cause = f"{cause} ({error.context} from line {error.context_mark.line + 1})"
    remedy = "check the indentation, and quote text that contains `: ` or starts with a symbol"
    near = text.split("\n", line)[max(line - 2, 0) : line]
    if re.match(r" *\t", "".join(near[-1:])):
        remedy = "indent with spaces, not tabs"
    elif pasted := _PASTED_SPACE.search("\n".join(near)):
        line -= "\n".join(near).count("\n", pasted.end())
        remedy = "replace the no-break space (U+00A0) in this line with a plain one"
    return Unreadable(line, f"invalid YAML: {cause}; {remedy}.")


def _literal(text: str) -> Any:
    if text[:1] in _NUMBER_STARTS and (number := _NUMBER.fullmatch(text)):
        return read_float(text) if number.lastindex else read_integer(text)
    return _WORDS.get(text, text)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, text: str, depth: int) -> None:
        self._next: Any = _Loader(text).get_event
        self._depth = depth
        self._lines: dict[Keys, int] = {(): 1}
        self._flaws: list[Flaw] = []
        self._anchors: dict[str, Any] = {}
        # Holds each value too, so that its id is not reused.
        self._extents: dict[int, tuple[int, int, Any]] = {}
        self._values = self._aliased_bytes = 0

    def document(self) -> Parsed:
        value = None
        for event in iter(self._next, None):
            if type(event) is yaml.DocumentStartEvent:
                first = self._next()
                content = self._value(first, ())
                if meaning(content) is None:
                    continue
                if value is not None:
                    remedy = "remove the `---`, or indent it if it belongs to a text"
                    raise Unreadable(_line(event), f"a second YAML document starts here; {remedy}.")
                value, self._lines[()] = content, _line(first)
        return Parsed(value, self._lines, self._flaws, self._values, self._aliased_bytes)

    def _value(self, event: Any, keys: Keys) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise Unreadable(_line(event), TOO_MANY_VALUES)
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, keys)
        tag = event.tag
        if kind is ScalarEvent:
            is_text = event.style if tag is None else tag not in _LITERAL_TAGS
            value = event.value if is_text else _literal(event.value)
        elif len(keys) >= MAX_NESTING:
            raise nested_too_deeply(_line(event))
        elif kind is MappingStartEvent:
            value = self._mapping(keys)
        else:
            value = self._list(keys)
        if tag is not None and tag not in _KNOWN_TAGS:
            self._flag(keys, event, f"the YAML tag {quoted(tag.replace(_STANDARD, '!!'))} is unknown; {_QUOTE_IT}.")
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _list(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        keep_lines = len(keys) < self._depth
        while type(event := self._next()) is not SequenceEndEvent:
            inner = (*keys, len(items))
            if keep_lines:
                self._lines[inner] = _line(event)
            items.append(self._value(event, inner))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        sources: list[dict[str, Any]] = []
        keep_lines = len(keys) < self._depth
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is not ScalarEvent:
                self._value(event, (*keys, "?"))
                self._value(self._next(), (*keys, "?"))
                self._flag(keys, event, f"a key must be plain text; if this is `{{{{text}}}}`, {_QUOTE_IT}.")
                continue
            key = intern(event.value)
            inner = (*keys, key)
            value = self._value(self._next(), inner)
            if key == "<<" and not event.style:
                sources += self._sources(value, keys, event)
            elif key in mapping:
                self._flaws.append(duplicate_key(inner, _line(event)))
            else:
                mapping[key] = value
                if keep_lines:
                    self._lines[inner] = _line(event)
        if not sources:
            return mapping
        # The first source wins over later ones, and the mapping's own keys over all.
        return {key: item for source in (*reversed(sources), mapping) for key, item in source.items()}

    def _sources(self, value: Any, keys: Keys, event: Any) -> list[dict[str, Any]]:
        sources = value if isinstance(value, list) else [value]
        if all(isinstance(source, dict) for source in sources):
            return sources
        self._flag(keys, event, "`<<` merges mappings only; give it the alias of a mapping.")
        return []

    def _alias(self, event: Any, keys: Keys) -> Any:
        if event.anchor not in self._anchors:
            self._flag(keys, event, f"no anchor `&{event.anchor}` ends before this alias; define it, or {_QUOTE_IT}.")
            return f"*{event.anchor}"
        value = self._anchors[event.anchor]
        size, nesting = self._extent(value)
        self._aliased_bytes += size
        if len(keys) + nesting > MAX_NESTING:
            raise nested_too_deeply(_line(event))
        if self._aliased_bytes > MAX_ALIASED_BYTES:
            raise Unreadable(_line(event), TOO_MUCH_ALIASED)
        return value

    def _extent(self, value: Any) -> tuple[int, int]:
        """About how many bytes the value takes when written out, and how deeply it nests."""
        if not isinstance(value, dict | list):
            return _BYTES_PER_VALUE + (len(value) if isinstance(value, str) else 0), 0
        if id(value) not in self._extents:
            parts = [self._extent(part) for part in ([*value, *value.values()] if isinstance(value, dict) else value)]
            size = _BYTES_PER_VALUE + sum(size for size, _ in parts)
            self._extents[id(value)] = size, 1 + max((nesting for _, nesting in parts), default=0), value
        return self._extents[id(value)][:2]

    def _flag(self, keys: Keys, event: Any, message: str) -> None:
        self._flaws.append(Flaw(keys, _line(event), message))
