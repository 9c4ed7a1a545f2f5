"""Records what a framework's retrievers and vector stores return."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from agentlens.worker import documents
from agentlens.worker.frameworks.tool_classes import for_each_subclass
from agentlens.worker.plain import plain
from agentlens.worker.recording import RECORDED, current

Fields = Callable[[Any], Any]
"""One of the framework's documents as a mapping that `documents.read` knows."""

_is_retrieving = ContextVar("agentlens_is_retrieving", default=False)


def note_final(found: Sequence[Any], fields: Fields) -> None:
    """The documents in a result are those that the agent kept, so they replace all that its retrievers returned."""
    if recording := current():
        recording.context = _read(found, fields)


def record_retrievers(base: type, methods: Sequence[str], fields: Fields) -> None:
    def record_class(kind: type) -> None:
        for name in methods:
            method = vars(kind).get(name)
            if inspect.isfunction(method) and not hasattr(method, RECORDED):
                setattr(kind, name, _recorded(method, fields))

    for_each_subclass(base, record_class)


def _read(found: Sequence[Any], fields: Fields) -> list[dict[str, Any]]:
    return documents.read(plain([fields(each[0] if isinstance(each, tuple) else each) for each in found]))


def _recorded(method: Callable[..., Any], fields: Fields) -> Callable[..., Any]:
    """Only the outermost counts: a retriever that reranks or merges others passes on just a part of theirs."""

    def noted(found: Any) -> Any:
        if (recording := current()) and not _is_retrieving.get() and isinstance(found, (list, tuple)):
            read = _read(found, fields)
            recording.context = [*(recording.context or ()), *read]
        return found

    def retrieve(*args: Any, **kwargs: Any) -> Any:
        token = _is_retrieving.set(True)
        try:
            found = method(*args, **kwargs)
        finally:
            _is_retrieving.reset(token)
        return noted(found)

    async def retrieve_async(*args: Any, **kwargs: Any) -> Any:
        token = _is_retrieving.set(True)
        try:
            found = await method(*args, **kwargs)
        finally:
            _is_retrieving.reset(token)
        return noted(found)

    wrapper = functools.wraps(method)(retrieve_async if inspect.iscoroutinefunction(method) else retrieve)
    setattr(wrapper, RECORDED, True)
    return wrapper
