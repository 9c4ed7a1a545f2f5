"""Calls a project's Python and JavaScript, in files or inline."""

from __future__ import annotations

import asyncio
import inspect
import json
import math
import re
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

SUITE_FOLDER = Path(__file__).parent.parent
"""Paths start here, so each side of a comparison reads its own tree."""
_SCRIPT = re.compile(r"file://(?P<path>.+\.(?:py|js|cjs|mjs))(?::(?P<function>[\w.]+))?")


class ScriptError(Exception):
    """The project's own code failed."""


class NoNode(Exception):
    """Unlike a ScriptError, this must not count as a failed assertion."""


def script_in(reference: Any) -> tuple[str, str | None] | None:
    """The path and the function of `file://path[:function]`, if that is a script."""
    found = _SCRIPT.fullmatch(reference) if isinstance(reference, str) else None
    return (found["path"], found["function"]) if found else None


def call_file(reference: str, python_default: str, *arguments: Any, provider: dict[str, Any] | None = None) -> Any:
    script = script_in(reference)
    assert script
    path, function = (SUITE_FOLDER / script[0]).resolve(), script[1]
    if path.suffix != ".py":
        return _node({"file": str(path), "name": function, "provider": provider, "arguments": arguments})
    try:
        found: Any = _module(path)
        for name in (function or python_default).split("."):
            found = getattr(found, name)
        result = found(*arguments)
        return asyncio.run(result) if inspect.iscoroutine(result) else result
    except Exception as error:
        raise ScriptError(f"{path.name}: {type(error).__name__}: {error}") from error


@cache
def _module(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(f"promptfoo_script_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def call_python(code: str, **named: Any) -> Any:
    body = code if "\n" in code else f"return {code}"
    scope: dict[str, Any] = {"json": json, "math": math}
    try:
        exec(f"def inline({', '.join(named)}):\n{textwrap.indent(body, '    ')}", scope)
        return scope["inline"](**named)
    except Exception as error:
        raise ScriptError(f"{type(error).__name__}: {error}") from error


def call_javascript(code: str, **named: Any) -> Any:
    return _node({"code": code, "names": list(named), "arguments": list(named.values())})


def transformed(output: Any, transform: str | None, context: dict[str, Any]) -> Any:
    if not transform:
        return output
    if script_in(transform):
        result = call_file(transform, "get_transform", output, context)
    else:
        result = call_javascript(transform, output=output, context=context)
    if result is None:
        raise ScriptError(f"the transform returned nothing: {transform}")
    return result


def _node(request: dict[str, Any]) -> Any:
    if not shutil.which("node"):
        raise NoNode("JavaScript needs `node` on the PATH")
    command = ["node", str(Path(__file__).with_name("call.mjs"))]
    done = subprocess.run(command, input=json.dumps(request).encode(), stdout=subprocess.PIPE)
    if not done.stdout:
        raise ScriptError(f"node exited with code {done.returncode} and no result")
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise ScriptError(reply["error"])
    return reply.get("result")
