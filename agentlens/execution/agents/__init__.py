"""Every kind of agent, behind one interface."""

from agentlens.execution.agents.base import Agent, Surroundings
from agentlens.suite.model import Subject
from agentlens.trees.side import Side


def make_agent(side: Side, subject: Subject, surroundings: Surroundings) -> Agent:
    """Only the kind in use is imported."""
    kind = subject.agent
    if isinstance(kind, str):
        from agentlens.execution.agents.python import PythonAgent

        return PythonAgent(side, subject, surroundings)
    if kind.prompt:
        from agentlens.execution.agents.prompt import PromptAgent

        return PromptAgent(kind.prompt, subject, surroundings)
    from agentlens.execution.agents.programs import Launcher

    launcher = Launcher(side, subject, surroundings)
    if kind.http:
        from agentlens.execution.agents.service import ServiceAgent

        return ServiceAgent(kind.http, launcher)
    if kind.outputs:
        from agentlens.execution.agents.outputs import OutputsAgent

        return OutputsAgent(kind.outputs, launcher)
    from agentlens.execution.agents.command import CommandAgent

    return CommandAgent(kind.command or (), kind.sandbox, launcher)
