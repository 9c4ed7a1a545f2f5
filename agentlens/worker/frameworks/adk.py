"""Google's Agent Development Kit."""

from __future__ import annotations

import base64
import importlib
from typing import Any

from agentlens.worker.frameworks.base import Adapter, Reply, Turn, is_a
from agentlens.worker.frameworks.tool_classes import ToolClass
from agentlens.worker.on_import import when_imported

_ADK = "google.adk"
_USER = "user"


class _Tools(ToolClass):
    methods = ("run_async",)
    package, plumbing = _ADK, ("transfer_to_agent", "set_model_response", "exit_loop", "finish_task")

    def arguments(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return kwargs["args"] if "args" in kwargs else args[0]


class ADK(Adapter):
    name, takes_deps = "Google ADK", True

    def __init__(self, package: Any) -> None:
        when_imported(f"{_ADK}.tools.base_tool", lambda module: _Tools().record(module.BaseTool))

    def runs(self, agent: Any) -> bool:
        return is_a(agent, _ADK, "BaseAgent", "BaseNode", "App", "Runner")

    def prepare(self) -> None:
        importlib.import_module(f"{_ADK}.runners")

    async def run(self, agent: Any, turn: Turn) -> Any:
        session, types = turn.session, importlib.import_module("google.genai.types")
        if session.state is None:
            session.state = runner = _runner(agent)
            await runner.session_service.create_session(
                app_name=runner.app_name, user_id=_USER, session_id=session.id, state=session.deps
            )
        images = [_image(types.Part, url) for url in turn.images]
        asked = types.Content(role="user", parts=[types.Part(text=turn.text()), *images])
        run = session.state.run_async(user_id=_USER, session_id=session.id, new_message=asked)
        return _reply([event async for event in run], asked)

    def read(self, result: Any) -> Any:
        events = result if isinstance(result, list) else [result]
        if events and all(is_a(event, _ADK, "Event") for event in events):
            return _reply(events) if events is result else Reply(_reply(events).output)
        return None

    def read_stream(self, chunks: list[Any]) -> Any:
        return self.read(chunks)


def _runner(agent: Any) -> Any:
    if is_a(agent, _ADK, "Runner"):
        return agent
    role = "app" if is_a(agent, _ADK, "App") else "agent" if is_a(agent, _ADK, "BaseAgent") else "node"
    return importlib.import_module(f"{_ADK}.runners").InMemoryRunner(**{role: agent})


def _image(parts: Any, url: str) -> Any:
    if not url.startswith("data:"):
        return parts.from_uri(file_uri=url)
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    return parts.from_bytes(data=base64.b64decode(data), mime_type=kind)


def _reply(events: list[Any], *asked: Any) -> Reply:
    events = [event for event in events if not event.partial]
    if events and events[-1].error_code and not events[-1].content:
        raise RuntimeError(f"{events[-1].error_code}: {events[-1].error_message}")
    spoken = [event for event in events if event.content and event.content.parts]
    output = next((it for it in map(_said, reversed(events)) if it is not None), "")
    return Reply(output, [*asked, *(event.content for event in spoken)], [event.author for event in spoken])


def _said(event: Any) -> Any:
    """None, unless the event could end a run."""
    if not event.is_final_response():
        return None
    text = "".join(part.text or "" for part in (event.content and event.content.parts) or () if not part.thought)
    answers = [answer.response for answer in event.get_function_responses() if answer.name != "exit_loop"]
    return text or next(iter(answers), getattr(event, "output", None))
