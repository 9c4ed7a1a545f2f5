"""What the suites of one command share: each side's tree and install, and the limits on spending."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Any

from agentlens.sides.files import Files
from agentlens.sides.installers import InstallFailed
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.worktree import snapshot, worktree
from agentlens.suite.model import Suite


class SharedTree:
    def __init__(self, path: Path, checkout: Path, scratch: Path) -> None:
        self.path, self.made_at_ns = path, time.time_ns() - 10**7  # File times lag the clock.
        self._scratch, self._lock = scratch, Lock()
        self._installs: dict[object, Path | InstallFailed] = {}
        self._files = Files([path], scratch / "backups", path, checkout, self.made_at_ns)
        self._files.remember()

    @contextmanager
    def editing(self) -> Iterator[bool]:
        """Says whether what is written meanwhile will stay, which it cannot once an agent has written too."""
        with self._lock:
            is_clean = not self._files.have_changed()
            try:
                yield is_clean
            finally:
                if is_clean:
                    self._files.remember()

    def installed(self, project: object, install: Callable[[Path], Path]) -> Path:
        """The interpreter that `install` makes in a new folder, once for each project. Raises InstallFailed."""
        with self.editing() as stays:
            if not (result := self._installs.get(project)):
                try:
                    result = install(Path(mkdtemp(dir=self._scratch), "venv"))
                except InstallFailed as failure:
                    result = failure
                self._installs |= {project: result} if stays else {}
        if isinstance(result, InstallFailed):
            raise result
        return result

    def has_changed(self) -> bool:
        with self._lock:
            return self._files.have_changed()

    def restore(self) -> None:
        self._files.restore()


class Group(ExitStack):
    def __init__(self, suites: Mapping[Path, Suite]) -> None:
        super().__init__()
        self.suites = suites
        """By the path that was given or found, also those that --case and --tag leave out."""
        self.checked = len(suites)
        self.budgets: list[Any] = []
        """The runners'."""
        self.is_side_by_side = False
        """Then no suite may put a tree back, since another's trials are running in it."""
        self.is_stopped = False
        self.was_written = False
        """By an agent, while suites ran side by side."""
        self._trees: dict[object, SharedTree] = {}
        self._lock = Lock()
        self._running: list[bool] = []
        """For each suite with trials under way, whether they must be alone."""
        self._tasks: set[asyncio.Task[Any]] = set()

    def tree(self, repository: Repository, commit: str | None, carry: Sequence[Path], project: Path | None) -> Path:
        """Of a commit, or else of the working tree. Suites that carry or install other things get another."""
        key, root = (commit, frozenset(carry), project), repository.root
        with self._lock:
            if key not in self._trees:
                path = self.enter_context(worktree(repository, commit, carry) if commit else snapshot(root, carry))
                self._trees[key] = SharedTree(path, root, self.enter_context(scratch_folder(outside=root)))
            return self._trees[key].path

    def shared(self, path: Path | None) -> SharedTree | None:
        return next((tree for tree in list(self._trees.values()) if tree.path == path), None)

    def restore_trees(self) -> None:
        """While no suite runs."""
        for tree in self._trees.values():
            tree.restore()

    @asynccontextmanager
    async def turn(self, alone: bool) -> AsyncIterator[None]:
        """Waits until a suite may run trials, beside other suites' or `alone`."""
        while True:
            with self._lock:
                if not (self._running if alone else any(self._running)):
                    self._running.append(alone)
                    break
            await asyncio.sleep(0.01)  # Each suite has its own event loop, so none of asyncio's locks would do.
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(alone)

    def stop_if_written(self) -> bool:
        """Side by side, what one trial left in a tree could reach any other, so none of those under way may count."""
        if self.is_side_by_side and any(tree.has_changed() for tree in list(self._trees.values())):
            self.was_written = True
            self.stop()
        return self.is_side_by_side and self.was_written

    def stop(self) -> None:
        """From any thread, cancels the tasks that allow it."""
        with self._lock:
            self.is_stopped = True
            while self._tasks:
                task = self._tasks.pop()
                with suppress(RuntimeError):  # Its loop has just ended.
                    task.get_loop().call_soon_threadsafe(task.cancel)

    def let_stop_this_task(self) -> None:
        task = asyncio.current_task()
        assert task
        with self._lock:
            if self.is_stopped:
                raise asyncio.CancelledError
            self._tasks.add(task)
