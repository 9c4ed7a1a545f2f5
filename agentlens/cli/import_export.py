"""`import` and `export`: work from other tools, and for them."""

import shlex
from importlib import import_module
from pathlib import Path

import click

from agentlens.cli import options
from agentlens.cli.output import say, suggest
from agentlens.core.errors import UsageError
from agentlens.store import open_store

_source = click.argument("path", type=click.Path(exists=True, path_type=Path))
_out = click.option("--out", type=options.FILE, required=True, metavar="SUITE", help="The suite file to write.")


@click.group("import")
def import_() -> None:
    """Convert another tool's project or a log, or store results made elsewhere."""


def _convert(module: str, path: Path, out: Path, **choices: bool) -> None:
    conversion = import_module(f"agentlens.importers.{module}").convert(path, out, **choices)
    conversion.write()
    for line in (*(f"Wrote {each}" for each in conversion.files), *conversion.notes):
        say(line)
    if conversion.left_out:
        say("\n".join(["", "NOT IMPORTED, so nothing here checks it:", *conversion.left_out]))
    gates = ["--gates", str(conversion.gates)] if conversion.gates else []
    say(f"\nNext: {shlex.join(['agentlens', 'run', str(conversion.suites[0]), *gates])}")


@import_.command()
@_source
@_out
@click.option("--strict", is_flag=True, help="Write nothing unless all of it can be carried over.")
def promptfoo(path: Path, out: Path, strict: bool) -> None:
    """Convert a promptfoo configuration."""
    _convert("promptfoo.convert", path, out, is_strict=strict)


@import_.command()
@_source
@_out
def evalgate(path: Path, out: Path) -> None:
    """Convert an EvalGate configuration."""
    _convert("evalgate", path, out)


@import_.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", required=True, help="What to call the experiment.")
@click.option("--suite", default="imported", show_default=True, metavar="NAME", help="The suite that it belongs to.")
@click.option("--system", help="Which to take, if the file has several systems, providers or prompts.")
@click.option("--pass-at", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="The least passing score.")
@click.option("--encoding", default="utf-8", show_default=True, help="Of a file without a byte-order mark.")
@options.database
def results(file: Path, name: str, suite: str, system: str | None, pass_at: float, encoding: str, db: str) -> None:
    """Store results: CSV or JSONL, promptfoo's result JSON, or an Inspect log."""
    from agentlens.core.records import CaseRecord, Experiment
    from agentlens.importers.results import read_results

    trials = read_results(file, system, pass_at, encoding)
    cases = [CaseRecord(case) for case in dict.fromkeys(trial.case for trial in trials)]
    experiment = Experiment(name=name, suite=suite, complete=True, environment={"imported_from": file.name})
    with open_store(db, create=True) as store:
        store.add_whole(experiment, cases, trials)
        earlier = store.experiments(suite, limit=2)[1:]
    say(f"Stored {len(trials):,} trials of {len(cases):,} cases as experiment {experiment.id} ({name}).")
    comparison = ["compare", "--candidate", experiment.id, "--baseline", earlier[0].id] if earlier else None
    suggest(*(comparison or ["report", experiment.id]), *options.in_store(db))


@import_.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="[default: the one that it had]")
@options.database
def archive(file: Path, name: str | None, db: str) -> None:
    """Store an experiment that `export --archive` wrote."""
    from agentlens.importers.archive import import_archive

    with open_store(db, create=True) as store:
        experiment = import_archive(store, file, name)
    say(f"Stored experiment {experiment.id} ({experiment.name}).")
    suggest("report", experiment.id, *options.in_store(db))


@click.command()
@options.experiment
@click.option("--archive", "file", type=options.FILE, help="Write everything about it to one gzipped file.")
@click.option("--otlp", metavar="URL", help="Send its traces to an OTLP/HTTP collector, such as Phoenix or Langfuse.")
@options.database
def export(experiment: str, file: Path | None, otlp: str | None, db: str) -> None:
    """Take an experiment elsewhere. For JSON, CSV, JUnit and HTML, see `report`."""

    if not (file or otlp):
        raise UsageError("Say where to: --archive FILE, or --otlp URL.")
    with open_store(db) as store:
        found = store.find(experiment)
        if file:
            from agentlens.commands.reports import require_writable
            from agentlens.importers.archive import write_archive

            require_writable([file], db)
            write_archive(store, found, file)
            say(f"Wrote {file}.")
            suggest("import", "archive", file)
        if otlp:
            from agentlens.importers.otlp import send_traces

            say(f"Sent {send_traces(found, store.trials(found), otlp):,} traces.")
