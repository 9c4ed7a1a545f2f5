"""The user's code: found by name, loaded once, and called for each request."""

from __future__ import annotations

import functools
import gc
import importlib
import inspect
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from agentlens.worker import file_use, results
from agentlens.worker.caught import CaughtExceptions
from agentlens.worker.plain import plain
from agentlens.worker.recording import Recording, active, as_agent, as_tool, current, known_tools

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Where bound methods and frameworks' tool objects keep the function that they call.
_HOLDERS = ("__func__", "func", "coroutine", "function", "fn")


class Awaiter:
    """Keeps one event loop for good, because a module-level async client is tied to the loop that first used it."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._loop: AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def settle(self, result: Any) -> Any:
        """The value that `result` stands for: awaited, and with a stream of text joined."""
        if inspect.isawaitable(result):
            result = self._wait(result)
        if inspect.isasyncgen(result):
            return _joined(self._wait(_collect(result)))
        return _joined(list(result)) if inspect.isgenerator(result) else result

    def in_each_thread(self, action: Callable[[], None]) -> None:
        """Those in which a trial's code runs."""
        action()
        if self._threaded and self._loop:
            self._loop.call_soon_threadsafe(action)

    def loop(self) -> AbstractEventLoop:
        import asyncio  # Sync agents never pay for this import.

        with self._lock:
            if self._loop is None:
                # Python 3.9 ties locks made at import to the main thread's default loop.
                default = sys.version_info[:2] == (3, 9) and threading.current_thread() is threading.main_thread()
                self._loop = asyncio.get_event_loop_policy().get_event_loop() if default else asyncio.new_event_loop()
                if self._threaded:
                    threading.Thread(target=_spin, args=(self._loop,), daemon=True).start()
            return self._loop

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        if self._threaded:
            result, error = asyncio.run_coroutine_threadsafe(_caught(awaitable), self.loop()).result()
        else:
            result, error = self.loop().run_until_complete(_caught(awaitable))
        if error is not None:
            raise error
        return result


def _spin(loop: AbstractEventLoop) -> None:
    while True:
        # One trial's `sys.exit()` in a task stops the loop that the others need.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error


async def _collect(stream: AsyncIterator[Any]) -> list[Any]:
    return [chunk async for chunk in stream]


def _joined(chunks: list[Any]) -> Any:
    return "".join(chunks) if all(isinstance(chunk, str) for chunk in chunks) else chunks


class Agent:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._metrics, self._caught = settings["metrics"], CaughtExceptions(settings["imports"]["tree"])
        self._run = resolve_callable(settings["agent"])
        self._keywords = _keywords(self._run, settings)
        self.takes_model = "model" in self._keywords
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

    def begin(self, slots: int) -> None:
        """In the process that will run the trials."""
        self._alone, self._awaiter = slots == 1, Awaiter(slots > 1)
        if "asyncio" in sys.modules:
            self._awaiter.loop()  # Now, so that the first trial's latency does not include it.
        if watcher := sys.modules.get(file_use.MODULE):
            watcher.whose = _whose  # type: ignore[attr-defined]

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
            token = _in_hook.set(True)
            try:
                self._awaiter.settle(hook(**accepted(hook, {name: request[name] for name in ("case", "input")})))
            finally:
                _in_hook.reset(token)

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
        if request.get("watch"):
            self._awaiter.in_each_thread(self._caught.watch)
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
        if self._caught.unset:
            trace["unset"] = self._caught.unset
        return {**results.noted(recording), **trace, **recording.stand_ins.verdict, "latency_ms": latency_ms}


_HOOKS = ("setup", "teardown")
_in_hook = ContextVar("agentlens_in_hook", default=False)


def _whose() -> str:
    recording = current()
    return file_use.HOOK if _in_hook.get() else recording.trial if recording else ""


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

    takes_model = False

    def __init__(self, settings: dict[str, Any]) -> None:
        self._functions = {target: resolve_callable(target) for target in settings["functions"]}

    def begin(self, slots: int) -> None:
        self._awaiter = Awaiter(slots > 1)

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


class BadTarget(Exception):
    """The suite names something that is not there. The message says it all; no traceback is needed."""


def resolve(target: str) -> Any:
    module, _, path = target.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise BadTarget(
            f"there is no module `{error.name}` in the working directory, the suite's folder or the environment"
        ) from None
    for name in path.split("."):
        if not hasattr(found, name):
            from difflib import get_close_matches

            near = "".join(f"; did you mean `{match}`?" for match in get_close_matches(name, dir(found), n=1))
            raise BadTarget(f"`{module}` has no `{path}`{near}")
        found = getattr(found, name)
    return found


def resolve_callable(target: str) -> Callable[..., Any]:
    found: Callable[..., Any] = resolve(target)
    if not callable(found):
        raise BadTarget(f"`{target}` is a {type(found).__name__}, not a function")
    return found


def accepted(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `offered` keyword arguments that `function` takes."""
    if not offered:
        return {}
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


def record_calls(target: str, recorded: Callable[[Any, str], Any]) -> None:
    found = resolve(target)
    holders = [found, *(getattr(found, holder, None) for holder in _HOLDERS)]
    functions = [function for function in holders if isinstance(function, FunctionType)]
    functions = functions or _hidden_inside(found, target.rpartition(":")[2], target.partition(":")[0])
    if not functions:
        raise BadTarget(f"`{target}` is a {type(found).__name__}; name the Python function that it calls")
    for function in functions:
        if not getattr(function, "_agentlens_recorded", False):
            _divert(function, recorded, name=target.partition(":")[2].rpartition(".")[2])


def _hidden_inside(holder: Any, name: str, module: str) -> list[FunctionType]:
    """A decorator may have replaced the function with an object that keeps it only in a closure."""
    level, seen = [holder], {id(holder)}
    for _ in range(8):
        for each in level:
            if isinstance(each, FunctionType) and (each.__module__, each.__qualname__) == (module, name):
                return [inspect.unwrap(each, stop=lambda inner: hasattr(inner, "_agentlens_recorded"))]
        inner = (each.__closure__ or () if isinstance(each, FunctionType) else gc.get_referents(each) for each in level)
        fresh = {id(each): each for parts in inner for each in parts if not isinstance(each, (type, ModuleType))}
        level = [each for key, each in fresh.items() if key not in seen]
        seen.update(fresh)
    return []


def _divert(function: FunctionType, recorded: Callable[[Any, str], Any], name: str) -> None:
    """Rewrite `function` in place: by now it sits in registries and other modules, which rebinding would miss."""
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    for attribute in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
        setattr(twin, attribute, getattr(function, attribute))
    twin.__dict__ = dict(twin.__dict__)

    # A function accepts only code that closes over as many variables as it does.
    cells = "".join(f"_{index}, " for index in range(len(function.__code__.co_freevars)))
    define, wait = ("async def", "await") if inspect.iscoroutinefunction(function) else ("def", "")
    scope: dict[str, Any] = {}
    source = (
        f"def outer({cells}):\n"
        f"    {define} tool(*args, _agentlens_target, **kwargs):\n"
        f"        ({cells})\n"
        f"        return {wait} _agentlens_target(*args, **kwargs)\n"
        "    return tool"
    )
    exec(compile(source, "<agentlens>", "exec"), scope)
    function.__code__ = scope["outer"](*function.__code__.co_freevars).__code__
    function.__defaults__ = None
    function.__kwdefaults__ = {"_agentlens_target": recorded(twin, name)}
    function.__dict__.update(__wrapped__=twin, _agentlens_recorded=True)
