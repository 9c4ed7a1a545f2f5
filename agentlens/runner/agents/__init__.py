"""Every kind of agent, behind one interface."""

from agentlens.runner.agents.base import Agent, Surroundings
from agentlens.sides.side import Side
from agentlens.suite.model import Subject


def make_agent(side: Side, subject: Subject, surroundings: Surroundings) -> Agent:
    """Only the kind in use is imported."""
    kind = subject.agent
    if isinstance(kind, str):
        from agentlens.runner.agents.python import PythonAgent

        return PythonAgent(side, subject, surroundings)
    if kind.prompt:
        from agentlens.runner.agents.prompt import PromptAgent

        return PromptAgent(kind.prompt, subject, surroundings)
    from agentlens.runner.agents.programs import Launcher

    launcher = Launcher(side, subject, surroundings)
    if kind.http:
        from agentlens.runner.agents.service import ServiceAgent

        return ServiceAgent(kind.http, launcher)
    if kind.outputs:
        from agentlens.runner.agents.outputs import OutputsAgent

        return OutputsAgent(kind.outputs, launcher)
    from agentlens.runner.agents.command import CommandAgent

    return CommandAgent(kind.command or (), kind.sandbox, launcher)
