"""Runs a hook as the other side wrote it, on this side's data.

Loading the other side's module would give it globals of its own, so its definitions go into the module that is loaded.
"""

from __future__ import annotations

import ast
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from agentlens.worker.constants import differing_constants

_IMPORTS = (ast.Import, ast.ImportFrom)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@contextmanager
def as_written(sources: dict[str, str], is_new: bool, constants: dict[tuple[Any, str], Any]) -> Iterator[None]:
    """`sources` has, by file of this side's tree, the imports, the data and the differing definitions.

    Hooks that are new to this side bring their own data, and keep it from one call to the next.
    """
    with ExitStack() as undo:
        additions = ExitStack() if is_new else undo
        for (owner, name), value in constants.items():
            undo.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, value)
        modules = [(_module_at(file, additions), ast.parse(source).body) for file, source in sources.items()]
        # Twice, since one module may import what another has yet to be given.
        for module, statements in modules * 2:
            for statement in statements:
                with suppress(Exception):  # If the hook needs it, the hook fails.
                    for target, name, value in _definitions(statement, module, is_new):
                        if name in vars(target):
                            undo.callback(setattr, target, name, vars(target)[name])
                        else:
                            additions.callback(delattr, target, name)
                        setattr(target, name, value)
        yield


def constants_in(sources: dict[str, str]) -> dict[tuple[Any, str], Any]:
    found: dict[tuple[Any, str], Any] = {}
    for file, source in sources.items():
        with suppress(Exception):  # This side may lack the file.
            own, module = ast.parse(Path(file).read_bytes()).body, _module_at(file, ExitStack())
            found |= differing_constants(own, ast.parse(source).body, module, vars(module))
    return found


def _module_at(file: str, additions: ExitStack) -> ModuleType:
    folder = max((each for each in map(os.path.abspath, sys.path) if file.startswith(each + os.sep)), key=len)
    name = file[len(folder) + 1 :].removesuffix(".py").removesuffix(f"{os.sep}__init__").replace(os.sep, ".")
    if os.path.exists(file):
        return importlib.import_module(name)
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = file, name.rpartition(".")[0]
        additions.callback(sys.modules.pop, name)
    return sys.modules[name]


def _definitions(statement: ast.stmt, module: ModuleType, is_new: bool) -> list[tuple[Any, str, Any]]:
    scope, target, statements = vars(module), module, [statement]
    if isinstance(statement, ast.ClassDef) and statement.name in scope:  # Its objects must get the methods too.
        target, statements = scope[statement.name], [each for each in statement.body if isinstance(each, _FUNCTIONS)]
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
        names = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if not all(isinstance(each, ast.Name) for each in names):
            return []
        name = ast.unparse(names[0])
        # Anything else that this side lacks may be state that it keeps under another name.
        is_constant = name.isupper() and isinstance(statement.value, (ast.Constant, ast.Tuple))
        if name in scope or not (is_constant or is_new):
            return []
    elif not isinstance(statement, (*_IMPORTS, *_FUNCTIONS, ast.ClassDef)):
        return []
    defined: dict[str, Any] = {}
    exec(compile(ast.Module(statements, []), "<the other side's hook>", "exec"), scope, defined)
    return [(target, name, value) for name, value in defined.items()]
