"""The user's code, loaded once and called for each request."""

from __future__ import annotations

import functools
import inspect
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentlens.worker import results
from agentlens.worker.awaiting import Awaiter
from agentlens.worker.plain import plain
from agentlens.worker.recording import Recording, active, as_agent, as_tool, known_tools
from agentlens.worker.targets import BadTarget, accepted, record_calls, resolve_callable


class Agent:
    def __init__(self, settings: dict[str, Any], awaiter: Awaiter) -> None:
        self._awaiter = awaiter
        self._alone, self._metrics = settings["slots"] == 1, settings["metrics"]
        self._run = resolve_callable(settings["agent"])
        self._keywords = _keywords(self._run, settings)
        self._setup, self._teardown = (settings[hook] and resolve_callable(settings[hook]) for hook in _HOOKS)
        for key, recorded in (("tools", as_tool), ("agents", as_agent)):
            for target in settings[key]:
                record_calls(target, recorded)
            for target in settings[f"{key}_if_present"]:
                with suppress(BadTarget, ImportError):
                    record_calls(target, recorded)
        # Otherwise the real tool would run, unnoticed.
        if unknown := sorted(set(settings["named_tools"]) - known_tools):
            raise BadTarget(
                f"the suite mocks, faults or guards `{unknown[0]}`, which is no known tool; list it under `tools`"
            )
        if "asyncio" in sys.modules:
            awaiter.loop()  # Now, so that the first trial's latency does not include it.

    def trial(self, request: dict[str, Any]) -> dict[str, Any]:
        """A conversation's turns come as requests of their own, so each names the parts that are due."""
        parts = request.get("parts", ("setup", "run", "teardown"))
        try:
            self._hook("setup" in parts and self._setup, request)
            trace = self._traced(request) if "run" in parts else {}
        except BaseException as error:
            trace = _hook_failure("setup", error)
        try:
            self._hook("teardown" in parts and self._teardown, request)
        except BaseException as error:
            trace = {**_hook_failure("teardown", error), **trace}
        return trace

    def _hook(self, hook: Any, request: dict[str, Any]) -> None:
        if hook:
            self._awaiter.settle(hook(**accepted(hook, {name: request[name] for name in ("case", "input")})))

    def _traced(self, request: dict[str, Any]) -> dict[str, Any]:
        recording = Recording(request)
        token = active.set(recording)
        if self._alone:
            Recording.only = recording
        keywords = plain(self._keywords) if self._keywords else {}  # A copy: the agent may change them.
        given = request["input"]
        if "history" in request:
            offered = {"history": request["history"], "session_id": request["session_id"]}
            named = {name: offered[name] for name in offered if name in inspect.signature(self._run).parameters}
            keywords.update(named)
            given = given if named else [*request["history"], {"role": "user", "content": given}]
        started = time.perf_counter()
        try:
            try:
                value = self._awaiter.settle(self._run(given, **keywords))
            finally:
                latency_ms = (time.perf_counter() - started) * 1000
            trace = results.returned(value, self._metrics)
        except BaseException as error:
            trace = results.raised(error)
        finally:
            Recording.only = None
            active.reset(token)
        return {**results.noted(recording), **trace, **recording.stand_ins.verdict, "latency_ms": latency_ms}


_HOOKS = ("setup", "teardown")


def _hook_failure(hook: str, error: BaseException) -> dict[str, Any]:
    trace = results.raised(error)
    return {key: text if key == "traceback" else f"in {hook}: {text}" for key, text in trace.items()}


def _keywords(run: Callable[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    model = {} if settings["model"] is None else {"model": settings["model"]}
    try:
        signature = inspect.signature(run)
    except ValueError:  # Some built-in functions do not publish theirs.
        return dict(settings["params"])
    keywords = {**accepted(run, model), **settings["params"]}
    try:
        signature.bind(
            "input", **{name: None for name in ("history", "session_id") if name in signature.parameters}, **keywords
        )
    except TypeError as error:
        shown = ", ".join(["input", *(f"{name}=..." for name in keywords)])
        raise BadTarget(f"`{settings['agent']}` cannot be called with ({shown}): {error}") from None
    return keywords


class Functions:
    """The suite's own evaluators."""

    def __init__(self, settings: dict[str, Any], awaiter: Awaiter) -> None:
        self._awaiter = awaiter
        self._functions = {target: resolve_callable(target) for target in settings["functions"]}

    def trial(self, request: dict[str, Any]) -> dict[str, Any]:
        function = self._functions[request["function"]]
        try:
            result = self._awaiter.settle(function(**accepted(function, request["arguments"])))
            return {"output": True if result is None and _only_asserts(function) else plain(result)}
        except AssertionError as error:
            return {"output": {"passed": False, "reason": str(error) or _failed_line(error)}}
        except BaseException as error:
            return results.raised(error)


@functools.cache
def _only_asserts(function: Callable[..., Any]) -> bool:
    """Such a function passes by returning, as a test does. Any other that returns nothing has forgotten to."""
    import ast
    import textwrap

    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return not returns and any(isinstance(node, ast.Assert) for node in nodes)


def _failed_line(error: AssertionError) -> str:
    import traceback

    return f"failed: {traceback.extract_tb(error.__traceback__)[-1].line}"
