"""Agno."""

from __future__ import annotations

import functools
import uuid
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_a, plumbing
from agentlens.worker.frameworks.tool_classes import after_init, records_itself
from agentlens.worker.on_import import when_imported
from agentlens.worker.recording import Calling, current, recorded
from agentlens.worker.stand_ins import known_tools, served_tools

_RESULTS = ("RunOutput", "TeamRunOutput", "WorkflowRunOutput")


class RunFailed(RuntimeError):
    """Agno catches what ends a run, and gives its message in place of the reply."""


class _Call(Calling):
    def __init__(self, call: Any) -> None:
        self._call = call

    def describe(self, /, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        return self._call.function.name, self._call.arguments or {}


def _watch(call: Any) -> None:
    """Give this one call a copy of the tool, whose function is recorded."""
    tool = call.function
    if tool.entrypoint is None or current() is None:
        return
    call.function = tool.model_copy()
    call.function.cache_results = False  # Or a mock's answer would be kept for the real agent.
    is_served = tool.name in served_tools and "mcp" in str(getattr(tool.entrypoint, "func", tool.entrypoint).__module__)
    if not is_served and not records_itself(tool.entrypoint, tool.name):
        call.function.entrypoint = recorded(tool.entrypoint, _Call(call))


def _record_tools(module: Any) -> None:
    after_init(module.Function, lambda tool: known_tools.add(tool.name))
    execute, aexecute = module.FunctionCall.execute, module.FunctionCall.aexecute

    @functools.wraps(execute)
    def watch_and_execute(call: Any) -> Any:
        _watch(call)
        return execute(call)

    @functools.wraps(aexecute)
    async def watch_and_aexecute(call: Any) -> Any:
        _watch(call)
        return await aexecute(call)

    module.FunctionCall.execute, module.FunctionCall.aexecute = watch_and_execute, watch_and_aexecute


class Agno(Adapter):
    name = "Agno"

    def __init__(self, package: Any) -> None:
        when_imported("agno.tools.function", _record_tools)
        plumbing.update(("delegate_task_to_member", "delegate_task_to_members"))

    def runs(self, agent: Any) -> bool:
        return is_a(agent, "agno", "Agent", "Team")

    def run(self, agent: Any, turn: Turn) -> Any:
        turn.session.state = turn.session.state or str(uuid.uuid4())
        keeps_track = agent.db is not None and agent.add_history_to_context
        given = turn.messages if keeps_track else turn.dialogue
        # `run` refuses async tools, and `arun` takes both kinds.
        return agent.arun(turn.text() if len(given) == 1 and not turn.images else given, session_id=turn.session.state)

    def read(self, result: Any) -> Any:
        if not is_a(result, "agno", *_RESULTS):
            return None
        if result.status in ("ERROR", "CANCELLED"):
            raise RunFailed(result.content)
        return Reply(result.content)

    def read_stream(self, chunks: list[Any]) -> Any:
        if not all(is_a(chunk, "agno") for chunk in chunks):
            return None
        if (reply := self.read(chunks[-1])) is not None:
            return reply
        own = [chunk for chunk in chunks if not getattr(chunk, "parent_run_id", None)]
        kinds = [str(getattr(chunk, "event", "")) for chunk in own]
        for chunk, kind in zip(own, kinds):
            if kind.endswith(("RunError", "RunCancelled")):
                raise RunFailed(chunk.content or kind)
        content = "TeamRunContent" if "TeamRunContent" in kinds else "RunContent"
        pieces = [chunk.content for chunk, kind in zip(own, kinds) if kind == content and chunk.content is not None]
        if not pieces or any(kind.startswith(("Workflow", "Step")) for kind in kinds):
            return None
        return Reply("".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces[-1])
