"""DSPy."""

from __future__ import annotations

import inspect
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn
from agentlens.worker.frameworks.tool_classes import ToolClass

_WORKINGS = ("reasoning", "rationale", "trajectory", "history", "termination_reason", "final_reasoning")


class _Tools(ToolClass):
    methods = ("__call__", "acall")
    package, plumbing = "dspy", ("finish", "submit")


class DSPy(Adapter):
    name = "DSPy"

    def __init__(self, package: Any) -> None:
        self._dspy = package
        _Tools().record(package.Tool)

    def runs(self, agent: Any) -> bool:
        return isinstance(agent, self._dspy.Module)

    def builds_agents(self, kind: type) -> bool:
        return issubclass(kind, self._dspy.Module)

    def run(self, agent: Any, turn: Turn) -> Any:
        is_sync = hasattr(type(agent), "forward")
        parameters = inspect.signature(type(agent).forward if is_sync else type(agent).aforward).parameters
        own = [each for each in list(parameters.values())[1:] if each.kind < each.VAR_KEYWORD]
        names = [each.name for each in own if each.default is each.empty and each.kind is not each.VAR_POSITIONAL]
        if not names:
            fields = (getattr(agent, "signature", None) or agent.predictors()[0].signature).input_fields
            names = [name for name, field in fields.items() if field.annotation is not self._dspy.History]
        return (agent if is_sync else agent.acall)(**turn.fields(names))

    def read(self, result: Any) -> Any:
        if not isinstance(result, self._dspy.Prediction):
            return None
        fields = dict(result.items())
        said = {name: value for name, value in fields.items() if name not in _WORKINGS} or fields
        details = {name: value for name, value in fields.items() if name not in said}
        output = next(iter(said.values())) if len(said) == 1 else said
        return Reply(output, details=details or None, is_mixed=len(said) > 1)

    def read_stream(self, chunks: list[Any]) -> Any:
        return self.read(chunks[-1])
