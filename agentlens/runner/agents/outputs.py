"""Outputs that the user's own script writes beforehand. Each repetition is one more run of the script."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.records import Trace
from agentlens.core.text_files import NotText, read_text
from agentlens.core.values import as_text
from agentlens.runner.agents.base import Attempt, History, LoadFailure, Slot
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.child import Child
from agentlens.suite.model import Outputs
from agentlens.suite.parsing.problems import location, quoted
from agentlens.worker.server import MAX_TRACE_BYTES


class OutputsAgent:
    """Runs in a copy of the side's tree, because the script writes there."""

    missing = "the script wrote no output for this case in {path}"

    def __init__(self, outputs: Outputs, launcher: Launcher) -> None:
        self._outputs, self._launcher = outputs, launcher
        self._ids = [case.id for case in launcher.suite.cases]
        self._runs: dict[int, dict[str, Trace]] = {}
        self._one_at_a_time = asyncio.Lock()

    async def start(self) -> dict[str, str]:
        described = self._launcher.require(self._outputs.command)
        self._launcher.state.remember()
        self._runs[0] = await self._generate()
        return described

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        repetition = attempt.log.repetition

        async def say(message: Any, history: History | None) -> Trace:
            async with self._one_at_a_time:
                if repetition not in self._runs:
                    try:
                        self._runs[repetition] = await self._generate()
                    except LoadFailure as failure:
                        self._runs[repetition] = dict.fromkeys(self._ids, Trace(error=str(failure).partition("\n")[0]))
            missing = Trace(error=self.missing.format(path=self._outputs.path))
            return self._runs[repetition].get(attempt.case.id, missing)

        yield Slot(say)

    async def _generate(self) -> dict[str, Trace]:
        launcher, pattern = self._launcher, self._outputs.path
        launcher.state.restore()
        paths = {case: (launcher.where.cwd / pattern.replace("{id}", case)).resolve() for case in self._ids}
        if not all(path.is_relative_to(launcher.where.root.resolve()) for path in paths.values()):
            raise LoadFailure(f"`{pattern}` leads out of the repository, where both sides would share it")
        for path in set(paths.values()):  # An old output must not stand in for one that is no longer written.
            path.unlink(missing_ok=True)
        child = await Child.start(launcher.argv(self._outputs.command), launcher.where.cwd, launcher.untraced_env)
        if not await child.wait(launcher.timeout_s * len(self._ids)) or child.failure:
            raise LoadFailure(f"the script failed: {child.failure}\n{child.printed}")
        if "{id}" in pattern:
            return {case: _one(path, launcher) for case, path in paths.items() if path.is_file()}
        path = paths[self._ids[0]]
        try:
            return _all(path, launcher) if path.is_file() else {}
        except NotText as error:
            raise LoadFailure(f"{location(Path(pattern), error.line)}: {error.problem}") from None
        except (msgspec.DecodeError, KeyError, RecursionError) as error:
            wanted = "JSONL lines with `id` and `output`, or one JSON mapping of ids to outputs"
            raise LoadFailure(f"{pattern} must hold {wanted} ({error})") from None

    async def end_round(self) -> None:
        """Each run of the script starts afresh."""

    async def close(self, gracefully: bool) -> None:
        """Nothing stays running."""


def _one(path: Path, launcher: Launcher) -> Trace:
    try:
        text = read_text(path, most_bytes=MAX_TRACE_BYTES)
        return launcher.trace_of(
            msgspec.json.decode(text) if path.suffix.lower() == ".json" else launcher.output_in(text)
        )
    except NotText as error:
        return Trace(error=f"{location(Path(path.name), error.line)}: {error.problem}")
    except (msgspec.DecodeError, RecursionError) as error:
        return Trace(error=f"{path.name} is not JSON: {error}")


def _all(path: Path, launcher: Launcher) -> dict[str, Trace]:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        return {
            case: launcher.trace_of(value) for case, value in msgspec.json.decode(text, type=dict[str, Any]).items()
        }
    rows = msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
    for case, times in Counter(as_text(row["id"]) for row in rows).most_common(1):
        if times > 1:
            raise LoadFailure(f"{path.name} has {times} outputs for {quoted(case)}; write one line for each case")
    return {as_text(row["id"]): launcher.trace_of({"steps": None, **row, "output": row["output"]}) for row in rows}
