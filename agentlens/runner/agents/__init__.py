"""Every kind of agent, behind one interface."""

from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import Agent
from agentlens.sides.side import Side


def make_agent(side: Side, gateway: Gateway) -> Agent:
    agent, subject = _of_kind(side, gateway), side.subject
    if isinstance(subject.agent, str) or not (subject.setup or subject.teardown or side.checkout.suite.subject.state):
        return agent
    from agentlens.runner.agents.hooks import ProgramWithHooks

    return ProgramWithHooks(agent, side, gateway)


def _of_kind(side: Side, gateway: Gateway) -> Agent:
    """Only the kind in use is imported."""
    kind = side.subject.agent
    if isinstance(kind, str):
        from agentlens.runner.agents.python import PythonAgent

        return PythonAgent(side, gateway)
    if side.subject.tests:
        from agentlens.runner.agents.project_tests import make_tests_agent

        return make_tests_agent(side, gateway)
    if kind.prompt:
        from agentlens.runner.agents.prompt import PromptAgent

        return PromptAgent(kind.prompt, side, gateway)
    if kind.promptfoo:
        from agentlens.runner.agents.promptfoo import PromptfooAgent

        return PromptfooAgent(kind.promptfoo, side, gateway)
    from agentlens.runner.agents.programs import Launcher

    launcher = Launcher(side, gateway)
    if kind.http:
        from agentlens.runner.agents.service import ServiceAgent

        return ServiceAgent(kind.http, launcher)
    if kind.outputs:
        from agentlens.runner.agents.outputs import OutputsAgent

        return OutputsAgent(kind.outputs, launcher)
    from agentlens.runner.agents.command import CommandAgent

    return CommandAgent(kind.command or (), kind.sandbox, launcher)
