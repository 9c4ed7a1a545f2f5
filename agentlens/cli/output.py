"""Printing."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from agentlens.cli.options import in_store, job_options
from agentlens.cli.progress import progress
from agentlens.core.options import Options
from agentlens.report import FORMATS
from agentlens.report.escaping import columns, for_log, printable

if TYPE_CHECKING:
    from agentlens.verdict.model import AnyVerdict


def say(text: str, *, err: bool = False) -> None:
    click.echo(for_log(printable(text)), err=err)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    say(columns(rows))


def log_verbosely(ctx: click.Context, parameter: click.Parameter, is_wanted: bool) -> None:
    if not is_wanted:
        return
    import logging

    from agentlens.core.secrets import Secrets

    secrets = Secrets(os.environ)

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(f"{record.relativeCreated / 1000:7.2f} s  {secrets.hide(record.getMessage())}", err=True)

    logger = logging.getLogger("agentlens")
    logger.handlers, logger.propagate = [Handler()], False
    logger.setLevel(logging.DEBUG)


def announce(level: str, message: str) -> None:
    """A warning or an error, which GitHub Actions also shows on the run's page."""
    if os.environ.get("GITHUB_ACTIONS"):
        text = for_log(printable(message.strip())).replace("%", "%25").replace("\n", "%0A")
        click.echo(f"::{level} title=AgentLens::{text}")
    else:
        say(f"{level.capitalize()}: {message}", err=True)


def show(verdict: "AnyVerdict") -> None:
    from agentlens.report.terminal import render

    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else None
    click.echo(render(verdict, width, colour=terminal and not os.environ.get("NO_COLOR")), nl=False)
    if verdict.error:
        say(verdict.error, err=True)


def suggest(*words: object) -> None:
    """The natural next command. On stderr, so that a piped report stays as it is."""
    say(f"Next: {shlex.join(['agentlens', *map(str, words)])}", err=True)


def report_files(options: dict[str, object]) -> dict[str, Path]:
    """Takes `--json` and its like out of a command's options."""
    paths = {name: options.pop(name, None) for name in FORMATS}
    return {name: path for name, path in paths.items() if isinstance(path, Path)}


def deliver(
    job: Callable[[], "AnyVerdict"],
    files: Mapping[str, Path],
    db: str,
    *in_use: str | Path | None,
    suites: Sequence[Path] = (),
) -> "AnyVerdict":
    from agentlens.commands.reports import with_reports

    verdict = with_reports(job, files, db, *in_use, suites=suites)
    show(verdict)
    return verdict


def conclude(job: Callable[[Options], "AnyVerdict"], given: dict[str, Any], suites: Sequence[Path] = ()) -> NoReturn:
    """Run a command that reaches a verdict, and exit with its code."""
    from agentlens.report.view import broken_cases
    from agentlens.verdict.model import suites_of

    def with_progress() -> "AnyVerdict":
        with progress() as shown:
            return job(job_options(**given, progress=shown))

    verdict = deliver(with_progress, report_files(given), given["db"], given["cassette"], suites=suites)
    worst = max(suites_of(verdict), key=lambda each: (each.exit_code == 1, bool(broken_cases(each))))
    if worst.candidate and not verdict.error:
        against = ["--against", worst.baseline.id] if worst.baseline else []
        broken = broken_cases(worst)
        suggest(*(["show", worst.candidate.id, broken[0].id, *against] if broken else ["view"]), *in_store(given["db"]))
    sys.exit(verdict.exit_code)
