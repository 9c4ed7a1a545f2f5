"""The user's code, found by the `module:name` that a suite gives."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any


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
