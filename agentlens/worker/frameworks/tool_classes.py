"""Records the calls of a framework's tool objects, inside its own handling of their errors."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentlens.worker.frameworks.base import plumbing
from agentlens.worker.recording import RECORDED, Calling, given_arguments, recorded
from agentlens.worker.stand_ins import known_tools, served_tools
from agentlens.worker.tools import functions_in

_MCP_WRAPPERS = re.compile(r"(langchain|google\.adk|crewai|llama_index|dspy|smolagents|mcpadapt).*mcp|mcpadapt")


class ToolClass(Calling):
    """For a class whose objects have a name, and methods that take the tool's arguments."""

    methods: tuple[str, ...] = ()
    package = ""
    plumbing: tuple[str, ...] = ()
    """Names that are plumbing when the package itself has defined the tool."""

    def name(self, tool: Any) -> str:
        return str(tool.name)

    def function(self, tool: Any) -> Any:
        """The one whose parameters are the tool's."""
        return next(iter(functions_in(tool)), None) or getattr(tool, "func", None)

    def arguments(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            signature = inspect.signature(self.function(tool))
        except (TypeError, ValueError):
            signature = inspect.Signature()
        return given_arguments(signature, args, kwargs) if signature.parameters or args else kwargs

    def is_plumbing(self, tool: Any) -> bool:
        return self.name(tool) in self.plumbing and self._home(tool).startswith(self.package)

    def _home(self, tool: Any) -> str:
        return str(getattr(self.function(tool), "__module__", None) or type(tool).__module__)

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any] | None:
        tool, name = args[0], self.name(args[0])
        # The MCP client records a server's tool, and gives a fault the form that a server would.
        is_served = name in served_tools and bool(_MCP_WRAPPERS.match(self._home(tool)))
        if is_served or records_itself(self.function(tool), name):
            return None
        (plumbing.add if self.is_plumbing(tool) else plumbing.discard)(name)
        return name, self.arguments(tool, args[1:], kwargs)

    def record(self, base: type) -> None:
        for_each_subclass(base, lambda kind: self._record_class(kind, kind is base))

    def _record_class(self, kind: type, is_base: bool = False) -> None:
        if is_base or "__init__" in kind.__dict__:
            after_init(kind, lambda tool: known_tools.add(self.name(tool)))
        for name in self.methods:
            method = inspect.getattr_static(kind, name, None)
            if inspect.isfunction(method) and not hasattr(method, RECORDED):
                setattr(kind, name, recorded(method, self))


def for_each_subclass(base: type, action: Callable[[type], object]) -> None:
    """For the class itself, and also for those that are defined later."""
    inherited = base.__dict__.get("__init_subclass__")

    def on_subclass(kind: Any, /, **options: Any) -> None:
        (inherited.__get__(None, kind) if inherited else super(base, kind).__init_subclass__)(**options)  # type: ignore[arg-type]
        action(kind)

    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[method-assign, assignment]
    waiting = [base]
    while waiting:
        action(kind := waiting.pop(0))
        waiting += kind.__subclasses__()


def records_itself(function: Any, name: str) -> bool:
    """A function that is listed or decorated under another name than its tool's keeps its own."""
    inner = inspect.unwrap(function, stop=lambda each: hasattr(each, RECORDED)) if function else None
    return inspect.isfunction(inner) and hasattr(inner, RECORDED) and inner.__name__ != name


def after_init(kind: Any, then: Callable[[Any], object]) -> None:
    own = kind.__dict__.get("__init__")

    @functools.wraps(kind.__init__)
    def initialize(self: Any, /, *args: Any, **kwargs: Any) -> None:
        (own.__get__(self) if own else super(kind, self).__init__)(*args, **kwargs)
        with suppress(AttributeError, ValueError):  # A subclass has yet to name it.
            then(self)

    kind.__init__ = initialize
