"""`drift`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import conclude
from agentlens.core.limits import MOST_REPETITIONS


@click.command()
@options.suite
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Leave out earlier runs, to accept a fall."
)
@click.option("--repetitions", type=click.IntRange(1, MOST_REPETITIONS), help="The least runs per case.")
@click.option("--max-cost", type=options.POSITIVE, metavar="USD", help="Start no further run once this is spent.")
@options.selecting
@options.agent_setting
@options.readable_reports
@options.database
def drift(suite: Path, since: datetime | None, **given: Any) -> None:
    """Run the checkout live, and tell what fell since its earlier runs."""
    from agentlens.commands import drift as job

    conclude(lambda chosen: job.drift(suite, chosen, since and since.date()), given | {"cassette": None})
