"""A prompt's instructions, and each one's opposite."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])?\s*")
_OPPOSITES = (
    (r"\b(must|should|may|can)(?: not|n't|not| never)\b", r"\1"),
    (r"\b(?:do not|don't) ", ""),
    (r"\bnever\b", "always"),
    (r"\balways\b", "never"),
    (r"\b(must|should|are)\b", r"\1 not"),
)


class Instruction(NamedTuple):
    text: str
    start: int
    line: int

    def replaced(self, source: str, text: str) -> str:
        return source[: self.start] + text + source[self.start + len(self.text) :]

    def negated(self) -> str:
        for pattern, opposite in _OPPOSITES:
            text, found = re.subn(pattern, opposite, self.text, count=1, flags=re.IGNORECASE)
            if found:
                return text[:1].upper() + text[1:]
        return f"Do not {self.text[:1].lower()}{self.text[1:]}"


def instructions_in(path: Path, source: str) -> list[Instruction]:
    """Its sentences, but not headings or those that hold a variable, whose loss would be the input's."""
    found: dict[int, Instruction] = {}
    for text in _texts(path, source):
        for sentence in (
            each for line in text.splitlines() for each in _SENTENCE_END.split(_BULLET.sub("", line).rstrip())
        ):
            if len(sentence.split()) > 1 and not re.search(r"^#|\{[{%#\w]", sentence):
                places = (each.start() for each in re.finditer(re.escape(sentence), source))
                if (start := next((place for place in places if place not in found), None)) is not None:
                    found[start] = Instruction(sentence, start, source.count("\n", 0, start) + 1)
    return [found[start] for start in sorted(found)]


def _texts(path: Path, source: str) -> Iterator[str]:
    if path.suffix == ".py":
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = (node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
        yield from (value for value in constants if isinstance(value, str))
    elif path.suffix in (".yaml", ".yml", ".json"):
        yield from _strings(yaml.safe_load(source))
    else:
        yield source


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
