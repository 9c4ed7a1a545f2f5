"""Printing, and writing report files."""

import errno
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentlens.core.errors import AgentLensError, UsageError
from agentlens.report import FORMATS, renderer
from agentlens.report.escaping import for_log, printable

if TYPE_CHECKING:
    from agentlens.verdict.model import Verdict


def say(text: str, *, err: bool = False) -> None:
    click.echo(for_log(printable(text)), err=err)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def complain(message: str) -> None:
    say(message, err=True)


def failure_message(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:  # A full disk, say: nothing that a traceback would explain.
        remedy = " Lower --concurrency, or raise `ulimit -n`." * (error.errno == errno.EMFILE)
        return f"{error.filename or 'The system refused'}: {error.strerror}.{remedy} Finished trials are kept."
    if isinstance(error, MemoryError):
        return "Memory ran out. Finished trials are kept; lower --concurrency, or split the suite with --shard."
    import traceback

    from agentlens.core.secrets import Secrets

    return Secrets(os.environ).hide(
        "AgentLens has a bug. Please report this:\n" + "".join(traceback.format_exception(error))
    )


def announce(level: str, message: str) -> None:
    """A warning or an error, which GitHub Actions also shows on the run's page."""
    if os.environ.get("GITHUB_ACTIONS"):
        text = for_log(printable(message.strip())).replace("%", "%25").replace("\n", "%0A")
        click.echo(f"::{level} title=AgentLens::{text}")
    else:
        complain(f"{level.capitalize()}: {message}")


def show(verdict: "Verdict") -> None:
    from agentlens.report.terminal import render

    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else None
    click.echo(render(verdict, width, colour=terminal and not os.environ.get("NO_COLOR")), nl=False)
    if verdict.error:
        complain(verdict.error)


def write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from None


def rendered(name: str, verdict: "Verdict", db: str | None) -> str:
    """Only the HTML report shows more than the verdict holds: the stored traces."""
    if name != "html" or db is None or verdict.candidate is None:
        return renderer(name)(verdict)
    from agentlens.store.store import open_store

    with open_store(db) as store:
        return renderer(name)(verdict, store.trials_by_id)


def suggest(*words: object) -> None:
    """The natural next command. On stderr, so that a piped report stays as it is."""
    say(f"Next: {shlex.join(['agentlens', *map(str, words)])}", err=True)


def report_files(options: dict[str, object]) -> dict[str, Path]:
    """Takes `--json` and its like out of a command's options."""
    paths = {name: options.pop(name, None) for name in FORMATS}
    return {name: path for name, path in paths.items() if isinstance(path, Path)}


def deliver(job: Callable[[], "Verdict"], files: Mapping[str, Path], db: str) -> "Verdict":
    """Run the job and write its reports, whatever the outcome, so that an old report never stands for a new run."""
    from agentlens.verdict.model import no_verdict

    def write_all(verdict: "Verdict") -> None:
        for name, path in files.items():
            write(path, rendered(name, verdict, db))

    for path in files.values():  # Before any money is spent.
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise UsageError(f"{path}: cannot be written. Choose another path.")
    try:
        verdict = job()
    except AgentLensError as error:
        write_all(no_verdict(str(error), error.exit_code))
        raise
    except KeyboardInterrupt:
        write_all(no_verdict("The run was interrupted.", 3))
        raise
    except Exception as error:
        write_all(no_verdict(failure_message(error), 3))
        raise
    write_all(verdict)
    show(verdict)
    return verdict
