"""CrewAI: crews, single agents and flows."""

from __future__ import annotations

import sys
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, derives_from, is_a
from agentlens.worker.frameworks.tool_classes import ToolClass
from agentlens.worker.on_import import when_imported


class _Tools(ToolClass):
    methods = ("run", "arun", "_run", "_arun")
    package, plumbing = "crewai", ("delegate_work_to_coworker", "ask_question_to_coworker")

    def name(self, tool: Any) -> str:
        """As the model is told it."""
        return str(sys.modules["crewai.utilities.string_utils"].sanitize_tool_name(tool.name))

    def function(self, tool: Any) -> Any:
        return getattr(tool, "func", None) or tool._run


class CrewAI(Adapter):
    name = "CrewAI"

    def __init__(self, package: Any) -> None:
        when_imported("crewai.tools.base_tool", lambda module: _Tools().record(module.BaseTool))

    def runs(self, agent: Any) -> bool:
        return is_a(agent, "crewai", "Crew", "Agent", "Flow") or self.builds_agents(type(agent))

    def builds_agents(self, kind: type) -> bool:
        return bool(getattr(kind, "is_crew_class", False)) or derives_from(kind, "crewai", "Flow")

    def run(self, agent: Any, turn: Turn) -> Any:
        """Each keeps its last run in itself, so a trial gets a new one."""
        if is_a(agent, "crewai", "Flow"):
            flow = turn.session.state = turn.session.state or type(agent)()
            names = [name for name in getattr(type(flow.state), "model_fields", ()) if name != "id"]
            return flow.kickoff(inputs=turn.fields(names))
        if is_a(agent, "crewai", "Agent"):
            return agent.copy().kickoff([*(turn.history or ()), *turn.messages])
        crew = agent.copy() if is_a(agent, "crewai", "Crew") else type(agent)().crew()
        return crew.kickoff(inputs=turn.fields(sorted(crew.fetch_inputs())))

    def read(self, result: Any) -> Any:
        if is_a(result, "crewai", "StreamingOutputBase"):
            return _streamed(result) if getattr(result, "_async_iterator", None) else _finished(result)
        if not is_a(result, "crewai", "CrewOutput", "TaskOutput", "LiteAgentOutput"):
            return None
        tasks = getattr(result, "tasks_output", [])
        output = result.pydantic or getattr(result, "json_dict", None) or result.raw
        # Not its `messages`: a task's may repeat an earlier task's, and those of a coworker are missing.
        return Reply(output, agents=[task.agent for task in tasks], details=[task.raw for task in tasks[:-1]] or None)


def _finished(stream: Any) -> Any:
    for _ in stream:
        pass
    return stream.result


async def _streamed(stream: Any) -> Any:
    async for _ in stream:
        pass
    return stream.result
