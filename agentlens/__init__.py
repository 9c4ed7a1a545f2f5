"""AgentLens: did this change make the agent worse, and where?

This module also loads in the agent's own interpreter, so it needs only the standard library.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentlens.api import check, compare, run
    from agentlens.worker.recording import agent, record_usage, tool

__all__ = ["agent", "check", "compare", "record_usage", "run", "tool"]
__version__ = "0.1.0"
_COMMANDS = ("check", "compare", "run")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'agentlens' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("agentlens.api" if name in _COMMANDS else "agentlens.worker.recording"), name)
