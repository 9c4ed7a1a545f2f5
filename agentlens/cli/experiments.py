"""`report`, `view`, `experiments` and `baseline`: looking at the store, and tidying it."""

import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentlens.cli import options
from agentlens.cli.output import print_table, say, show, suggest
from agentlens.core.errors import UsageError, did_you_mean
from agentlens.report import FORMATS
from agentlens.store import open_store

if TYPE_CHECKING:
    from agentlens.core.records import Experiment
    from agentlens.store.store import Store


def _list(store: "Store", found: Iterable["Experiment"]) -> None:
    from agentlens.store.history import extent_of

    marked = {experiment.id for experiment in store.baselines().values()}
    rows = [("ID", "NAME", "SUITE", "BRANCH", "COMMIT", "PASS RATE", "CREATED", "")]
    for each in found:
        ran = extent_of(store, each)
        flags = {"baseline": each.id in marked, "incomplete": not each.complete, "no verdict": not each.sound}
        flags |= {str(ran): True} if ran.scored_cases < ran.cases else {"some cases": each.selection}
        flags[f"repeats {each.facts.copied_from}"] = bool(each.facts.copied_from)
        rows.append(
            (
                str(each.id),
                each.name,
                each.suite,
                each.branch or "-",
                (each.commit or "-")[:12] + "+" * each.dirty,
                f"{ran.passes}/{ran.trials}" if ran.pass_rate is None else f"{ran.pass_rate:.1%}",
                each.created_at[:16].replace("T", " "),
                ", ".join(flag for flag, is_set in flags.items() if is_set),
            )
        )
    print_table(rows)


@click.command()
@click.argument("source", metavar="EXPERIMENT|FILE.json")
@click.option("--format", "format_", type=click.Choice(list(FORMATS), case_sensitive=False), default="text")
@click.option("--out", "-o", type=options.FILE, help="Write to this file.")
@options.database
def report(source: str, format_: str, out: Path | None, db: str) -> None:
    """Show a report again, in any format."""
    from agentlens.commands.reports import ranking_from_file, rendered, report_from_file, report_of, require_writable
    from agentlens.core.text_files import write_text

    require_writable(filter(None, [out]), db, source)
    is_file = source.lower().endswith(".json") or Path(source).is_file()
    if is_file and (ranked := ranking_from_file(Path(source), format_)):
        return write_text(out, ranked) if out else click.echo(ranked, nl=False)
    if is_file:
        verdict, stored_in = report_from_file(Path(source)), None
    else:
        with open_store(db) as store:
            verdict, stored_in = report_of(store, store.find(source)), db
    if format_ == "text" and not out:
        return show(verdict)
    text = rendered(format_, verdict, stored_in)
    return write_text(out, text) if out else click.echo(text, nl=False)


@click.group()
def experiments() -> None:
    """List, show and remove stored experiments."""


@experiments.command("ls")
@click.option("--suite", metavar="NAME", help="Only this suite's.")
@click.option("--limit", type=click.IntRange(1), default=30, show_default=True)
@options.database
def list_experiments(suite: str | None, limit: int, db: str) -> None:
    """List experiments, newest first."""
    with open_store(db) as store:
        found = [each for each in store.experiments(suite, 2 * limit) if each.role != "solo"][:limit]
        _list(store, found)
    if found:
        suggest("experiments", "show", found[0].id, *options.in_store(db))


@experiments.command("show")
@options.experiment
@options.database
def show_experiment(experiment: str, db: str) -> None:
    """Show where an experiment came from, and its results."""
    from agentlens.commands.reports import report_of

    with open_store(db) as store:
        found = store.find(experiment)
        facts = {
            name: getattr(found, name)
            for name in found.__struct_fields__
            if name not in ("environment", "facts", "metrics")
        }
        print_table((name, str(value)) for name, value in (facts | found.environment).items() if value is not None)
        say("")
        show(report_of(store, found))


@experiments.command("rm")
@click.argument("names", metavar="EXPERIMENT...", nargs=-1, required=True)
@options.database
def remove_experiments(names: tuple[str, ...], db: str) -> None:
    """Remove experiments and their trials."""
    with open_store(db) as store:
        found = [store.find(name) for name in names]
        for suite, marked in store.baselines().items():
            if marked in found:
                raise UsageError(
                    f"Experiment {marked.id} is the baseline of `{suite}`. Run `agentlens baseline unset` first."
                )
        for each in found:
            if solo := store.get(each.facts.solo):
                store.remove(solo)
            store.remove(each)
            say(f"Removed experiment {each.id} ({each.name}).")


@experiments.command("prune")
@click.option("--keep", type=click.IntRange(0), default=20, show_default=True, help="Each suite's newest experiments.")
@click.option("--older-than", type=click.FloatRange(0), default=30, show_default=True, metavar="DAYS")
@click.option("--dry-run", is_flag=True, help="List them, and remove nothing.")
@options.database
def prune(keep: int, older_than: float, dry_run: bool, db: str) -> None:
    """Remove old experiments. Marked baselines stay, and so does what those that stay were compared with."""
    from agentlens.store.tidying import outdated

    with open_store(db) as store:
        found = outdated(store, keep, older_than)
        if dry_run:
            return _list(store, found)
        for each in found:
            store.retire(each)
        store.reclaim_space()
    return say(f"Removed {len(found):,} experiment{'s' * (len(found) != 1)}.")


@click.group()
def baseline() -> None:
    """Mark the experiment that others are compared with."""


@baseline.command("set")
@options.experiment
@options.database
def set_baseline(experiment: str, db: str) -> None:
    """Make an experiment its suite's baseline."""
    with open_store(db) as store:
        found = store.find(experiment)
        if found.selection or not found.complete:
            raise UsageError(f"Experiment {found.id} did not run every case, so it cannot be a baseline.")
        store.mark_baseline(found.suite, found)
        say(f"Experiment {found.id} ({found.name}) is now the baseline of {found.suite}.")
    if found.suite_as_typed:
        suggest("check", found.suite_as_typed, "--baseline", "baseline", *options.in_store(db))


def _marked(store: "Store", suite: str | None) -> dict[str, "Experiment"]:
    from agentlens.suite.load import suite_name

    marked = store.baselines()
    name = (suite_name(Path(suite)) or suite) if suite and suite not in marked else suite
    if name and name not in marked:
        raise UsageError(f"The suite `{name}` has no baseline.{did_you_mean(name, marked)}")
    return {name: marked[name]} if name else marked


@baseline.command("show")
@click.argument("suite", required=False)
@options.database
def show_baselines(suite: str | None, db: str) -> None:
    """Show each suite's baseline."""
    with open_store(db) as store:
        if marked := _marked(store, suite):
            _list(store, marked.values())
        else:
            say("No baseline is marked. Mark one with `agentlens run SUITE --set-baseline`.")


@baseline.command("unset")
@click.argument("suite", required=False)
@options.database
def unset_baseline(suite: str | None, db: str) -> None:
    """Remove a suite's mark. The experiment stays."""
    with open_store(db) as store:
        marked = _marked(store, suite)
        if len(marked) != 1:
            raise UsageError(f"Name the suite: {', '.join(marked)}." if marked else "No baseline is marked.")
        for name in marked:
            store.mark_baseline(name, None)
            say(f"{name} has no baseline now.")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Listen on this port. [default: 7447, or a free one]")
@click.option("--open/--no-open", "launch", default=None, help="Open a browser. [default: in a terminal]")
@options.database
def view(port: int | None, launch: bool | None, db: str) -> None:
    """Browse experiments, comparisons and history."""
    import webbrowser

    from agentlens.viewer.server import serve

    def announce(address: str) -> None:
        say(f"The viewer is at {address} until you press Ctrl-C.")
        if sys.stdout.isatty() if launch is None else launch:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    serve(db, port, announce)
