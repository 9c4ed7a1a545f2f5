"""Any program, in a fresh workspace for each trial."""

import os
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.core.values import as_text
from agentlens.evaluators.base import CannotScore, Finished
from agentlens.runner.agents.base import Attempt, History, LoadFailure, Slot, timed_out, with_history
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.child import CannotStart, Child
from agentlens.sides.scratch import scratch_folder
from agentlens.suite.model import Case
from agentlens.worker import file_use

MOST_FILES = 2000
MOST_FILE_BYTES = 2**20
_LARGE = 900_000
_LITTER = {".git", "__pycache__", "node_modules", ".venv", ".pytest_cache"}


class CommandAgent:
    def __init__(self, command: Sequence[str], sandbox: bool, launcher: Launcher) -> None:
        self._command, self._sandbox, self._launcher = command, sandbox, launcher
        self.takes_model = launcher.takes_model(command)
        self._stack = ExitStack()
        self._scratch = self._stack.enter_context(scratch_folder(outside=launcher.where.checkout))

    async def start(self) -> dict[str, str]:
        if self._sandbox:
            if not shutil.which("bwrap"):
                raise LoadFailure("`sandbox: true` needs bubblewrap's `bwrap`, on Linux")
            probe = await self._spawn(["true"], self._scratch, self._launcher.env)
            if not await probe.wait(30) or probe.failure:
                raise LoadFailure(f"bubblewrap does not work here: {probe.printed}")
        self._launcher.state.remember()
        return self._launcher.require(self._command)

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        launcher, files = self._launcher, _faulty_files(attempt.case)
        with TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder, ExitStack() as stack:
            workspace, env = Path(folder), {**launcher.env, "PWD": folder}
            for name, text in files.items():
                (workspace / name).parent.mkdir(parents=True, exist_ok=True)
                (workspace / name).write_bytes(text.encode())
            gateway_env: Mapping[str, str] = {}
            if endpoint := launcher.open_endpoint():
                stack.callback(endpoint.close)
                endpoint.enter(attempt.log)
                gateway_env = endpoint.env

            async def say(message: Any, history: History | None) -> Trace:
                given, started = as_text(with_history(message, history)).encode(), time.perf_counter()
                try:
                    child = await self._spawn(
                        launcher.argv(self._command, files), workspace, {**env, **gateway_env}, given
                    )
                except CannotStart as failure:
                    return Trace(error=str(failure))
                if not await child.wait(launcher.timeout_s):
                    return timed_out(launcher.timeout_s, child.printed)
                if child.fault:
                    return Trace(fault=child.fault)
                measured = {"latency_ms": 1000 * (time.perf_counter() - started), "printed": child.printed}
                if child.failure:
                    last_words = child.printed.strip().rpartition("\n")[2][-300:]
                    return launcher.trace_of(
                        None, **measured, error=f"{child.failure}: {last_words}".removesuffix(": ")
                    )
                return launcher.trace_of(launcher.output_in(child.stdout.decode(errors="replace")), **measured)

            async def finish(trace: Trace) -> Trace:
                return replace(trace, files=_changes(workspace, files))

            async def verify(argv: Sequence[str]) -> Finished:
                # It is a check, so both sides take its files from the candidate.
                unwatched = {**env, file_use.VARIABLE: ""}
                try:
                    child = await self._spawn(
                        _from_suite(argv, launcher, files), workspace, unwatched, keeps_stdout=False
                    )
                except CannotStart as failure:
                    raise CannotScore(str(failure)) from None
                in_time = await child.wait(launcher.timeout_s)
                if child.fault:
                    raise CannotScore(child.fault)
                return Finished(child.failure if in_time else timed_out(launcher.timeout_s).error, child.printed)

            yield Slot(say, finish, verify, {"workspace": folder})

    async def _spawn(
        self,
        argv: Sequence[str],
        workspace: Path,
        env: Mapping[str, str],
        stdin: bytes = b"",
        keeps_stdout: bool = True,
    ) -> Child:
        if self._sandbox:
            # The network stays, for the model. /tmp is new, so what the side keeps there is bound in again.
            where = self._launcher.where
            needed = (
                where.root,
                where.checkout,
                Path(env["HOME"]),
                where.python.parents[1],
                *map(Path, env["PYTHONPATH"].split(os.pathsep)),
            )
            binds = (word for path in needed for word in ("--ro-bind-try", str(path), str(path)))
            jail = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", *binds]
            jail += ["--bind", str(workspace), str(workspace), "--chdir", str(workspace), "--setenv", "TMPDIR", "/tmp"]
            argv = [*jail, "--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent", "--", *argv]
        return await Child.start(argv, workspace, env, stdin, keeps_stdout)

    async def end_round(self) -> None:
        """Each trial had a process of its own."""

    async def close(self, gracefully: bool) -> None:
        self._stack.close()


def _faulty_files(case: Case) -> Mapping[str, str]:
    kinds = {fault.file: fault.kind for fault in case.faults}
    kept = {name: text for name, text in case.files.items() if kinds.get(name) != "missing"}
    return {name: text * (_LARGE // (len(text) + 1) + 1) if name in kinds else text for name, text in kept.items()}


def _from_suite(argv: Sequence[str], launcher: Launcher, seeded: Mapping[str, str]) -> list[str]:
    """A file beside the suite wins over one in the workspace, which the agent could have written."""
    folder = launcher.suite.home
    return [str(folder / word) if word not in seeded and os.path.isfile(folder / word) else word for word in argv]


def _changes(workspace: Path, seeded: Mapping[str, str]) -> dict[str, str | None]:
    before = {os.path.normpath(name): text for name, text in seeded.items()}
    changes: dict[str, str | None] = {name: None for name in before if not os.path.lexists(workspace / name)}
    for folder, folders, names in os.walk(workspace):
        folders[:] = sorted(set(folders) - _LITTER)
        for path in (Path(folder, name) for name in sorted(names)):
            name = os.fsencode(path.relative_to(workspace)).decode(errors="replace")
            if (text := _content(path)) != before.get(name):
                changes[name] = text
            if len(changes) >= MOST_FILES:
                return changes
    return changes


def _content(path: Path) -> str:
    """A link is not followed: it could lead out of the workspace."""
    if path.is_symlink():
        return f"(a link to {os.readlink(path)})"
    if not (path.is_file() and os.access(path, os.R_OK)) or path.stat().st_size > MOST_FILE_BYTES:
        return f"(not kept: {path.stat().st_size:,} bytes)"
    return path.read_bytes().decode(errors="replace")
