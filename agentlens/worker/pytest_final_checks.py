"""Finds the project's checks that run only after other tests, by reading their code.

These are hooks at the end of a session, and the teardown of what several tests share. Calls are followed by name alone,
so some code is taken for a check that is none, which costs only time.
"""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

WHOLE_SESSION = "(whole session)"
"""The case that makes those checks."""
_HOOKS = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
_TEARDOWNS = ("teardown_module", "tearDownModule", "teardown_class", "tearDownClass")
_FAILING_CALLS = ("assert", "verify", "fail", "exit", "_exit", "setattr")
_OUTCOMES = ("exitstatus", "testsfailed")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class FinalChecks:
    def __init__(self, tree: str, config: Any, items: Iterable[Any]) -> None:
        self._tree, items = tree, list(items)
        chains = (getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values() for item in items)
        shared = {each for of_item in chains for chain in of_item for each in chain if each.scope != "function"}
        self.fixtures = {each for each in shared if self._can_fail(_teardown_of(self._read(each.func)))}
        holders = {getattr(item, kind, None) for item in items for kind in ("module", "cls")}
        others = [getattr(holder, name, None) for holder in holders for name in _TEARDOWNS]
        others += [each.function for name in _HOOKS for each in getattr(config.hook, name).get_hookimpls()]
        self.functions = [each.func for each in self.fixtures]
        self.functions += [each for each in filter(None, others) if self._can_fail(self._read(each))]

    def _is_own(self, file: Any) -> bool:
        return isinstance(file, str) and file.startswith(f"{self._tree}/") and "/site-packages/" not in file

    def _read(self, function: Any) -> list[ast.stmt]:
        """The body of one of the project's own functions."""
        function = inspect.unwrap(function)
        with suppress(AttributeError, OSError, SyntaxError):
            if self._is_own(function.__code__.co_filename):
                source = inspect.getsource(function)
                # A text of several lines may keep a method from being dedented.
                parsed = ast.parse(f"if True:\n{textwrap.indent(source, ' ')}")
                return next((each.body for each in ast.walk(parsed) if isinstance(each, _FUNCTIONS)), [])
        return []

    def _can_fail(self, start: Iterable[ast.AST]) -> bool:
        waiting, followed = list(start), set()
        while waiting:
            for node in ast.walk(waiting.pop()):
                sets_outcome = _name_of(node) in _OUTCOMES and isinstance(getattr(node, "ctx", None), ast.Store)
                called = _name_of(node.func) if isinstance(node, ast.Call) else ""
                if sets_outcome or isinstance(node, (ast.Assert, ast.Raise)) or called.startswith(_FAILING_CALLS):
                    return True
                if called and called not in followed:
                    followed.add(called)
                    waiting += self._definitions[called]
        return False

    @cached_property
    def _definitions(self) -> dict[str, list[ast.AST]]:
        """The project's functions and classes that are loaded, by name."""
        found = defaultdict[str, list[ast.AST]](list)
        files = {inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values())}
        for path in filter(self._is_own, files):
            with suppress(OSError, SyntaxError, ValueError), open(str(path), "rb") as file:
                for node in ast.walk(ast.parse(file.read())):
                    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                        found[node.name].append(node)
        return found


def _name_of(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _teardown_of(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """What a fixture does after its `yield`, the contexts around that, and its finalizers."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    pause = min((node.lineno for node in nodes if isinstance(node, (ast.Yield, ast.YieldFrom))), default=sys.maxsize)
    for node in nodes:
        if isinstance(node, ast.YieldFrom) or (isinstance(node, ast.stmt) and node.lineno > pause):
            yield node
        elif isinstance(node, (ast.With, ast.AsyncWith)) and pause <= (node.end_lineno or 0):
            yield from node.items
        elif isinstance(node, ast.Call) and _name_of(node.func) == "addfinalizer":
            yield from (ast.Call(each, [], []) for each in node.args)
