"""`compare`, `rescore` and `merge`: verdicts from stored trials."""

import sys
from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import conclude, deliver, report_files


@click.command()
@click.option(
    "--candidate", required=True, metavar="EXPERIMENT", help="By id or name.", shell_complete=options.experiment_names
)
@click.option("--baseline", metavar="EXPERIMENT", help="[default: the suite's marked baseline]")
@click.option("--confirm", is_flag=True, help="Settle unconfirmed cases by running both commits again.")
@options.reporting
@options.environment
def compare(candidate: str, baseline: str | None, confirm: bool, **given: Any) -> None:
    """Compare two stored experiments."""
    from agentlens.commands import compare as job

    conclude(lambda chosen: job.compare(candidate, baseline, chosen, confirm), given)


@click.command()
@options.experiment
@click.option("--suite", type=options.FILE, help="[default: the one that the experiment ran]")
@click.option("--name", help="What to call the new experiment.")
@options.reporting
@options.environment
def rescore(experiment: str, suite: Path | None, **given: Any) -> None:
    """Apply today's evaluators to stored trials, without calling the agent."""
    from agentlens.commands import rescore as job

    conclude(lambda chosen: job.rescore(experiment, suite, chosen), given)


@click.command()
@click.argument("databases", metavar="DATABASE...", nargs=-1, required=True)
@click.option("--name", help="What to call the whole experiment.")
@options.reporting
def merge(databases: tuple[str, ...], **given: Any) -> None:
    """Give one verdict on the shards that `--shard` stored in these databases."""
    from agentlens.commands import merge as job

    files = report_files(given)
    sys.exit(
        deliver(lambda: job.merge(databases, options.job_options(**given)), files, given["db"], *databases).exit_code
    )
