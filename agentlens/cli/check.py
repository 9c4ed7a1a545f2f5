"""`check` and `run`, also as a dry run or a ranking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import conclude, print_table, report_files, say, suggest
from agentlens.cli.progress import progress
from agentlens.core.errors import UsageError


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
        _estimate(suite, given, sides=2, base=base, stored_baseline=baseline is not None)
    else:
        conclude(lambda chosen: job.check(suite, chosen, base, baseline), given)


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
        _rank(suite, prompts, files.get("json"), given)
    elif dry_run:
        _estimate(suite, given, sides=1)
    else:
        conclude(lambda chosen: job.run(suite, chosen, set_baseline), given)


def _estimate(suite: Path, given: dict[str, Any], sides: int, **against: Any) -> None:
    from agentlens.commands import forecast
    from agentlens.core.values import count
    from agentlens.verdict.phrasing import amount

    report_files(given)
    estimate = forecast.estimate(suite, options.job_options(**given), sides=sides, **against)
    say(f"Dry run: {count(estimate.cases, 'case')}, at least {count(estimate.least_runs, 'agent run')}.")
    if estimate.expected_runs is None:
        say("No trials of this suite are stored, so cost and time are unknown.")
        return
    cost = "an unknown cost" if estimate.cost_usd is None else amount("cost_usd", estimate.cost_usd)
    time = "" if estimate.seconds is None else f", in {estimate.seconds:,.0f} s of the agent's time"
    say(f"Going by stored trials, an unchanged agent takes about {estimate.expected_runs:,.0f} runs: {cost}{time}.")
    if estimate.remembered:
        say(f"That is with {count(estimate.remembered, 'stored trial')} a case, if every request has changed.")
        say("A case whose requests are the same replays for free, and code that was checked before costs nothing.")


def _rank(suite: Path, prompts: Sequence[Path], json_file: Path | None, given: dict[str, Any]) -> None:
    import msgspec

    from agentlens.commands import rank as job
    from agentlens.commands.reports import require_writable
    from agentlens.core.text_files import write_text
    from agentlens.verdict.phrasing import amount, interval

    require_writable(filter(None, [json_file]), given["db"], given["cassette"])
    models = given.pop("models")
    with progress() as shown:
        standings = job.rank(suite, models, prompts, options.job_options(**given, progress=shown))
    if json_file:
        write_text(json_file, msgspec.json.format(msgspec.json.encode({"ranking": standings})).decode())
    rows = [("ID", "VARIANT", "PASS RATE", "AGAINST THE FIRST", "SCORE", "COST", "AGAINST THE FIRST", "LATENCY", "")]
    for each in standings:
        gap = each.pass_rate_gap
        remarks = ["clearly worse" if gap.high < 0 else "not clearly worse"] if gap else []
        remarks += [f"{each.beaten_by} did as well for less"] if each.beaten_by else []
        quality = (amount("pass_rate", each.pass_rate), interval("pass_rate", *(gap or (None, None))))
        cost = (amount("cost_usd", each.cost_usd), interval("cost_usd", *(each.cost_gap or (None, None))))
        score, latency = amount("score", each.score), amount("latency_ms", each.latency_ms)
        rows.append((str(each.experiment), each.name, *quality, score, *cost, latency, "; ".join(remarks)))
    print_table(rows)
    say("\nCost and latency are per trial. Each column's 95% intervals hold together, over every pair of variants.")
    if len(standings) > 1:
        pair = ("--candidate", standings[1].experiment, "--baseline", standings[0].experiment)
        suggest("compare", *pair, *options.in_store(given["db"]))
