"""Settings that are valid one by one, but that this suite would never use.

Ignoring one could let a real tool run that was meant to be mocked, or a check pass on something that never happened.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agentlens.evaluators.workspace import FilesChanged, Verify
from agentlens.suite.model import AgentKind, Case
from agentlens.suite.parsing.problems import Place, quoted

_FOR_PYTHON = ("deps", "tools", "agents", "side_effects", "allow_side_effects", "record_tools")
_FOR_PROGRAMS = ("setup", "state", "teardown", "retrievers")


def report_unused(fields: Mapping[str, Any], cases: Sequence[Case], place: Place) -> None:
    agent = fields["agent"]
    if isinstance(agent, AgentKind):
        for key in filter(fields.get, _FOR_PYTHON):
            place.at(key).report(f"`{key}` works only with a Python agent; remove it.")
        for key in () if agent.command or agent.http else filter(fields.get, _FOR_PROGRAMS):
            place.at(key).report(f"`{key}` works only with a Python, `command` or `http` agent; remove it.")
        if agent.prompt and fields.get("metrics"):
            place.at("metrics").report("a prompt returns no `metrics`; remove them.")
        for key in fields.get("params", {}).keys() & {"model", "messages"} if agent.prompt else ():
            place.at("params").at(key).report(f"`params` cannot set `{key}`, which would replace the suite's own.")
    report_unused_in_cases(cases, agent, fields.get("gateway", True), place)
    for case in cases:
        if not fields.get("state") and any(check.evaluator.reads_state for check in case.checks):
            problem = (
                "a `state` check needs a function that reads the state; add `state: module:function` to the suite."
            )
            place.reading.problems.add(case.file, case.line, problem)
        if case.user and case.user.max_turns <= (scripted := 1 + len(case.turns)):
            problem = f"the simulated user would never speak; raise its `max_turns` above {scripted}."
            place.reading.problems.add(case.file, case.line, problem)


def report_unused_in_cases(cases: Sequence[Case], agent: str | AgentKind, has_gateway: bool, place: Place) -> None:
    for case in cases:
        for problem in _unused_in(case, agent if isinstance(agent, AgentKind) else None, has_gateway):
            place.reading.problems.add(case.file, case.line, problem)


def _unused_in(case: Case, kind: AgentKind | None, has_gateway: bool) -> Iterator[str]:
    """`kind` is None for a Python agent."""
    if kind and (case.mocks or any(fault.tool and not fault.at_gateway for fault in case.faults)):
        yield "`mocks` need a Python agent, and so do faults without `at_gateway`."
    if kind and kind.outputs and (case.turns or case.user):
        yield "generated outputs hold no conversation; remove `turns` and `user`."
    if not (kind and kind.command):
        if case.files:
            yield "`files` need a workspace, which only a `command` agent has; put them in `input`."
        for check in case.checks:
            if check.in_file or isinstance(check.evaluator, FilesChanged | Verify):
                yield f"{quoted(check.name)} needs a workspace, which only a `command` agent has."
    if case.faults:
        yield from _unused_faults(case, has_gateway and not (kind and (kind.prompt or kind.outputs)))


def _unused_faults(case: Case, calls_pass_gateway: bool) -> Iterator[str]:
    struck = set()
    for fault in case.faults:
        target = fault.tool or fault.file or fault.kind
        if (target, fault.at_gateway) in struck:
            yield f"{quoted(target)} has two faults, of which only one would happen; give each a case of its own."
        struck.add((target, fault.at_gateway))
        if fault.file and fault.file not in case.files:
            yield f"the fault names {quoted(fault.file)}, which is not among the case's `files`."
        if not calls_pass_gateway and (fault.at_gateway or not (fault.tool or fault.file)):
            yield f"the fault `{fault.kind}` needs an agent whose own model calls go through the gateway."
