"""Tells the constants that a hook uses from the state that it reads: a constant still holds what its module gave it."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

_ONLY_MAKE_DATA = {"dict", "list", "set", "frozenset", "tuple", "sorted", "range", "zip", "split", "compile"}
_ONLY_MAKE_DATA |= {"fromkeys", "items", "MappingProxyType", "OrderedDict", "Decimal", "timedelta"}
_ALTER_DATA = {"append", "extend", "insert", "add", "update", "remove", "discard", "pop"}


def differing_constants(own: list[ast.stmt], other: list[ast.stmt], owner: Any, scope: dict[str, Any]) -> Any:
    """By module or class, and by name: the other side's value of each constant on which the two sides differ."""
    ours, theirs, held = _data_made_by(own, scope), _data_made_by(other, scope), vars(owner)
    found = {
        (owner, name): theirs[name]
        for name in ours.keys() & theirs.keys() & held.keys()
        if held[name] == ours[name] != theirs[name]
    }
    classes = {each.name: each.body for each in own if isinstance(each, ast.ClassDef)}
    for each in other:
        if isinstance(each, ast.ClassDef) and each.name in classes:
            found |= differing_constants(classes[each.name], each.body, held[each.name], scope)
    return found


def _data_made_by(statements: list[ast.stmt], scope: dict[str, Any]) -> dict[str, Any]:
    """Runs again only what has no effect beyond a fresh copy of the data, so never a `connect()`."""
    fresh, made = dict(scope), set[str]()
    for statement in statements:
        if name := _name_set_by(statement, made):
            earlier = fresh.get(name) if name in made else object()
            with suppress(Exception):
                exec(compile(ast.Module([statement], []), "<a constant>", "exec"), fresh)
                # Under another name, the state itself must not be altered by a later statement.
                is_alias = isinstance(getattr(statement, "value", None), (ast.Name, ast.Attribute, ast.Subscript))
                is_binding = isinstance(statement, (ast.Assign, ast.AnnAssign)) and fresh[name] is not earlier
                made = made - {name} if is_alias and is_binding else made | {name}
    return {name: fresh[name] for name in made}


def _name_set_by(statement: ast.stmt, made: set[str]) -> str | None:
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    if isinstance(statement, ast.Expr) and calls and getattr(calls[0].func, "attr", None) in _ALTER_DATA:
        targets = [calls.pop(0).func]
    else:
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    is_simple = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete, ast.Expr))
    called = (ast.unparse(call.func).rpartition(".")[2] for call in calls)
    if not is_simple or targets[1:] or not _ONLY_MAKE_DATA.issuperset(called):
        return None
    if isinstance(targets[0], ast.Name) and isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return targets[0].id
    name = ast.unparse(getattr(targets[0], "value", targets[0]))  # Anything deeper may belong to the state.
    return name if name in made else None
