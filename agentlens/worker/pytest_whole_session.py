"""Runs all the tests in one process, as pytest does, for the checks that come after them."""

from __future__ import annotations

import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from agentlens.worker.pytest_session import Collection

_LONGEST_TEXT = 16_000


class _WholeSession:
    """A pytest plugin. A test's own failure does not count here, since the test is a case too."""

    def __init__(self, items: list[Any]) -> None:
        self._items, self._requests = items, dict[Any, Any]()
        self.failures: list[dict[str, str]] = []
        self.failed_tests = 0

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except (SystemExit, pytest.exit.Exception) as ending:
            if code := ending.code if isinstance(ending, SystemExit) else ending.returncode:
                self.fail(f"the session ends with {code}: {ending}")
        except BaseException as error:
            self.fail("".join(traceback.format_exception_only(type(error), error)), traceback.format_exc())

    def fail(self, reason: str, details: str = "") -> None:
        self.failures.append({"output": f"failed: {reason[:_LONGEST_TEXT]}", "traceback": details[-_LONGEST_TEXT:]})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        for item in self._items:
            with self.checking():
                session._setupstate.teardown_exact(item)
            self._end_other_parameters(item)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        with self.checking():
            session._setupstate.teardown_exact(None)
        self.failed_tests = session.testsfailed
        return True

    def _end_other_parameters(self, item: Any) -> None:
        """pytest would end such a fixture in the test's setup, and blame the test."""
        wanted = item.callspec.params if hasattr(item, "callspec") else {}
        for fixture, request in list(self._requests.items()):
            if wanted.get(fixture.argname, request.param) is not request.param:
                with self.checking():
                    fixture.finish(request)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """In place of plugins that would try a failed test again."""
        runtestprotocol(item, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None]:
        yield
        if fixturedef.scope != "function" and hasattr(request, "param"):
            self._requests[fixturedef] = request


def run_whole_session(collection: Collection) -> dict[str, str]:
    """Fields of a trace."""
    config, session, plugin = collection.config, collection.session, _WholeSession(list(collection.items.values()))
    config.pluginmanager.register(plugin)
    session.exitstatus = pytest.ExitCode.OK
    with plugin.checking():
        config.hook.pytest_runtestloop(session=session)
        if session.testsfailed > plugin.failed_tests:
            plugin.fail("`pytest_runtestloop` counts a failure")
    with plugin.checking():
        config.hook.pytest_sessionfinish(session=session, exitstatus=session.exitstatus)
        config._ensure_unconfigure()
    if session.exitstatus:
        plugin.fail(f"a hook at the end of the session sets the exit status to {int(session.exitstatus)}")
    return plugin.failures[0] if plugin.failures else {}
