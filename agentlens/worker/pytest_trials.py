"""The project's tests as a Python agent. Importing this collects them, as importing any agent loads it."""

from __future__ import annotations

import atexit
import time
import traceback
from collections.abc import Generator
from functools import cache
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from agentlens.worker import rerouting, results
from agentlens.worker.pytest_final_checks import WHOLE_SESSION
from agentlens.worker.pytest_order import Order
from agentlens.worker.pytest_session import collect, skip_reason
from agentlens.worker.pytest_whole_session import run_whole_session

_MOST_REPEATED_CALLS = 10
"""A fixture that asks a model more often is taken to run a whole dataset, too dear to run again for each test."""
_SHARED = "a fixture that several tests share asked the model"
_LONGEST_TRACEBACK = 16_000


class _Trials:
    """A pytest plugin that runs one test at a time, in any order, and keeps wider fixtures between them."""

    def __init__(self) -> None:
        self._collection = collect()
        self._state = self._collection.session._setupstate
        self._fixtures: dict[Any, tuple[Any, int]] = {}
        """Those in place that outlive a test, each with its request and the questions that it put to a model."""
        self._order = Order(self._collection.items.values())
        self._have_run: set[pytest.Item] = set()
        self._fields: dict[str, Any] = {}
        self._seconds = 0.0
        """Without pytest's own work, and without fixtures that only the first test of a process waits for."""
        self._collection.config.pluginmanager.register(self)
        self._close_at_exit = cache(lambda: atexit.register(self._leave_for, None))

    def run(self, name: str) -> dict[str, Any]:
        """Fields of a trace, or `absent` for a test that was not collected."""
        if name == WHOLE_SESSION:  # Its process runs nothing else.
            self._collection.config.pluginmanager.unregister(self)
            return run_whole_session(self._collection)
        if (item := self._collection.items.get(name)) is None:
            return self._uncollected(name)
        self._close_at_exit()
        for earlier in self._order.needed_before(item):
            if earlier not in self._have_run:
                self._run(earlier)
        return self._run(item)

    def _run(self, item: pytest.Item) -> dict[str, Any]:
        self._have_run.add(item)
        self._leave_for(item)
        self._fields, self._seconds = {}, 0.0
        # With its parent as the next, only the test's own fixtures end.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        return {**self._fields, "latency_ms": 1000 * max(self._seconds, 0)}

    def _uncollected(self, name: str) -> dict[str, Any]:
        collection = self._collection
        for node, reason in collection.skipped.items():
            if _holds(node, name):
                return {"error": reason}
        for node, text in collection.errors.items():
            if _holds(node, name):
                cause = text.strip().rpartition("\n")[2].removeprefix("E ").strip()
                return {"error": f"{node} does not load: {cause}", "traceback": text[-_LONGEST_TRACEBACK:]}
        # A file is a case only where the candidate skips all of it.
        return {} if any(_holds(name, other) for other in collection.items) else {"absent": True}

    def _leave_for(self, item: pytest.Item | None) -> None:
        """The last test that uses a fixture answers for its teardown, so here a failure is only printed."""
        try:
            self._state.teardown_exact(item)
        except BaseException:
            traceback.print_exc()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """In place of plugins that would try a failed test again."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        runtestprotocol(item, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None]:
        before, started = rerouting.questions, time.perf_counter()
        yield
        if fixturedef.scope != "function":
            self._fixtures[fixturedef] = request, rerouting.questions - before
            self._seconds -= 0 if rerouting.questions > before else time.perf_counter() - started

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._fixtures.pop(fixturedef, None)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """A fixture that holds a model's answer ends with each test, or one draw would count as many."""
        checked = self._collection.final_checks.fixtures
        for fixture, (request, questions) in reversed(list(self._fixtures.items())):
            if questions > _MOST_REPEATED_CALLS and _uses(item, fixture.argname):
                self._fields["unseen"] = _SHARED
            # A check in a teardown is for the whole session, since this process has seen only some of the tests.
            is_last = fixture not in checked and item is self._last_user(fixture.argname, request.node)
            if 0 < questions <= _MOST_REPEATED_CALLS or is_last:
                fixture.finish(request)

    @cache  # noqa: B019 (there is one instance, for the life of the process)
    def _last_user(self, fixture: str, scope: Any) -> pytest.Item | None:
        users = (item for item in reversed(self._collection.items.values()) if _uses(item, fixture))
        return next((item for item in users if scope in item.listchain()), None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any]:
        report = (yield).get_result()
        self._seconds += 0 if call.when == "teardown" else call.duration
        if not (report.passed or "traceback" in self._fields):
            self._fields.update(_failure(report, call.excinfo))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Some plugins fail a test after its report is made."""
        if report.failed and "traceback" not in self._fields:
            self._fields.update(_failure(report, None))


def _holds(node: str, name: str) -> bool:
    return name == node or name.startswith((f"{node}::", f"{node}/")) or node in ("", ".")


def _uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


def _failure(report: Any, raised: Any) -> dict[str, Any]:
    text = report.longreprtext[-_LONGEST_TRACEBACK:]
    if text.startswith("[XPASS(strict)]") or (report.skipped and hasattr(report, "context")):
        return {}  # It passed, or only a subtest was skipped.
    if hasattr(report, "wasxfail") and (raised is None or isinstance(raised.value, pytest.xfail.Exception)):
        return {"output": f"expected to fail: {report.wasxfail}", "traceback": ""}
    if report.skipped and not hasattr(report, "wasxfail"):
        return {"error": skip_reason(report), "traceback": ""}
    if raised is None:
        return {"output": f"failed: {text}", "traceback": text}
    if isinstance(raised.value, (AssertionError, pytest.fail.Exception)):
        message = str(raised.value) or str(raised.traceback[-1].statement).strip()
        return {"output": f"failed: {message[:_LONGEST_TRACEBACK]}", "traceback": text}
    return {**results.raised(raised.value), "traceback": text}


_trials = _Trials()


def run_test(case: dict[str, Any]) -> dict[str, Any]:
    return {"output": "passed", "usage": {}, "details": _trials.run(case["test"])}
