"""What an agent tells AgentLens while it runs. Outside a trial, none of this does anything."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

from agentlens.worker.plain import plain
from agentlens.worker.stand_ins import RUN, StandIns

Function = TypeVar("Function", bound=Callable[..., Any])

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


known_tools: set[str] = set()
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


class _Call:
    """What a wrapper does with a call: the function runs unless `result` is already there."""

    result: Any = RUN


def as_tool(function: Function, name: str, side_effects: bool = False) -> Function:
    import inspect

    signature = inspect.signature(function)
    known_tools.add(name)

    @contextmanager
    def noted(recording: Recording, call: _Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
        try:
            bound = signature.bind_partial(*args, **kwargs).arguments
        except TypeError:
            bound = dict(kwargs, args=args)
        arguments = {key: value for key, value in bound.items() if not _is_injected(signature, key, value)}
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(arguments.pop(parameter.name, {}))
        entry = {"name": name, "arguments": plain(arguments), "agent": _enclosing_agent.get()}
        recording.tool_calls.append(entry)
        try:
            call.result = recording.stand_ins.answer(name, entry["arguments"], side_effects)
            yield
        except BaseException as error:
            entry["error"] = f"{type(error).__name__}: {error}"
            raise
        call.result = recording.stand_ins.delivered(name, call.result)
        entry["result"] = plain(call.result)

    return _wrapped(function, noted)


def _is_injected(signature: Any, name: str, value: Any) -> bool:
    """Whether a framework passed the argument, not the model. It may hold credentials, and the whole conversation."""
    annotation = str(getattr(signature.parameters.get(name), "annotation", ""))
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__ if kind.__name__.endswith(_CONTEXTS)}
    return name in ("self", "cls") or bool(packages & _FRAMEWORKS) or any(mark in annotation for mark in _INJECTED)


def as_agent(function: Function, name: str) -> Function:
    @contextmanager
    def noted(recording: Recording, *_: Any) -> Iterator[None]:
        recording.agents.append(entry := {"name": name, "parent": _enclosing_agent.get()})
        token = _enclosing_agent.set(next(place for place, each in enumerate(recording.agents) if each is entry))
        try:
            yield
        finally:
            _enclosing_agent.reset(token)

    return _wrapped(function, noted)


def _wrapped(function: Function, noted: Callable[..., AbstractContextManager[None]]) -> Function:
    import inspect

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        recording, call = current(), _Call()
        with noted(recording, call, args, kwargs) if recording else nullcontext():
            call.result = function(*args, **kwargs) if call.result is RUN else call.result
        return call.result

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        recording, call = current(), _Call()
        with noted(recording, call, args, kwargs) if recording else nullcontext():
            call.result = await function(*args, **kwargs) if call.result is RUN else call.result
        return call.result

    wrapper = functools.wraps(function)(async_wrapper if inspect.iscoroutinefunction(function) else sync_wrapper)
    wrapper.__dict__["_agentlens_recorded"] = True
    return cast(Function, wrapper)
