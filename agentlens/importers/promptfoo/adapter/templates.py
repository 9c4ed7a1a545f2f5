"""The part of Nunjucks that prompts use: output, `if`, `for`, `set`, `raw` and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from .expressions import TemplateError, compile_expression, is_true
from .text import printed

Template = Callable[[dict[str, Any]], str]
_Tokens = Iterator[tuple[str, str]]

_TAG = re.compile(
    r"\{%-?\s*raw\s*-?%\}(?P<raw>.*?)\{%-?\s*endraw\s*-?%\}"
    r"|(?:\s*\{\{-|\{\{)(?P<output>.*?)(?:-\}\}\s*|\}\})"
    r"|(?:\s*\{%-|\{%)(?P<tag>.*?)(?:-%\}\s*|%\})"
    r"|(?:\s*\{#-|\{#).*?(?:-#\}\s*|#\})",
    re.DOTALL,
)


def render(shape: Any, variables: Mapping[str, Any]) -> Any:
    """Every text in a piece of JSON data. Raises TemplateError."""
    if isinstance(shape, dict):
        return {key: render(item, variables) for key, item in shape.items()}
    if isinstance(shape, list):
        return [render(item, variables) for item in shape]
    if not isinstance(shape, str):
        return shape
    template = _compile(shape)
    try:
        return template(dict(variables))
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise TemplateError(f"the template cannot be filled in: {error}") from None


@lru_cache(maxsize=256)
def _compile(source: str) -> Template:
    return _block(_tokens(source), ())[0]


def _tokens(source: str) -> _Tokens:
    position = 0
    for found in _TAG.finditer(source):
        yield "raw", source[position : found.start()]
        position = found.end()
        if found.lastgroup == "tag":
            word, *rest = found["tag"].split(maxsplit=1) or [""]
            yield word, "".join(rest)
        elif found.lastgroup:
            yield found.lastgroup, found[found.lastgroup]
    yield "raw", source[position:]


def _block(tokens: _Tokens, ends: tuple[str, ...]) -> tuple[Template, str, str]:
    """The template up to one of the tags in `ends`, then that tag and what follows its name."""
    parts: list[Template] = []

    def joined(variables: dict[str, Any]) -> str:
        return "".join(part(variables) for part in parts)

    for kind, text in tokens:
        if kind in ends:
            return joined, kind, text
        if kind not in _PARTS:
            raise TemplateError(f"the tag `{kind}` is not supported here")
        parts.append(_PARTS[kind](text, tokens))
    if ends:
        raise TemplateError(f"`{ends[-1]}` is missing")
    return joined, "", ""


def _output(source: str, tokens: _Tokens) -> Template:
    value = compile_expression(source)
    return lambda variables: printed(value(variables))


def _otherwise(end: str, last: str, tokens: _Tokens) -> Template:
    return _block(tokens, (last,))[0] if end == "else" else lambda variables: ""


def _if(source: str, tokens: _Tokens) -> Template:
    test = compile_expression(source)
    body, end, rest = _block(tokens, ("elif", "elseif", "else", "endif"))
    other = _if(rest, tokens) if end in ("elif", "elseif") else _otherwise(end, "endif", tokens)
    return lambda variables: (body if is_true(test(variables)) else other)(variables)


def _for(source: str, tokens: _Tokens) -> Template:
    targets, _, group = source.partition(" in ")
    names, values = [name.strip() for name in targets.split(",")], compile_expression(group)
    body, end, _ = _block(tokens, ("else", "endfor"))
    other = _otherwise(end, "endfor", tokens)

    def repeated(variables: dict[str, Any]) -> str:
        found = values(variables) or ()
        items = list(found.items() if isinstance(found, dict) else found)
        pieces = []
        for index, item in enumerate(items):
            loop = {"index": index + 1, "index0": index, "length": len(items)}
            loop.update(first=index == 0, last=index == len(items) - 1)
            pieces.append(body({**variables, "loop": loop, **dict(zip(names, item if names[1:] else [item]))}))
        return "".join(pieces) if items else other(variables)

    return repeated


def _set(source: str, tokens: _Tokens) -> Template:
    name, is_assigned, expression = source.partition("=")
    if not is_assigned:
        raise TemplateError("`set` as a block is not supported")
    value = compile_expression(expression)

    def assign(variables: dict[str, Any]) -> str:
        variables[name.strip()] = value(variables)
        return ""

    return assign


_PARTS: dict[str, Callable[[str, _Tokens], Template]] = {
    "raw": lambda text, tokens: lambda variables: text,
    "output": _output,
    "if": _if,
    "for": _for,
    "set": _set,
}
