"""Finds the functions that a suite lists or names as tools, and has their calls recorded."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from agentlens.worker.recording import RECORDED, PlainFunction, as_agent, as_tool, recorded
from agentlens.worker.stand_ins import awaited_tools, known_tools, no_such_tool
from agentlens.worker.targets import BadTarget, resolve

# Where bound methods and frameworks' tool objects keep the function that they call.
_HOLDERS = ("__func__", "func", "coroutine", "function", "fn")
MCP_CLIENT = "mcp.client.session"


def record_tools(settings: dict[str, Any], has_framework: bool) -> None:
    for key, wrap in (("tools", as_tool), ("agents", as_agent)):
        for target in settings[key]:
            record_calls(target, wrap)
        for target in settings[f"{key}_if_present"]:
            with suppress(BadTarget, ImportError):
                record_calls(target, wrap)
    if not (named := set(settings["named_tools"])):
        return
    tree = settings["imports"]["tree"]
    own = [each for each in gc.get_objects() if type(each) is FunctionType and _is_in(tree, each.__code__)]
    nested = {name for function in own for name in _defined_inside(function.__code__)}
    listed = {_name_in(target) for target in (*settings["tools"], *settings["tools_if_present"])}
    for name in sorted(named - listed):
        if name in nested and not has_framework and name not in known_tools:
            raise BadTarget(
                f"the suite names `{name}`, which is defined inside a function, where no mock or guard can take its "
                "place; decorate it with `@agentlens.tool`, or list a function of that name under `tools`"
            )
        _record_by_name(name, own, settings["is_base"])
        if name in known_tools or settings["is_base"]:
            continue
        if not (MCP_CLIENT in sys.modules or name in nested):
            raise BadTarget(no_such_tool(name))  # Otherwise the real tool would run, unnoticed.
        awaited_tools.add(name)


def _is_in(tree: str, code: CodeType) -> bool:
    return code.co_filename.startswith(tree) and "-packages/" not in code.co_filename


def _defined_inside(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner.co_name
            yield from _defined_inside(inner)


def _record_by_name(name: str, own: list[FunctionType], is_base: bool) -> None:
    """Also when a framework knows the tool, since the agent's own code may call the function directly."""
    alike = [each for each in own if each.__code__.co_name == name and "<locals>" not in each.__qualname__]
    is_known, may_be_served = name in known_tools, MCP_CLIENT in sys.modules
    # A method may only share the name of that tool.
    likely = [each for each in alike if each.__qualname__ == name] if is_known or may_be_served else alike
    if len(likely) == 1:
        _divert(likely[0], as_tool, name)
    elif not is_known and (may_be_served or is_base):  # The suite is not refused, and any of them may be the tool.
        for function in alike:
            _divert(function, _as_tool_until_known, name)


def _as_tool_until_known(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    return recorded(function, _UntilKnown(function, name, side_effects=False))


class _UntilKnown(PlainFunction):
    """Steps aside once a server or a framework has provided the tool of that name."""

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        return None if self._name in known_tools else super().describe(*args, **kwargs)


def _name_in(target: str) -> str:
    return target.partition(":")[2].rpartition(".")[2]


def functions_in(tool: Any) -> list[FunctionType]:
    holders = [tool, *(getattr(tool, holder, None) for holder in _HOLDERS)]
    return [function for function in holders if isinstance(function, FunctionType)]


def record_calls(target: str, wrap: Callable[[Any, str], Any]) -> None:
    found = resolve(target)
    functions = functions_in(found) or _hidden_inside(found, target.rpartition(":")[2], target.partition(":")[0])
    if not functions:
        raise BadTarget(f"`{target}` is a {type(found).__name__}; name the Python function that it calls")
    for function in functions:
        if not hasattr(function, RECORDED):
            _divert(function, wrap, _name_in(target))


def _hidden_inside(holder: Any, name: str, module: str) -> list[FunctionType]:
    """A decorator may have replaced the function with an object that keeps it only in a closure."""
    level, seen = [holder], {id(holder)}
    for _ in range(8):
        for each in level:
            if isinstance(each, FunctionType) and (each.__module__, each.__qualname__) == (module, name):
                return [inspect.unwrap(each, stop=lambda inner: hasattr(inner, RECORDED))]
        inner = (each.__closure__ or () if isinstance(each, FunctionType) else gc.get_referents(each) for each in level)
        fresh = {id(each): each for parts in inner for each in parts if not isinstance(each, (type, ModuleType))}
        level = [each for key, each in fresh.items() if key not in seen]
        seen.update(fresh)
    return []


def _divert(function: FunctionType, wrap: Callable[[Any, str], Any], name: str) -> None:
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
    function.__kwdefaults__ = {"_agentlens_target": wrap(twin, name)}
    function.__dict__.update({"__wrapped__": twin, RECORDED: True})
