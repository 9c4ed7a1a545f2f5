"""Options that several commands share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from agentlens.core import locations
from agentlens.core.errors import AgentLensError, UsageError
from agentlens.core.limits import MOST_CONCURRENCY, MOST_REPETITIONS
from agentlens.core.options import Options, read_shard
from agentlens.store import open_store

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, dir_okay=False)
POSITIVE = click.FloatRange(0, min_open=True)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


suite = click.argument("suite", type=click.Path(path_type=Path))
suites = click.argument("suites", metavar="SUITE...", type=click.Path(path_type=Path), nargs=-1, required=True)

database = click.option(
    "--db",
    envvar=locations.DB_VARIABLE,
    default=locations.DB,
    metavar="PATH_OR_URL",
    show_default=True,
    show_envvar=True,
    help="Where experiments are stored.",
)


def experiment_names(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """For shell completion."""

    with (
        suppress(AgentLensError),
        open_store(ctx.params.get("db") or locations.default_db()) as store,
    ):
        return list(dict.fromkeys(each.name for each in store.experiments(limit=200) if each.name.startswith(typed)))
    return []


experiment = click.argument("experiment", shell_complete=experiment_names)

readable_reports = _together(
    click.option("--json", type=FILE, help="Also write the report as JSON."),
    click.option("--markdown", type=FILE, help="Also write the report as a pull request comment."),
    click.option("--html", type=FILE, help="Also write the report as one page, with every trace."),
)

reporting = _together(
    click.option("--gates", type=FILE, help="The rules that decide the exit code."),
    readable_reports,
    click.option("--junit", type=FILE, help="Also write the report as JUnit XML."),
    click.option("--csv", type=FILE, help="Also write the cases as CSV."),
    database,
)

cache_folder = click.option(
    "--cache-dir",
    type=click.Path(path_type=Path, file_okay=False),
    default=locations.CACHE,
    envvar=locations.CACHE_VARIABLE,
    show_default=True,
    show_envvar=True,
    help="Where the cache is.",
)

_reuse = _together(
    click.option("--cassette", type=FILE, help="Record model calls in this file, and replay them from it."),
    click.option(
        "--cassette-mode",
        type=click.Choice(["auto", "record", "replay"]),
        default="auto",
        help="Replay and record what is missing (auto), record anew, or only replay.",
    ),
    click.option("--fresh", is_flag=True, help="Use no stored trial or answer."),
    click.option("--share/--no-share", default=True, help="Ask the model once when both sides send the same request."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option(
        "--cache-max-age", type=POSITIVE, default=locations.CACHE_MAX_AGE_DAYS, metavar="DAYS", show_default=True
    ),
    cache_folder,
)

agent_setting = _together(
    click.option(
        "--python", metavar="EXE", help="The agent's interpreter. [default: the active environment, or .venv]"
    ),
    click.option(
        "--install",
        metavar="ARGS",
        help="Give each side its own environment: `auto` follows its lock file; else `uv pip install ARGS`.",
    ),
    click.option("--concurrency", type=click.IntRange(1, MOST_CONCURRENCY), help="Trials at once, over both sides."),
    click.option("--env-file", "env_files", type=FILE, multiple=True, help="Variables for the agent; later files win."),
)

environment = _together(
    agent_setting,
    click.option("--max-trials", type=click.IntRange(1), help="Stop after this many agent runs."),
    click.option("--max-cost", type=POSITIVE, metavar="USD", help="Start no further run once this is spent."),
    click.option("--max-time", type=POSITIVE, metavar="SECONDS", help="Stop after this long."),
    _reuse,
)

selecting = _together(
    click.option("--model", "models", multiple=True, help="Use this model on every side, whatever the suite says."),
    click.option("--case", "cases", metavar="ID", multiple=True, help="Run only this case; repeat for more."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Run only cases with this tag; repeat for more."),
)

running = _together(
    click.option("--name", help="What to call the experiment."),
    click.option("--repetitions", type=click.IntRange(1, MOST_REPETITIONS), help="The least runs per case and side."),
    selecting,
    environment,
    click.option("--resume", is_flag=True, help="Go on with the last run, which stopped early."),
    click.option("--shard", type=read_shard, metavar="I/N", help="Run only this part of the cases, for `merge`."),
    click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
    click.option("--dry-run", is_flag=True, help="Estimate the runs, cost and time; run nothing."),
)


def in_store(db: str) -> list[str]:
    """What a suggested command needs, to find the same database. A URL may hold a password."""
    return [] if db in (locations.DB, locations.default_db()) else ["--db", "…" if "://" in db else db]


def job_options(
    models: Sequence[str] = (), no_cache: bool = False, cluster: str | None = None, **given: Any
) -> Options:
    if len(models) > 1:
        raise UsageError("Give --model once here. `agentlens run` takes several, and ranks them.")
    if no_cache:
        given["cache_dir"] = None
    chosen = Options(model=next(iter(models), None), **given)
    if cluster:
        from agentlens.cluster.client import on_cluster

        return on_cluster(chosen, cluster)
    return chosen
