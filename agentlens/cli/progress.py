"""A bar on a terminal; elsewhere a line for each phase, and one now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from agentlens.core.options import Progress
from agentlens.core.preloading import import_meanwhile

_PHASES = {
    "look": "Taking a second look",
    "control": "Checking that the base still works",
    "screen": "Running every case",
    "solo": "Looking closer at the candidate",
    "confirm": "Confirming suspects",
    "extend": "Adding a round",
    "explore": "Exploring",
    "blame": "Looking for the lines that broke it",
}
_QUIET_S = 30


class _Lines:
    def __init__(self) -> None:
        self._purpose, self._done, self._total, self._spoke = "", 0, 0, time.monotonic()

    def begin(self, purpose: str, trials: int) -> None:
        self._total += trials
        if purpose != self._purpose:
            self._purpose = purpose
            self._say(f"{_PHASES[purpose]}…")

    def advance(self) -> None:
        self._done += 1
        # By now the workers have loaded, and the report's libraries can while trials are waited for.
        if self._done == self._total // 2:
            import_meanwhile("agentlens.report.terminal")
        if time.monotonic() - self._spoke > _QUIET_S:
            self._say(f"{self._done:,} of {self._total:,} runs done")

    def _say(self, line: str) -> None:
        self._spoke = time.monotonic()
        click.echo(line, err=True)


class _Bar:
    def __init__(self) -> None:
        from rich import console, progress

        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
        self.display = progress.Progress(
            progress.SpinnerColumn(),
            "{task.description}",
            *columns,
            console=console.Console(stderr=True),
            transient=True,
        )
        self._task, self._total = self.display.add_task("Loading the agent", total=None), 0

    def begin(self, purpose: str, trials: int) -> None:
        self._total += trials
        self.display.update(self._task, description=_PHASES[purpose], total=self._total)

    def advance(self) -> None:
        self.display.advance(self._task)


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    bar = _Bar()
    with bar.display:
        yield bar
