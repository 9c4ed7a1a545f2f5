"""promptfoo's Nunjucks templates, in Jinja's sandbox. The two share a syntax, but values behave as in JavaScript."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any

import jinja2
from jinja2 import Undefined, meta, nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from agentlens.core.javascript import parsed, to_json, to_text

MOST_CHARACTERS = 2**25
MOST_ITERATIONS = 100_000
_ITERATIONS = "iterations so far"
_LOOP = ("index", "index0", "revindex", "revindex0", "first", "last", "length")
_MISSING = Undefined()
_TAG = re.compile(r"\{[{%#]")


class TemplateError(ValueError):
    pass


def printed(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(printed, value))
    if isinstance(value, Mapping):
        return "[object Object]"
    return "" if _is_nothing(value) else to_text(value)


def _is_nothing(value: Any) -> bool:
    return value is None or isinstance(value, Undefined)


def _is_true(value: Any) -> bool:
    return isinstance(value, list | Mapping) or (bool(value) and value == value)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, Undefined) else float(value or 0)
    except (TypeError, ValueError):
        return math.nan


def _member(value: Any, key: Any) -> Any:
    """Only data, so a template reaches no Python attribute."""
    if isinstance(value, Mapping):
        return value.get(printed(key), _MISSING)
    if isinstance(value, list | str):
        if key == "length":
            return len(value)
        return value[int(key)] if printed(key).isdecimal() and int(key) < len(value) else _MISSING
    return getattr(value, key) if isinstance(value, LoopContext) and key in _LOOP else _MISSING


def _limit(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise TemplateError(f"the template makes more than {MOST_CHARACTERS:,} characters")


def _join(items: Any, between: str = "", key: Any = None) -> str:
    texts = [printed(each if key is None else _member(each, key)) for each in items or ()]
    _limit(sum(len(text) + len(between) for text in texts))
    return between.join(texts)


def _compare(left: Any, sign: str, right: Any) -> bool:
    if sign in ("in", "notin"):
        return (left in right if isinstance(right, list) else printed(left) in right) == (sign == "in")
    if sign in ("eq", "ne") and (_is_nothing(left) or _is_nothing(right)):
        left, right = _is_nothing(left), _is_nothing(right)
    elif not (isinstance(left, str) and isinstance(right, str)):
        left, right = _number(left), _number(right)
    return bool(getattr(operator, {"lteq": "le", "gteq": "ge"}.get(sign, sign))(left, right))


@jinja2.pass_context
def _each(context: Context, group: Any, in_pairs: bool) -> Iterator[Any]:
    for item in (group.items() if in_pairs else ()) if isinstance(group, Mapping) else group or ():
        if next(context[_ITERATIONS]) >= MOST_ITERATIONS:
            raise TemplateError(f"the template loops more than {MOST_ITERATIONS:,} times")
        yield item


def _default(value: Any, fallback: Any, also_if_false: bool = False) -> Any:
    return fallback if isinstance(value, Undefined) or (also_if_false and not _is_true(value)) else value


def _dump(value: Any, indent: int | None = None) -> str:
    text = "" if isinstance(value, Undefined) else to_json(value, indent and min(int(indent), 10))
    _limit(len(text))
    return text


def _replace(value: Any, old: Any, new: Any, most: int = -1) -> str:
    return _join(printed(value).split(printed(old), int(most)), printed(new))


_FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize": lambda value: printed(value).capitalize(),
    "d": _default,
    "default": _default,
    "dump": _dump,
    "first": lambda value: _member(value, 0),
    "join": _join,
    "last": lambda value: value[-1] if value else _MISSING,
    "length": lambda value: len(value or ()),
    "load": parsed,
    "lower": lambda value: printed(value).lower(),
    "replace": _replace,
    "safe": lambda value: value,
    "string": printed,
    "title": lambda value: " ".join(word.capitalize() for word in printed(value).split(" ")),
    "trim": lambda value: printed(value).strip(),
    "upper": lambda value: printed(value).upper(),
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": math.fmod}
_ARITHMETIC |= {"//": operator.floordiv, "**": math.pow}
_REFUSED = {"Macro", "CallBlock", "Call", "Slice", "With", "Block", "Extends", "Include", "Import", "FromImport"}
_SPELLINGS = {"elseif": "elif", "null": "none"}


class _Spellings(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            yield token._replace(value=_SPELLINGS.get(token.value, token.value)) if token.type == "name" else token


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(_ARITHMETIC)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _member(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return _member(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and any(isinstance(each, str | list | Mapping) for each in (left, right)):
            return _join([left, right])
        return _ARITHMETIC[operator](_number(left), _number(right))


_SANDBOX = _Sandbox(extensions=[_Spellings], finalize=printed, keep_trailing_newline=True)
_SANDBOX.globals = {}
_SANDBOX.tests = {name: _SANDBOX.tests[name] for name in ("defined", "undefined", "string", "mapping", "odd", "even")}
_SANDBOX.filters = _FILTERS | {"is true": _is_true, "compared with": _compare, "each of": _each}
_SANDBOX.filters["and else"] = lambda left, right: right if _is_true(left) else left
_SANDBOX.filters["or else"] = lambda left, right: left if _is_true(left) else right


def _filtered(node: nodes.Node, name: str, *arguments: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=node.lineno)


class _AsInJavaScript(NodeTransformer):
    """Jinja has no hook for truth, comparison or iteration, so they become filters."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if type(node).__name__ in _REFUSED:
            raise TemplateError(f"a template's `{type(node).__name__.lower()}` is not supported")
        if isinstance(node, nodes.Filter | nodes.Test):
            kind, known = ("filter", _FILTERS) if isinstance(node, nodes.Filter) else ("test", _SANDBOX.tests)
            if node.name not in known or node.kwargs:
                raise TemplateError(f"the {kind} `{node.name}` is not supported")
        match node := self.generic_visit(node):
            case nodes.If() | nodes.CondExpr():
                node.test = _filtered(node.test, "is true")
            case nodes.Not():
                node.node = _filtered(node.node, "is true")
            case nodes.And() | nodes.Or():
                return _filtered(node.left, f"{node.operator} else", node.right)
            case nodes.Compare():
                left = node.expr
                for each in node.ops:
                    left = _filtered(left, "compared with", nodes.Const(each.op), each.expr)
                return left
            case nodes.Concat():
                return _filtered(nodes.List(node.nodes, lineno=node.lineno), "join")
            case nodes.For():
                node.iter = _filtered(node.iter, "each of", nodes.Const(isinstance(node.target, nodes.Tuple)))
        return node


def _assigned(node: nodes.Node) -> list[str]:
    return [each.target.name for each in node.find_all(nodes.Assign) if isinstance(each.target, nodes.Name)]


@lru_cache(maxsize=256)
def _compile(source: str) -> tuple[jinja2.Template, set[str]]:
    try:
        tree = _SANDBOX.parse(source)
        for loop in tree.find_all(nodes.For):
            # Nunjucks would carry the value out of the loop, and Jinja would not.
            if carried := Counter(_assigned(loop)) & (Counter(_assigned(tree)) - Counter(_assigned(loop))):
                raise TemplateError(f"setting `{min(carried)}` both in a loop and outside it is not supported")
        _AsInJavaScript().visit(tree).set_environment(_SANDBOX)
        return _SANDBOX.from_string(tree), meta.find_undeclared_variables(tree)
    except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
        raise TemplateError(f"the template cannot be read: {error}") from None


def names_in(source: str) -> set[str]:
    """The variables that a template reads. Raises TemplateError."""
    return _compile(source)[1] if _TAG.search(source) else set()


def render(shape: Any, variables: Mapping[str, Any]) -> Any:
    """Every text in a piece of JSON data. Raises TemplateError."""
    if isinstance(shape, dict):
        return {key: render(item, variables) for key, item in shape.items()}
    if isinstance(shape, list):
        return [render(item, variables) for item in shape]
    if not (isinstance(shape, str) and _TAG.search(shape)):
        return shape
    pieces, size = [], 0
    try:
        for piece in _compile(shape)[0].generate({**variables, _ITERATIONS: count()}):
            _limit(size := size + len(piece))
            pieces.append(piece)
    except TemplateError:
        raise
    except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise TemplateError(f"the template cannot be filled in: {error}") from None
    return "".join(pieces)
