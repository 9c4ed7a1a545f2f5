"""Finding the functions that a suite names, and recording those that are tools."""

from __future__ import annotations

import functools
import gc
import importlib
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

# Where bound methods and frameworks' tool objects keep the function that they call.
_HOLDERS = ("__func__", "func", "coroutine", "function", "fn")


class BadTarget(Exception):
    """The suite names something that is not there. The message says it all; no traceback is needed."""


def resolve(target: str) -> Any:
    module, _, path = target.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise BadTarget(
            f"there is no module `{error.name}` in the working directory, the suite's folder or the environment"
        ) from None
    for name in path.split("."):
        if not hasattr(found, name):
            from difflib import get_close_matches

            near = "".join(f"; did you mean `{match}`?" for match in get_close_matches(name, dir(found), n=1))
            raise BadTarget(f"`{module}` has no `{path}`{near}")
        found = getattr(found, name)
    return found


def resolve_callable(target: str) -> Callable[..., Any]:
    found: Callable[..., Any] = resolve(target)
    if not callable(found):
        raise BadTarget(f"`{target}` is a {type(found).__name__}, not a function")
    return found


def accepted(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `offered` keyword arguments that `function` takes."""
    if not offered:
        return {}
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


def record_calls(target: str, recorded: Callable[[Any, str], Any]) -> None:
    found = resolve(target)
    holders = [found, *(getattr(found, holder, None) for holder in _HOLDERS)]
    functions = [function for function in holders if isinstance(function, FunctionType)]
    functions = functions or _hidden_inside(found, target.rpartition(":")[2], target.partition(":")[0])
    if not functions:
        raise BadTarget(f"`{target}` is a {type(found).__name__}; name the Python function that it calls")
    for function in functions:
        if not getattr(function, "_agentlens_recorded", False):
            _divert(function, recorded, name=target.partition(":")[2].rpartition(".")[2])


def _hidden_inside(holder: Any, name: str, module: str) -> list[FunctionType]:
    """A decorator may have replaced the function with an object that keeps it only in a closure."""
    level, seen = [holder], {id(holder)}
    for _ in range(8):
        for each in level:
            if isinstance(each, FunctionType) and (each.__module__, each.__qualname__) == (module, name):
                return [inspect.unwrap(each, stop=lambda inner: hasattr(inner, "_agentlens_recorded"))]
        inner = (each.__closure__ or () if isinstance(each, FunctionType) else gc.get_referents(each) for each in level)
        fresh = {id(each): each for parts in inner for each in parts if not isinstance(each, (type, ModuleType))}
        level = [each for key, each in fresh.items() if key not in seen]
        seen.update(fresh)
    return []


def _divert(function: FunctionType, recorded: Callable[[Any, str], Any], name: str) -> None:
    """Rewrite `function` in place: by now it sits in registries and other modules, which rebinding would miss."""
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    for attribute in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
        setattr(twin, attribute, getattr(function, attribute))
    twin.__dict__ = dict(twin.__dict__)

    # A function accepts only code that closes over as many variables as it does.
    cells = "".join(f"_{index}, " for index in range(len(function.__code__.co_freevars)))
    define, wait = ("async def", "await") if inspect.iscoroutinefunction(function) else ("def", "")
    scope: dict[str, Any] = {}
    source = (
        f"def outer({cells}):\n"
        f"    {define} tool(*args, _agentlens_target, **kwargs):\n"
        f"        ({cells})\n"
        f"        return {wait} _agentlens_target(*args, **kwargs)\n"
        "    return tool"
    )
    exec(compile(source, "<agentlens>", "exec"), scope)
    function.__code__ = scope["outer"](*function.__code__.co_freevars).__code__
    function.__defaults__ = None
    function.__kwdefaults__ = {"_agentlens_target": recorded(twin, name)}
    function.__dict__.update(__wrapped__=twin, _agentlens_recorded=True)
