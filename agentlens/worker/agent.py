"""The user's agent: loaded once, and run for each request."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

from agentlens.worker import file_use, frameworks, results, unseen
from agentlens.worker.awaiter import Awaiter
from agentlens.worker.caught import CaughtExceptions
from agentlens.worker.frameworks.base import Session, Turn
from agentlens.worker.hooks import Hooks, failure, in_hook
from agentlens.worker.plain import plain
from agentlens.worker.recording import Recording, active, current
from agentlens.worker.replies import read_to_the_end
from agentlens.worker.stand_ins import no_such_tool
from agentlens.worker.targets import BadTarget, accepted, resolve
from agentlens.worker.tools import MCP_CLIENT, record_tools


class _Function:
    """An agent that is a function."""

    is_framework = False

    def __init__(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        self._function, self._keywords = function, dict(settings["params"])
        self._wanted: list[str] = []
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-in functions do not publish theirs.
            self.takes_model = False
            return
        model = {} if settings["model"] is None else {"model": settings["model"]}
        self._keywords = {**accepted(function, model), **self._keywords}
        self.takes_model = "model" in self._keywords
        self._wanted = [name for name in ("history", "session_id") if name in signature.parameters]
        self._wanted += ["deps"] if settings["deps"] else []
        try:
            signature.bind("input", **{**dict.fromkeys(self._wanted), **self._keywords})
        except TypeError as error:
            shown = ", ".join(["input", *(f"{name}=..." for name in (*self._wanted, *self._keywords))])
            raise BadTarget(f"`{settings['agent']}` cannot be called with ({shown}): {error}") from None

    def run(self, turn: Turn) -> Any:
        keywords = plain(self._keywords) if self._keywords else {}  # A copy: the agent may change them.
        turn = turn.split() if "history" in self._wanted else turn
        offered = {"history": turn.history or [], "session_id": turn.session.id, "deps": turn.session.deps}
        given = {name: offered[name] for name in self._wanted}
        if turn.history is None:
            return self._function(turn.input, **{**given, **keywords})
        keeps_track = "history" in given or "session_id" in given
        return self._function(turn.input if keeps_track else turn.dialogue, **{**keywords, **given})


class _FrameworkObject:
    """An agent that is a framework's own object."""

    is_framework, takes_model = True, False

    def __init__(self, found: Any, adapter: frameworks.Adapter, settings: dict[str, Any]) -> None:
        self._found, self._adapter = found, adapter
        for key in ("params", *(() if adapter.takes_deps else ("deps",))):
            if settings[key]:
                raise BadTarget(
                    f"nothing would use the suite's `{key}`, since `{settings['agent']}` is an object of "
                    f"{adapter.name}; remove the key, or name a function that takes it and runs the agent"
                )
        adapter.prepare()

    def run(self, turn: Turn) -> Any:
        return self._adapter.run(self._found, turn)


def _runnable(settings: dict[str, Any]) -> _Function | _FrameworkObject:
    target = settings["agent"]
    found = resolve(target)
    if frameworks.adapter_for(found) is None and _is_factory(found):
        found = found()
        if frameworks.adapter_for(found) is None:
            raise BadTarget(f"`{target}` cannot be called with (input), and it does not build a framework's agent")
    if adapter := frameworks.adapter_for(found):
        return _FrameworkObject(found, adapter, settings)
    if not callable(found):
        raise BadTarget(
            f"`{target}` is a `{type(found).__module__}.{type(found).__name__}`, not a function or the agent of a "
            "known framework; name a function of yours that takes the input, runs it and returns the reply's text"
        )
    return _Function(found, settings)


def _is_factory(found: Any) -> bool:
    if not frameworks.imported or not callable(found):
        return False
    if isinstance(found, type):
        return any(adapter.builds_agents(found) for adapter in frameworks.imported)
    return inspect.isfunction(found) and not inspect.signature(found).parameters


class Agent:
    takes_model = False

    def __init__(self, settings: dict[str, Any]) -> None:
        """Without an `agent`, it runs only the hooks of a program."""
        self._sessions: dict[str, Session] = {}
        if settings["agent"] is None:
            self._hooks = Hooks(settings)
            return
        self._metrics, self._caught = settings["metrics"], CaughtExceptions(settings["imports"]["tree"])
        self._names_retrievers = settings["names_retrievers"]
        frameworks.watch()
        self._runnable = _runnable(settings)
        self.takes_model = self._runnable.takes_model
        self._hooks = Hooks(settings)
        record_tools(settings, has_framework=any(each.records_functions for each in frameworks.imported))

    def begin(self, slots: int) -> None:
        """In the process that will run the trials."""
        self._alone, self._awaiter = slots == 1, Awaiter(slots > 1)
        if "asyncio" in sys.modules:
            self._awaiter.loop()  # Now, so that the first trial's latency does not include it.
        if watcher := sys.modules.get(file_use.MODULE):
            watcher.whose = _whose  # type: ignore[attr-defined]

    def trial(self, request: dict[str, Any]) -> dict[str, Any]:
        """A conversation's turns come as requests of their own, so each names the parts that are due."""
        if "around" in request:
            return self._around_trial(request)
        parts, hook = request.get("parts", ("setup", "run", "teardown")), "setup"
        session = self._sessions.get(request.get("trial", "")) or Session(request.get("trial", ""))
        if "parts" in request:  # A conversation has its process to itself.
            self._sessions = {session.id: session}
        try:
            if "setup" in parts and self._hooks:
                self._hooks.call(hook, request, self._awaiter)
                session.deps = self._hooks.call(hook := "deps", request, self._awaiter)
            trace = self._traced(request, session) if "run" in parts else {}
        except BaseException as error:
            trace = failure(hook, error)
        try:
            if "teardown" in parts:
                self._hooks.call("teardown", request, self._awaiter)
        except BaseException as error:
            trace = {**failure("teardown", error), **trace}
        return trace

    def _around_trial(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["around"] == "end":
            return self._around.end(request["has_run"])
        from agentlens.worker.end_state import AroundTrial

        self._around: AroundTrial = AroundTrial(self._hooks, self._awaiter, request)
        trace, session = self._around.begin(), Session(request["trial"])
        session.deps, self._sessions = self._around.deps, {session.id: session}
        return trace

    def _traced(self, request: dict[str, Any], session: Session) -> dict[str, Any]:
        recording, turn = Recording(request), Turn(request["input"], request.get("history"), session)
        token = active.set(recording)
        if self._alone:
            Recording.only = recording
        if request.get("watch"):
            self._awaiter.in_each_thread(self._caught.watch)
        session.begin(turn.input)
        started = time.perf_counter()
        try:
            try:
                value = read_to_the_end(self._runnable.run(turn), self._awaiter)
            finally:
                latency_ms = (time.perf_counter() - started) * 1000
            trace = results.returned(value, self._metrics, recording.tool_calls, session.news)
        except BaseException as error:
            trace = results.raised(error)
        finally:
            Recording.only = None
            active.reset(token)
        if self._caught.unset:
            trace["unset"] = self._caught.unset
        if self._runnable.is_framework:
            trace["tools_recorded"] = True
        if recording.context is not None and not self._names_retrievers:
            trace.setdefault("context", recording.context)
        if plumbing := frameworks.plumbing:
            trace["plumbing"] = sorted(plumbing)
        if "output" in trace and (unknown := recording.stand_ins.unknown_tools()) and MCP_CLIENT not in sys.modules:
            trace["error"] = no_such_tool(unknown[0])
        trace.update(unseen.noted(recording))
        return {**results.noted(recording), **trace, **recording.stand_ins.verdict, "latency_ms": latency_ms}


def _whose() -> str:
    recording = current()
    return file_use.HOOK if in_hook.get() else recording.trial if recording else ""
