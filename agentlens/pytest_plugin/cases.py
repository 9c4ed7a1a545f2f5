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
from agentlens.core.records import Trial
from agentlens.gateway.cache import Cache
from agentlens.project.project import Project
from agentlens.report.escaping import for_log, printable
from agentlens.runner.runner import Lane
from agentlens.session.bench import Bench, open_bench


class Suites:
    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        options = Options(cache=Cache(here / default_cache()))
        try:
            self._projects = [Project(here / path, options) for path in config.getoption("agentlens")]
        except AgentLensError as error:
            raise pytest.UsageError(str(error)) from None
        # Without paths of their own, the user means the suites alone.
        self._alone = config.args_source is not pytest.Config.ArgsSource.ARGS

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self) -> bool | None:
        return self._alone or None

    @pytest.hookimpl(tryfirst=True)  # Before -k selects.
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        for project in self._projects:
            path = project.suite.path
            file = SuiteFile.from_parent(session, path=path, nodeid=project.relative(path), project=project)
            items.extend(session.genitems(file))


class SuiteFile(pytest.File):
    """Keeps the agent loaded from its first case to its last."""

    def __init__(self, *, project: Project, **others: Any) -> None:
        super().__init__(**others)
        self.project = project
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)

    def collect(self) -> Iterator["CaseItem"]:
        return (CaseItem.from_parent(self, name=case.id, index=index) for index, case in enumerate(self.project.cases))

    def setup(self) -> None:
        self._loop, self._stack = asyncio.Runner(), AsyncExitStack()
        self.addfinalizer(self._loop.close)
        self.addfinalizer(lambda: self._loop.run(self._stack.aclose()))
        try:
            self._bench, self._lane = self._loop.run(self._start())
        except AgentLensError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    async def _start(self) -> tuple[Bench, Lane]:
        bench = await self._stack.enter_async_context(open_bench(self.project, self._keep))
        return bench, await bench.checkout_lane()

    def _keep(self, finished: Sequence[tuple[int, Trial]]) -> None:
        for _, trial in finished:
            self._trials[trial.case].append(trial)

    def trials_of(self, item: "CaseItem") -> list[Trial]:
        """Runs the next few selected cases with it, at the suite's concurrency; under xdist, they may not be ours."""
        if item.name not in self._trials:
            later = [] if hasattr(self.config, "workerinput") else self.session.items[self.session.items.index(item) :]
            batch = [
                each.index
                for each in later[: 8 * self.project.suite.concurrency]
                if isinstance(each, CaseItem) and each.parent is self
            ]
            depth = np.zeros(len(self.project.cases), dtype=np.int64)
            depth[[item.index, *batch]] = self.project.suite.repetitions
            self._loop.run(self._bench.runner.run("screen", [(self._lane, depth)]))
        if len(self._trials[item.name]) < self.project.suite.repetitions:
            pytest.fail(f"The run stopped: {self._bench.budget.stopped}", pytrace=False)
        return self._trials[item.name]


class CaseItem(pytest.Item):
    parent: SuiteFile

    def __init__(self, *, index: int, **others: Any) -> None:
        super().__init__(**others)
        self.index, self.case = index, self.parent.project.cases[index]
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
