"""A suite's cases as pytest items."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from agentlens.core.errors import AgentLensError
from agentlens.core.locations import default_cache
from agentlens.core.options import Options
from agentlens.core.records import Finished, Trial
from agentlens.report.escaping import for_log, printable
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import working_tree


class Suites:
    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        options = Options(cache_dir=here / default_cache())
        try:
            self._checkouts = [Checkout(here / path, options) for path in config.getoption("agentlens")]
        except AgentLensError as error:
            raise pytest.UsageError(str(error)) from None
        # Without paths of their own, the user means the suites alone.
        self._alone = config.args_source is not pytest.Config.ArgsSource.ARGS

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self) -> bool | None:
        return self._alone or None

    @pytest.hookimpl(tryfirst=True)  # Before -k selects.
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        for checkout in self._checkouts:
            path = checkout.suite.path
            file = SuiteFile.from_parent(session, path=path, nodeid=checkout.relative(path), checkout=checkout)
            items.extend(session.genitems(file))


class SuiteFile(pytest.File):
    """Keeps the agent loaded from its first case to its last."""

    def __init__(self, *, checkout: Checkout, **others: Any) -> None:
        super().__init__(**others)
        self.checkout = checkout
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)

    def collect(self) -> Iterator["CaseItem"]:
        return (CaseItem.from_parent(self, name=case.id, index=index) for index, case in enumerate(self.checkout.cases))

    def setup(self) -> None:
        self._loop, self._stack, self._side = asyncio.Runner(), AsyncExitStack(), working_tree(self.checkout)
        self.addfinalizer(self._loop.close)
        self.addfinalizer(lambda: self._loop.run(self._stack.aclose()))
        try:
            self._runner = self._loop.run(self._start())
        except AgentLensError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    async def _start(self) -> Runner:
        runner = await self._stack.enter_async_context(open_runner(self._side, self._keep))
        await runner.start(self._side)
        return runner

    def _keep(self, finished: Sequence[Finished]) -> None:
        for _, trial, _ in finished:
            self._trials[trial.case].append(trial)

    def trials_of(self, item: "CaseItem") -> list[Trial]:
        """Runs the next few selected cases with it, at the suite's concurrency; under xdist, they may not be ours."""
        if item.name not in self._trials:
            later = [] if hasattr(self.config, "workerinput") else self.session.items[self.session.items.index(item) :]
            batch = [
                each.index
                for each in later[: 8 * self.checkout.suite.concurrency]
                if isinstance(each, CaseItem) and each.parent is self
            ]
            depth = np.zeros(len(self.checkout.cases), dtype=np.int64)
            depth[[item.index, *batch]] = self.checkout.suite.repetitions
            self._loop.run(self._runner.run("screen", {self._side: depth}))
        if len(self._trials[item.name]) < self.checkout.suite.repetitions:
            pytest.fail(f"The run stopped: {self._runner.budget.stopped}", pytrace=False)
        return self._trials[item.name]


class CaseItem(pytest.Item):
    parent: SuiteFile

    def __init__(self, *, index: int, **others: Any) -> None:
        super().__init__(**others)
        self.index, self.case = index, self.parent.checkout.cases[index]
        self.extra_keyword_matches.update(self.case.tags)
        if self.case.expected_failure:
            self.add_marker(pytest.mark.xfail(reason="expected_failure"))

    def runtest(self) -> None:
        for trial in self.parent.trials_of(self):
            self.add_report_section("call", "agent output", trial.trace.printed)
            if not trial.passed:
                reasons = [f"{score.name}: {score.reason}" for score in trial.failed_checks]
                problem = f"unscored: {trial.unscored}" if trial.unscored else trial.trace.error or "\n".join(reasons)
                pytest.fail(for_log(printable(f"{problem}\n{trial.trace.traceback}".strip())), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.case.file, self.case.line - 1, f"case {self.name}"
