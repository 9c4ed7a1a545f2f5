"""What an agent tells AgentLens while it runs. Outside a trial, none of this does anything."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from agentlens.worker.plain import plain

Function = TypeVar("Function", bound=Callable[..., Any])


class Recording:
    """One trial's notes."""

    only: Recording | None = None
    """Set while a process runs one trial at a time, so that any thread's calls belong to it."""

    def __init__(self) -> None:
        self.tool_calls: list[dict[str, Any]] = []
        self.usage: list[tuple[str, float]] = []
        self.printed: list[str] = []


active: ContextVar[Recording | None] = ContextVar("agentlens_recording", default=None)


def current() -> Recording | None:
    return Recording.only or active.get()


def record_usage(*, tokens: int | None = None, cost_usd: float | None = None, steps: int | None = None) -> None:
    """Add to the running trial's totals."""
    recording = current()
    if recording:
        amounts = {"tokens": tokens, "cost_usd": cost_usd, "steps": steps}
        recording.usage.extend((name, amount) for name, amount in amounts.items() if amount is not None)


def tool(function: Function) -> Function:
    """Record each call of `function`, sync or async, in the running trial's trace."""
    return recorded(function, function.__name__)


def recorded(function: Function, name: str) -> Function:
    import inspect

    signature = inspect.signature(function)

    @contextmanager
    def noted(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        recording = current()
        if recording is None:
            yield lambda result: result
            return
        try:
            bound = signature.bind_partial(*args, **kwargs).arguments
        except TypeError:
            bound = dict(kwargs, args=args)
        arguments = {key: value for key, value in bound.items() if key not in ("self", "cls")}
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(arguments.pop(parameter.name, {}))
        call = {"name": name, "arguments": plain(arguments)}
        recording.tool_calls.append(call)

        def keep(result: Any) -> Any:
            call["result"] = plain(result)
            return result

        try:
            yield keep
        except BaseException as error:
            call["error"] = f"{type(error).__name__}: {error}"
            raise

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        with noted(args, kwargs) as keep:
            return keep(function(*args, **kwargs))

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        with noted(args, kwargs) as keep:
            return keep(await function(*args, **kwargs))

    wrapper = functools.wraps(function)(async_wrapper if inspect.iscoroutinefunction(function) else sync_wrapper)
    wrapper.__dict__["_agentlens_tool"] = True
    return cast(Function, wrapper)
