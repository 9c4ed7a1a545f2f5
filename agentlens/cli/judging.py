"""The commands that reach a verdict."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.insight import show_estimate
from agentlens.cli.output import deliver, report_files

if TYPE_CHECKING:
    from agentlens.jobs.options import Options
    from agentlens.verdict.model import Verdict


def conclude(job: Callable[["Options"], "Verdict"], given: dict[str, Any]) -> "Verdict":
    from agentlens.cli.progress import progress

    files = report_files(given)

    def with_progress() -> "Verdict":
        with progress() as shown:
            return job(options.job_options(**given, progress=shown))

    return deliver(with_progress, files)


def _estimate(suite: Path, given: dict[str, Any], sides: int, stored_baseline: bool = False) -> None:
    from agentlens.jobs.forecast import estimate

    report_files(given)
    show_estimate(estimate(suite, options.job_options(**given), sides=sides, stored_baseline=stored_baseline))


@click.command()
@options.suite
@click.option(
    "--base", metavar="REF", help="The commit to compare with. [default: from the CI event, or the merge base]"
)
@click.option("--baseline", metavar="EXPERIMENT", help="Screen against stored trials; `baseline` is the marked one.")
@options.reporting
@options.running
def check(suite: Path, base: str | None, baseline: str | None, dry_run: bool, **given: Any) -> None:
    """Compare the working tree with a base commit."""
    from agentlens.jobs import check as job

    if dry_run:
        return _estimate(suite, given, sides=2, stored_baseline=baseline is not None)
    sys.exit(conclude(lambda chosen: job.check(suite, chosen, base, baseline), given).exit_code)


@click.command()
@options.suite
@click.option("--set-baseline", is_flag=True, help="If the run passes, mark it as the suite's baseline.")
@options.reporting
@options.running
def run(suite: Path, set_baseline: bool, dry_run: bool, **given: Any) -> None:
    """Run the working tree alone, with the absolute gates."""
    from agentlens.jobs import check as job

    if dry_run:
        return _estimate(suite, given, sides=1)
    sys.exit(conclude(lambda chosen: job.run(suite, chosen, set_baseline), given).exit_code)


@click.command()
@click.option("--candidate", required=True, metavar="EXPERIMENT", help="By id or name.")
@click.option("--baseline", metavar="EXPERIMENT", help="[default: the suite's marked baseline]")
@click.option("--confirm", is_flag=True, help="Settle unconfirmed cases by running both commits again.")
@options.reporting
@options.environment
def compare(candidate: str, baseline: str | None, confirm: bool, **given: Any) -> None:
    """Compare two stored experiments."""
    from agentlens.jobs import compare as job

    sys.exit(conclude(lambda chosen: job.compare(candidate, baseline, chosen, confirm), given).exit_code)


COMMANDS = (check, run, compare)
