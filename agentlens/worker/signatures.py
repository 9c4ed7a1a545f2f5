"""Which arguments the suite's own evaluators take."""

from __future__ import annotations

from agentlens.worker.targets import accepted, resolve_callable


def taken_by(function: str, names: list[str]) -> list[str]:
    return list(accepted(resolve_callable(function), dict.fromkeys(names)))
