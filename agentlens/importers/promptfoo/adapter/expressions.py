"""The expressions of a Nunjucks template, read with Python's parser."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from .text import parsed, printed, to_json

Expression = Callable[[Mapping[str, Any]], Any]


class TemplateError(ValueError):
    pass


def is_true(value: Any) -> bool:
    """In JavaScript an empty list is true."""
    return isinstance(value, (list, dict)) or bool(value)


def _default(value: Any, fallback: Any, also_if_false: bool = False) -> Any:
    return fallback if value is None or (also_if_false and not is_true(value)) else value


def _add(left: Any, right: Any) -> Any:
    return printed(left) + printed(right) if isinstance(left, str) or isinstance(right, str) else left + right


def _member(value: Any, key: Any) -> Any:
    if isinstance(value, Mapping):
        return value.get(printed(key))
    if isinstance(value, (list, str)):
        if key == "length":
            return len(value)
        return value[key] if isinstance(key, int) and 0 <= key < len(value) else None
    return None


_FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize": lambda value: printed(value).capitalize(),
    "d": _default,
    "default": _default,
    "dump": to_json,
    "first": lambda value: _member(value, 0),
    "join": lambda value, between="": between.join(map(printed, value or ())),
    "last": lambda value: value[-1] if value else None,
    "length": lambda value: len(value or ()),
    "load": parsed,
    "lower": lambda value: printed(value).lower(),
    "replace": lambda value, old, new: printed(value).replace(printed(old), printed(new)),
    "safe": lambda value: value,
    "string": printed,
    "title": lambda value: " ".join(word.capitalize() for word in printed(value).split(" ")),
    "trim": lambda value: printed(value).strip(),
    "upper": lambda value: printed(value).upper(),
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: _add,
    ast.Sub: operator.sub,
    ast.Mod: operator.mod,
    ast.Eq: lambda left, right: printed(left) == printed(right),
    ast.NotEq: lambda left, right: printed(left) != printed(right),
    ast.Lt: lambda left, right: float(left) < float(right),
    ast.LtE: lambda left, right: float(left) <= float(right),
    ast.Gt: lambda left, right: float(left) > float(right),
    ast.GtE: lambda left, right: float(left) >= float(right),
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
    ast.And: lambda left, right: right if is_true(left) else left,
    ast.Or: lambda left, right: left if is_true(left) else right,
}
_LITERALS = {"true": True, "false": False, "none": None, "null": None}
_STRING_OR_BAR = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\|""")


def compile_expression(source: str) -> Expression:
    source = source.strip()
    if re.fullmatch(r"[^\W\d]\w*", source):  # Such as `from` or `class`, which Python reserves.
        return _compile(ast.Name(source))
    # Python's `@` binds tighter than `+`, as a filter's bar does.
    python = _STRING_OR_BAR.sub(lambda found: "@" if found[0] == "|" else found[0], source)
    try:
        return _compile(ast.parse(f"({python})", mode="eval").body)
    except SyntaxError:
        raise TemplateError(f"the expression `{source}` is not supported") from None


def _applied(function: Callable[..., Any], *nodes: ast.expr) -> Expression:
    parts = [_compile(node) for node in nodes]
    return lambda variables: function(*(part(variables) for part in parts))


def _compile(node: ast.expr) -> Expression:
    if isinstance(node, ast.Constant):
        return lambda variables: node.value
    if isinstance(node, ast.Name):
        return lambda variables: _LITERALS.get(node.id, variables.get(node.id))
    if isinstance(node, ast.Attribute):
        return _applied(_member, node.value, ast.Constant(node.attr))
    if isinstance(node, ast.Subscript):
        return _applied(_member, node.value, node.slice)
    if isinstance(node, ast.List):
        return _applied(lambda *items: list(items), *node.elts)
    if isinstance(node, ast.IfExp):
        return _applied(lambda test, yes, no: yes if is_true(test) else no, node.test, node.body, node.orelse)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _applied(lambda value: not is_true(value), node.operand)
    if isinstance(node, ast.BoolOp):
        first, *rest = node.values
        return _applied(_OPERATORS[type(node.op)], first, ast.BoolOp(node.op, rest) if rest[1:] else rest[0])
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS:
        return _applied(_OPERATORS[type(node.ops[0])], node.left, node.comparators[0])
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _applied(_OPERATORS[type(node.op)], node.left, node.right)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        call = node.right if isinstance(node.right, ast.Call) else ast.Call(node.right, [], [])
        name = ast.unparse(call.func)
        if name not in _FILTERS or call.keywords:
            raise TemplateError(f"the filter `{name}` is not supported")
        return _applied(_FILTERS[name], node.left, *call.args)
    raise SyntaxError
