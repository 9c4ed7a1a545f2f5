"""What an agent tells AgentLens while it runs. Outside a trial, none of this does anything."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

from agentlens.worker.plain import plain
from agentlens.worker.stand_ins import RUN, StandIns, known_tools

Function = TypeVar("Function", bound=Callable[..., Any])

RECORDED = "_agentlens_recorded"
"""The attribute that marks a function whose calls are recorded."""
MCP = object()
"""The witness of a call that an MCP client makes."""

_FRAMEWORKS = {"agents", "pydantic_ai", "langchain_core", "langgraph", "llama_index", "workflows", "google", "mcp"}
_CONTEXTS = ("Context", "ContextWrapper", "Runtime", "Manager")
_INJECTED = ("Injected", "RunnableConfig", "RunContext", "ToolContext", "ToolRuntime")


class Recording:
    """One trial's notes."""

    only: Recording | None = None
    """Set while a process runs one trial at a time, so that any thread's calls belong to it."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.trial: str = request.get("trial", "")
        self.stand_ins = StandIns(request)
        self.tool_calls: list[dict[str, Any]] = []
        self.agents: list[dict[str, Any]] = []
        self.usage: list[tuple[str, float]] = []
        self.printed: list[str] = []
        self.caught: str | None = None
        self.context: list[dict[str, Any]] | None = None
        """What a framework's retrievers have returned, if any has run."""
        self.graph_run: Any = None
        """The input and the final state of the last graph that ran. Nothing else tells a state from any mapping."""


_enclosing_call: ContextVar[Call | None] = ContextVar("agentlens_call", default=None)
_enclosing_agent: ContextVar[int | None] = ContextVar("agentlens_agent", default=None)
active: ContextVar[Recording | None] = ContextVar("agentlens_recording", default=None)


def current() -> Recording | None:
    return Recording.only or active.get()


def record_usage(*, tokens: int | None = None, cost_usd: float | None = None, steps: int | None = None) -> None:
    """Add to the running trial's totals."""
    recording = current()
    if recording:
        amounts = {"tokens": tokens, "cost_usd": cost_usd, "steps": steps}
        recording.usage.extend((name, amount) for name, amount in amounts.items() if amount is not None)


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, side_effects: bool = False) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, side_effects: bool = False) -> Any:
    """Record each call of a sync or async function. With `side_effects`, a trial runs it only if the suite allows."""

    def decorate(function: Function) -> Function:
        return as_tool(function, function.__name__, side_effects)

    return decorate(function) if function else decorate


def agent(function: Function) -> Function:
    """Record each call of a sub-agent, with the tool calls and further agents inside it."""
    return as_agent(function, function.__name__)


class Call:
    """One call of a tool. A framework, the function behind it and an MCP client may each see the same one."""

    def __init__(self, recording: Recording, name: str, arguments: Any, witness: object) -> None:
        self._stand_ins, self._name, self._arguments = recording.stand_ins, name, plain(arguments)
        outer = _enclosing_call.get()
        self._witnesses: tuple[object, ...] = (witness,)
        self._entry: dict[str, Any] = {"name": name, "arguments": self._arguments, "agent": _enclosing_agent.get()}
        self._is_handled = False
        if outer and witness not in outer._witnesses and self._is_part_of(outer):
            self._witnesses += outer._witnesses
            self._is_handled = outer._name == name
        else:
            recording.tool_calls.append(self._entry)

    def _is_part_of(self, outer: Call) -> bool:
        """Frameworks put a server's name before the names of its tools."""
        is_prefixed = self._witnesses == (MCP,) and outer._name.endswith(self._name)
        return outer._name == self._name or (is_prefixed and outer._arguments == self._arguments)

    def stand_in(self, side_effects: bool = False) -> Any:
        """RUN, if the real tool is to run."""
        if not self._is_handled:
            return self._stand_ins.answer(self._name, self._arguments, side_effects)
        self._stand_ins.guard(self._name, side_effects)
        return RUN

    def __enter__(self) -> Call:
        self._token = _enclosing_call.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _enclosing_call.reset(self._token)
        if error is not None:
            self.failed(f"{type(error).__name__}: {error}")

    def failed(self, error: str) -> None:
        self._entry["error"] = error

    def delivered(self, result: Any) -> Any:
        """What the agent gets in place of `result`, which is itself unless a fault alters it."""
        if not self._is_handled:
            result = self._stand_ins.delivered(self._name, result)
            self._entry["result"] = plain(result)
        return result


class Calling:
    """How a function's calls are tool calls. Frameworks differ in each of these."""

    side_effects = False

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        """The tool's name, and the arguments that the model gave. None if this call is not to be recorded."""
        raise NotImplementedError

    def value_in(self, result: Any, args: tuple[Any, ...]) -> Any:
        return result

    def result_of(self, value: Any, args: tuple[Any, ...]) -> Any:
        return value


def recorded(function: Function, calling: Calling, is_async: bool = False) -> Function:
    import inspect

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        recording = current()
        described = calling.describe(*args, **kwargs) if recording else None
        return Call(recording, *described, witness=function) if recording and described else None

    def end(call: Call, stand_in: Any, result: Any, args: tuple[Any, ...]) -> Any:
        value = calling.value_in(result, args) if stand_in is RUN else stand_in
        delivered = call.delivered(value)
        return result if stand_in is RUN and delivered is value else calling.result_of(delivered, args)

    async def end_later(call: Call, pending: Any, args: tuple[Any, ...]) -> Any:
        with call:
            return end(call, RUN, await pending, args)

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        with call:
            stand_in = call.stand_in(calling.side_effects)
            result = function(*args, **kwargs) if stand_in is RUN else None
            return end_later(call, result, args) if inspect.iscoroutine(result) else end(call, stand_in, result, args)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        with call:
            stand_in = call.stand_in(calling.side_effects)
            return end(call, stand_in, await function(*args, **kwargs) if stand_in is RUN else None, args)

    return _like(function, async_wrapper if is_async or inspect.iscoroutinefunction(function) else sync_wrapper)


class PlainFunction(Calling):
    def __init__(self, function: Callable[..., Any], name: str, side_effects: bool) -> None:
        import inspect

        self._signature, self._name, self.side_effects = inspect.signature(function), name, side_effects

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        return self._name, given_arguments(self._signature, args, kwargs)


def as_tool(function: Function, name: str, side_effects: bool = False) -> Function:
    known_tools.add(name)
    return recorded(function, PlainFunction(function, name, side_effects))


def given_arguments(signature: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By name, and only those that a model could have given."""
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:
        bound = dict(kwargs, args=args)
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            bound.update(bound.pop(parameter.name, {}))
    return {key: value for key, value in bound.items() if not _is_injected(signature, key, value)}


def _is_injected(signature: Any, name: str, value: Any) -> bool:
    """Whether a framework passed the argument, not the model. It may hold credentials, and the whole conversation."""
    annotation = str(getattr(signature.parameters.get(name), "annotation", ""))
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__ if kind.__name__.endswith(_CONTEXTS)}
    return name in ("self", "cls") or bool(packages & _FRAMEWORKS) or any(mark in annotation for mark in _INJECTED)


@contextmanager
def within_agent(name: str) -> Iterator[None]:
    if (recording := current()) is None:
        yield
        return
    recording.agents.append(entry := {"name": name, "parent": _enclosing_agent.get()})
    token = _enclosing_agent.set(next(place for place, each in enumerate(recording.agents) if each is entry))
    try:
        yield
    finally:
        _enclosing_agent.reset(token)


def as_agent(function: Function, name: str) -> Function:
    import inspect

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        with within_agent(name):
            return function(*args, **kwargs)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        with within_agent(name):
            return await function(*args, **kwargs)

    return _like(function, async_wrapper if inspect.iscoroutinefunction(function) else sync_wrapper)


def _like(function: Function, wrapper: Callable[..., Any]) -> Function:
    functools.update_wrapper(wrapper, function).__dict__[RECORDED] = True
    return cast(Function, wrapper)
