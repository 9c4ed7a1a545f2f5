"""Calls the Python, JavaScript and commands of a project that was imported from promptfoo."""

from __future__ import annotations

import inspect
import json
import math
import os
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

CALL, ATTEMPT = f"{__name__}:call", f"{__name__}:attempt"
_SCRIPT = re.compile(r"file://(?P<path>.+\.(?:py|[cm]?[jt]s))(?::(?P<function>[\w.]+))?")
_NEEDS_TSX = ("ERR_UNKNOWN_FILE_EXTENSION", "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX")
_one_import = threading.Lock()


class ScriptError(Exception):
    """The project's own code failed."""


class CannotRun(Exception):
    """Something is not installed, which must not count as a failed assertion."""


def script_in(reference: Any) -> tuple[str, str | None] | None:
    """The path and the function of `file://path[:function]`, if that is a script."""
    found = _SCRIPT.fullmatch(reference) if isinstance(reference, str) else None
    return (found["path"], found["function"]) if found else None


def provider_request(script: dict[str, Any], prompt: str, options: Any, context: Any) -> dict[str, Any]:
    """Python's `call_api` and JavaScript's `callApi` take their arguments in different orders."""
    rest = {"options": options, "context": context} if script["file"].endswith(".py") else {"context": context, "_": {}}
    return {**script, "usual_function": "call_api", "provider": options, "arguments": {"prompt": prompt, **rest}}


def call(request: dict[str, Any]) -> dict[str, Any]:
    """Runs a `command`, inline `python`, inline JavaScript `code`, or a `file`'s `function`, on `arguments`."""
    env = {**os.environ, **request.get("env", {})}
    if "command" in request:
        return {"returned": _command(request["command"], request["folder"], env)}
    if not ("python" in request or request.get("file", "").endswith(".py")):
        return {"returned": _node({key: value for key, value in request.items() if key != "env"}, env)}
    try:
        return {"returned": _inline(request) if "python" in request else _in_file(request)}
    except (Exception, SystemExit) as error:
        raise ScriptError(f"{Path(request.get('file', 'inline')).name}: {type(error).__name__}: {error}") from error


def attempt(request: dict[str, Any]) -> dict[str, Any]:
    """To promptfoo, an assertion that raises has failed."""
    try:
        return call(request)
    except ScriptError as error:
        return {"raised": str(error)}


def _in_file(request: dict[str, Any]) -> Any:
    with _one_import:
        found: Any = _module(Path(request["file"]).resolve())
    for name in (request["function"] or request["usual_function"]).split("."):
        found = getattr(found, name)
    result = found(*request["arguments"].values())
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    return asyncio.run(result)


@cache
def _module(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(f"promptfoo_script_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _inline(request: dict[str, Any]) -> Any:
    """As in promptfoo, it is a module in a temporary folder, so it has a `__file__`."""
    code, named = request["python"], request["arguments"]
    body = textwrap.indent(code if "\n" in code else f"return {code}", "    ")
    source = f"def main({', '.join(named)}):\n{body}"
    with TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(source, encoding="utf-8")
        scope: dict[str, Any] = {"json": json, "math": math, "__file__": str(path), "__name__": path.stem}
        exec(compile(source, path, "exec", dont_inherit=True), scope)
        return scope["main"](**named)


def _command(argv: list[str], folder: str, env: dict[str, str]) -> str:
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        raise ScriptError(f"`{argv[0]}` exited with code {done.returncode}")
    return done.stdout.decode(errors="replace").strip()


def _node(request: dict[str, Any], env: dict[str, str]) -> Any:
    if not shutil.which("node"):
        raise CannotRun("JavaScript needs `node` on the PATH")
    command = ["node", str(Path(__file__).with_name("call.mjs"))]
    done = subprocess.run(command, input=json.dumps(request).encode(), env=env, stdout=subprocess.PIPE)
    if not done.stdout:
        raise ScriptError(f"node exited with code {done.returncode} and no result")
    reply = json.loads(done.stdout)
    if reply.get("code") in _NEEDS_TSX:
        raise CannotRun(f"TypeScript needs the project to have `tsx`, or Node 22.18 or later ({reply['error']})")
    if reply.get("code") in ("ERR_MODULE_NOT_FOUND", "MODULE_NOT_FOUND"):
        raise CannotRun(reply["error"])
    if "error" in reply:
        raise ScriptError(reply["error"])
    return reply.get("result")
