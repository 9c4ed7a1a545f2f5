"""The project's pytest, with its own configuration and plugins, up to the end of collection."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from functools import cache
from typing import Any

import pytest
from _pytest.config import _prepareconfig

from agentlens.worker.pytest_final_checks import FinalChecks
from agentlens.worker.targets import BadTarget

# The runner spreads the tests over processes, and keeps what they print.
_OVERRULED: dict[str, Any] = {"numprocesses": 0, "dist": "no", "tx": [], "basetemp": None, "capture": "no"}
# Every test runs, whatever failed before it. A second try would hide a fall in the pass rate.
_OVERRULED |= {"maxfail": 0, "retries": 0}
_OVERRULED |= dict.fromkeys(("lf", "stepwise", "stepwise_skip", "stepwise_reset", "testmon"), False)
# Nobody watches, and a pass must mean that the test ran.
_OVERRULED |= {"color": "no", "no_cov": True, "cov_source": []}
_OVERRULED |= dict.fromkeys(("usepdb", "trace", "setuponly", "setupplan"), False)


def _overrule(options: Any) -> None:
    vars(options).update({name: value for name, value in _OVERRULED.items() if hasattr(options, name)})


def _drop_plugins(config: pytest.Config) -> None:
    """These hold a descriptor, a thread or a seed, with which each process would have to import the tests anew."""
    has_own_seed = getattr(config.option, "randomly_seed", None) not in ("default", "last")
    for name in ("faulthandler", "rerunfailures", *(() if has_own_seed else ("randomly",))):
        if plugin := config.pluginmanager.get_plugin(name):
            config.pluginmanager.unregister(plugin)
    config.addinivalue_line("markers", "flaky: has no effect here")


class Collection:
    """A pytest plugin. pytest has no public way to stop after collection and run tests later, so this uses its own."""

    def __init__(self, tree: str, arguments: list[str]) -> None:
        self._tree = tree
        self._in_order: list[pytest.Item] = []
        self.errors: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        """Both by the node id of a file or class."""
        try:
            self.config = _prepareconfig(arguments, [self])
            _overrule(self.config.option)
            _drop_plugins(self.config)
            self.session = pytest.Session.from_config(self.config)
            self.config._do_configure()
            self.config.hook.pytest_sessionstart(session=self.session)
            self.config.hook.pytest_collection(session=self.session)
        except pytest.UsageError as error:
            raise BadTarget(f"pytest refuses to start: {error}") from None
        selected = set(self.session.items)
        # In the order of their files, however a plugin has shuffled them.
        self.items = {self.id_of(item): item for item in (*self._in_order, *self.session.items) if item in selected}
        self.final_checks = FinalChecks(tree, self.config, self.items.values())

    def id_of(self, item: pytest.Item) -> str:
        """A parameter may be a path, and each side has its own tree."""
        return item.nodeid.replace(self._tree + os.sep, "")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        _overrule(early_config.known_args_namespace)
        yield

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._in_order.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors[report.nodeid] = report.longreprtext
        elif report.skipped:
            self.skipped[report.nodeid] = skip_reason(report)


def skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return f"skipped: {reason.removeprefix('Skipped').removeprefix(': ')}".removesuffix(": ")


@cache
def collect() -> Collection:
    settings = json.loads(os.environ["AGENTLENS_PYTEST"])
    return Collection(settings["tree"], settings["arguments"])
