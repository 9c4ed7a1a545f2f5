"""`check` and `run`, also as a dry run or a ranking."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import conclude, report_files, say
from agentlens.cli.rank import rank
from agentlens.core.errors import UsageError

if TYPE_CHECKING:
    from agentlens.commands.forecast import Estimate


@click.command()
@options.suites
@click.option(
    "--base", metavar="REF", help="The commit to compare with. [default: from the CI event, or the merge base]"
)
@click.option("--baseline", metavar="EXPERIMENT", help="Screen against stored trials; `baseline` is the marked one.")
@click.option(
    "--blame", type=click.IntRange(1), metavar="RUNS", help="Spend up to this many runs to find the lines at fault."
)
@options.reporting
@options.running
def check(suites: tuple[Path, ...], base: str | None, baseline: str | None, dry_run: bool, **given: Any) -> None:
    """Compare the working tree with a base commit. Several suites, or a folder of them, get one verdict."""
    from agentlens.commands import suites as job

    if dry_run:
        _estimate(suites, given, sides=2, base=base, stored_baseline=baseline is not None)
    else:
        conclude(lambda chosen: job.check(suites, chosen, base, baseline), given, suites)


@click.command()
@options.suites
@click.option("--set-baseline", is_flag=True, help="If the run passes, mark it as the suite's baseline.")
@click.option(
    "--prompt", "prompts", type=options.FILE, multiple=True, help="Use this prompt file instead of the suite's."
)
@options.reporting
@options.running
def run(suites: tuple[Path, ...], set_baseline: bool, dry_run: bool, prompts: tuple[Path, ...], **given: Any) -> None:
    """Run the working tree alone, with the absolute gates. Given several models or prompts, rank them."""
    from agentlens.commands import suites as job
    from agentlens.commands.reports import are_several

    if prompts or len(given["models"]) > 1:
        if set_baseline or dry_run or any(map(given.get, ("gates", "resume", "shard", "cluster"))):
            raise UsageError("A ranking takes no gates, baseline, dry run, shard, cluster or --resume.")
        if are_several(suites):
            raise UsageError("A ranking takes one suite.")
        rank(suites[0], prompts, given)
    elif dry_run:
        _estimate(suites, given, sides=1)
    else:
        conclude(lambda chosen: job.run(suites, chosen, set_baseline), given, suites)


def _estimate(suites: Sequence[Path], given: dict[str, Any], **against: Any) -> None:
    from dataclasses import replace

    from agentlens.commands import forecast
    from agentlens.commands.reports import are_several
    from agentlens.commands.suites import opened

    report_files(given)
    chosen = options.job_options(**given)
    if not are_several(suites):
        _say_estimate("Dry run", forecast.estimate(suites[0], chosen, **against))
        return
    estimates = []
    with opened(suites, chosen) as checkouts:
        for each in checkouts:
            # The gates have been checked against all the suites, and matter here only for the repetitions.
            alone = replace(each.options, gates=None, repetitions=each.suite.repetitions)
            estimates.append(forecast.estimate(each.suite.path, alone, **against))
            _say_estimate(f"Dry run of `{each.suite.name}`", estimates[-1])

    def total(field: str) -> Any:
        values = [getattr(each, field) for each in estimates]
        return None if None in values else sum(values)

    figures = {field: total(field) for field in ("cases", "least_runs", "expected_runs", "cost_usd", "seconds")}
    _say_estimate("In all", forecast.Estimate(**figures), "some of these suites")


def _say_estimate(heading: str, estimate: "Estimate", whose: str = "this suite") -> None:
    from agentlens.core.values import count
    from agentlens.verdict.phrasing import amount

    say(f"{heading}: {count(estimate.cases, 'case')}, at least {count(estimate.least_runs, 'agent run')}.")
    if estimate.expected_runs is None:
        say(f"No trials of {whose} are stored, so cost and time are unknown.")
        return
    cost = "an unknown cost" if estimate.cost_usd is None else amount("cost_usd", estimate.cost_usd)
    time = "" if estimate.seconds is None else f", in {estimate.seconds:,.0f} s of the agent's time"
    say(f"Going by stored trials, an unchanged agent takes about {estimate.expected_runs:,.0f} runs: {cost}{time}.")
    if estimate.remembered:
        say(f"That is with {count(estimate.remembered, 'stored trial')} a case, if every request has changed.")
        say("A case whose requests are the same replays for free, and code that was checked before costs nothing.")
