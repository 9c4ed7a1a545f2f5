"""smolagents."""

from __future__ import annotations

import functools
import importlib
import io
import threading
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_a, plumbing
from agentlens.worker.frameworks.tool_classes import ToolClass
from agentlens.worker.recording import within_agent


class _Tools(ToolClass):
    methods = ("__call__",)

    def function(self, tool: Any) -> Any:
        return tool.forward

    def arguments(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(args) == 1 and isinstance(args[0], dict) and args[0].keys() <= tool.inputs.keys():
            return args[0]
        return {**dict(zip(tool.inputs, args)), **{name: it for name, it in kwargs.items() if name in tool.inputs}}

    def is_plumbing(self, tool: Any) -> bool:
        return bool(tool.name == "final_answer")


class Smolagents(Adapter):
    name = "smolagents"

    def __init__(self, package: Any) -> None:
        self._agents, self._lock = package.MultiStepAgent, threading.Lock()
        _Tools().record(package.Tool)
        plumbing.add("final_answer")
        delegate = self._agents.__call__

        @functools.wraps(delegate)
        def delegate_and_note(agent: Any, *args: Any, **kwargs: Any) -> Any:
            plumbing.add(agent.name or "final_answer")
            with within_agent(agent.name or type(agent).__name__):
                return delegate(agent, *args, **kwargs)

        self._agents.__call__ = delegate_and_note

    def runs(self, agent: Any) -> bool:
        return isinstance(agent, self._agents)

    def run(self, agent: Any, turn: Turn) -> Any:
        with self._lock:  # The agent keeps its run in itself.
            return agent.run(turn.text(), reset=not turn.history, images=list(map(_image, turn.images)) or None)

    def read(self, result: Any) -> Any:
        return Reply(result.output) if is_a(result, "smolagents", "RunResult", "FinalAnswerStep") else None

    def read_stream(self, chunks: list[Any]) -> Any:
        return self.read(chunks[-1])


def _image(url: str) -> Any:
    from urllib.request import urlopen

    with urlopen(url) as file:
        return importlib.import_module("PIL.Image").open(io.BytesIO(file.read()))
