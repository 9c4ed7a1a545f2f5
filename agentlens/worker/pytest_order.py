"""Finds the tests that leave a value for a later test of their file, by reading their code."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

_ALTERING = {"append", "extend", "insert", "add", "update", "setdefault"}
_OWN_CLASS = ("self", "cls")


class _Use(NamedTuple):
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()


class Order:
    def __init__(self, items: Iterable[Any]) -> None:
        self._places = {item: place for place, item in enumerate(items) if hasattr(item, "function")}
        self._writers = [item for item in self._places if _use_of(item).writes]

    def needed_before(self, item: Any) -> list[Any]:
        """The earlier tests that write what it reads, and those that they need in turn."""
        if item not in self._places:
            return []
        needed, wanted = [], set(_use_of(item).reads)
        for other in reversed(self._writers):
            is_earlier = other.path == item.path and self._places[other] < self._places[item]
            if is_earlier and other.originalname != item.originalname and _use_of(other).writes & wanted:
                needed.append(other)
                wanted |= _use_of(other).reads
        return needed[::-1]


@cache
def _use_of(item: Any) -> _Use:
    fixtures = item._fixtureinfo.name2fixturedefs
    lasting = frozenset(name for name, chain in fixtures.items() if chain[-1].scope != "function")
    return _read(getattr(item.function, "__func__", item.function), item.cls, lasting)


@cache
def _read(function: Any, holder: type | None, lasting_fixtures: frozenset[str]) -> _Use:
    try:
        function = inspect.unwrap(function)
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, TypeError, SyntaxError):
        return _Use()
    own = {*function.__code__.co_varnames, *function.__code__.co_cellvars} - lasting_fixtures

    def shared_name(node: ast.AST) -> str | None:
        """A variable, or with a leading dot an attribute of a class or module."""
        if isinstance(node, ast.Name):
            return None if node.id in own or _is_namespace(function.__globals__.get(node.id)) else node.id
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if owner in _OWN_CLASS:
                return None if isinstance(node.ctx, ast.Store) else f".{node.attr}"
            if owner in ("self.__class__", "type(self)") or _is_namespace(function.__globals__.get(owner)):
                return f".{node.attr}"
        return None

    writes, written_at = set(), set()
    for node in nodes:
        is_store = isinstance(getattr(node, "ctx", None), ast.Store)
        if is_store or (isinstance(node, ast.Attribute) and node.attr in _ALTERING):
            while not (name := shared_name(node)) and isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            is_of_instance = ast.unparse(node).count(".") == 1 and ast.unparse(node).startswith("self.")
            if name and not (is_of_instance and not hasattr(holder, name[1:])):
                writes.add(name)
                written_at.add(node)
    reads = (shared_name(node) for node in nodes if node not in written_at)
    return _Use(frozenset(filter(None, reads)), frozenset(writes))


def _is_namespace(value: Any) -> bool:
    return inspect.isclass(value) or inspect.ismodule(value)
