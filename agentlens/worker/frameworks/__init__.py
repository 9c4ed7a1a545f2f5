"""One adapter for each framework. It is loaded when the agent imports that framework, and never imports it first."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from agentlens.worker.frameworks.base import Adapter, plumbing
from agentlens.worker.on_import import when_imported

__all__ = ["Adapter", "adapter_for", "imported", "plumbing", "watch"]

_ADAPTERS = {
    "langchain_core": "langchain:LangChain",
    "pydantic_ai": "pydantic_ai:PydanticAI",
    "agents": "openai_agents:OpenAIAgents",
    "crewai": "crewai:CrewAI",
    "llama_index.core": "llama_index:LlamaIndex",
    "dspy": "dspy:DSPy",
    "smolagents": "smolagents:Smolagents",
    "google.adk": "adk:ADK",
    "agno": "agno:Agno",
    "mcp.client.session": "mcp:MCPClient",
}
imported: list[Adapter] = []


@functools.cache
def watch() -> None:
    for package, adapter in _ADAPTERS.items():
        when_imported(package, functools.partial(_adapt, adapter))


def _adapt(target: str, package: Any) -> None:
    module, _, name = target.partition(":")
    imported.append(getattr(importlib.import_module(f"{__name__}.{module}"), name)(package))


def adapter_for(agent: Any) -> Adapter | None:
    return next((adapter for adapter in imported if adapter.runs(agent)), None)
