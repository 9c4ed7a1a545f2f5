"""The commands that reach a verdict."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.insight import show_estimate
from agentlens.cli.output import deliver, report_files, suggest
from agentlens.cli.ranking import rank
from agentlens.core.errors import UsageError

if TYPE_CHECKING:
    from agentlens.core.options import Options
    from agentlens.verdict.model import Verdict


def conclude(job: Callable[["Options"], "Verdict"], given: dict[str, Any]) -> "Verdict":
    from agentlens.cli.progress import progress

    files = report_files(given)

    def with_progress() -> "Verdict":
        with progress() as shown:
            return job(options.job_options(**given, progress=shown))

    verdict = deliver(with_progress, files, given["db"])
    _suggest_after(verdict, options.in_store(given["db"]))
    return verdict


def _suggest_after(verdict: "Verdict", store: list[str]) -> None:
    from agentlens.report.view import broken_cases

    if verdict.candidate is None or verdict.error:
        return
    if broken := broken_cases(verdict):
        against = ["--against", verdict.baseline.id] if verdict.baseline else []
        suggest("show", verdict.candidate.id, broken[0].id, *against, *store)
    else:
        suggest("view", *store)


def _estimate(suite: Path, given: dict[str, Any], sides: int, stored_baseline: bool = False) -> None:
    from agentlens.commands.forecast import estimate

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
    from agentlens.commands import check as job

    if dry_run:
        return _estimate(suite, given, sides=2, stored_baseline=baseline is not None)
    sys.exit(conclude(lambda chosen: job.check(suite, chosen, base, baseline), given).exit_code)


@click.command()
@options.suite
@click.option("--set-baseline", is_flag=True, help="If the run passes, mark it as the suite's baseline.")
@click.option(
    "--prompt", "prompts", type=options.FILE, multiple=True, help="Use this prompt file instead of the suite's."
)
@options.reporting
@options.running
def run(suite: Path, set_baseline: bool, dry_run: bool, prompts: tuple[Path, ...], **given: Any) -> None:
    """Run the working tree alone, with the absolute gates. Given several models or prompts, rank them."""
    from agentlens.commands import check as job

    if prompts or len(given["models"]) > 1:
        files = report_files(given)
        if (
            set_baseline
            or dry_run
            or any(map(given.get, ("gates", "resume", "shard", "cluster")))
            or files.keys() - {"json"}
        ):
            raise UsageError(
                "A ranking takes no gates, baseline, dry run, shard, cluster or --resume, and writes only --json."
            )
        return rank(suite, prompts, files.get("json"), given)
    if dry_run:
        return _estimate(suite, given, sides=1)
    sys.exit(conclude(lambda chosen: job.run(suite, chosen, set_baseline), given).exit_code)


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

    sys.exit(conclude(lambda chosen: job.compare(candidate, baseline, chosen, confirm), given).exit_code)


@click.command()
@options.experiment
@click.option("--suite", type=options.FILE, help="[default: the one that the experiment ran]")
@click.option("--name", help="What to call the new experiment.")
@options.reporting
@options.environment
def rescore(experiment: str, suite: Path | None, **given: Any) -> None:
    """Apply today's evaluators to stored trials, without calling the agent."""
    from agentlens.commands import rescore as job

    sys.exit(conclude(lambda chosen: job.rescore(experiment, suite, chosen), given).exit_code)


@click.command()
@click.argument("databases", metavar="DATABASE...", nargs=-1, required=True)
@click.option("--name", help="What to call the whole experiment.")
@options.reporting
def merge(databases: tuple[str, ...], **given: Any) -> None:
    """Give one verdict on the shards that `--shard` stored in these databases."""
    from agentlens.commands import merge as job
    from agentlens.core.options import Options

    files = report_files(given)
    sys.exit(deliver(lambda: job.merge(databases, Options(**given)), files, given["db"]).exit_code)


COMMANDS = (check, run, compare, rescore, merge)
