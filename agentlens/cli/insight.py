"""The commands that learn from stored trials."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import print_table, say
from agentlens.core.errors import UsageError

if TYPE_CHECKING:
    from agentlens.commands.forecast import Estimate


@click.command()
@options.suite
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@options.database
def power(suite: Path, **given: Any) -> None:
    """Say what the suite can detect, and what more would buy."""
    from agentlens.commands import forecast
    from agentlens.core.options import Options
    from agentlens.verdict.phrasing import amount, count

    past, scenarios = forecast.power(suite, Options(**given))
    names = ", ".join(dict.fromkeys(experiment.name for experiment in past.experiments))
    say(f"From {names}: {count(len(past.rates), 'case')}, pass rate {past.rates.mean():.1%}. Simulating checks…\n")
    rows = [("CASES", "REPETITIONS", "RUNS", "COST", "BROKEN CASE", "HALVED CASE", "SUITE-WIDE DROP")]
    for each in scenarios:
        found = each.power
        rows.append(
            (
                f"{each.cases:,}",
                str(each.repetitions),
                f"{found.runs:,.0f}",
                "unknown" if past.cost_usd is None else amount("cost_usd", found.runs * past.cost_usd),
                f"{found.broken_case:.0%}",
                f"{found.halved_case:.0%}",
                "none" if found.drop is None else f"{100 * found.drop:.1f} points",
            )
        )
    print_table(rows)
    say(
        "\nThe first row is the suite as it is; further cases are taken to be like these."
        "\nRuns and cost are for an unchanged agent. Then come the chances of naming one steady case that now"
        "\nalways fails, or fails half the time, and the smallest even fall in pass rate that is blocked 4 times in 5."
    )
    if past.trials_per_case < 3:
        say(f"\nSo few trials hide flakiness. For truer figures: agentlens run {suite} --repetitions 3")


def show_estimate(estimate: "Estimate") -> None:
    from agentlens.verdict.phrasing import amount, count

    say(f"Dry run: {count(estimate.cases, 'case')}, at least {count(estimate.least_runs, 'agent run')}.")
    if estimate.expected_runs is None:
        say("No trials of this suite are stored, so cost and time are unknown.")
        return
    cost = "an unknown cost" if estimate.cost_usd is None else amount("cost_usd", estimate.cost_usd)
    time = "" if estimate.seconds is None else f", in {estimate.seconds:,.0f} s of the agent's time"
    say(f"Going by stored trials, an unchanged agent takes about {estimate.expected_runs:,.0f} runs: {cost}{time}.")


@click.command()
@options.suite
@click.argument("case", required=False)
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="How many experiments.")
@options.database
def history(suite: Path, case: str | None, limit: int, db: str) -> None:
    """Show how each case has fared, the flakiest first."""
    from agentlens.core.options import Options
    from agentlens.history.cases import case_histories
    from agentlens.project.project import Project
    from agentlens.store.store import open_store

    project = Project(suite, Options(db=db, cases=[case] if case else []))
    with open_store(db) as store:
        experiments = store.experiments(project.suite.name, limit)[::-1]
        histories = case_histories(store, experiments, project.records)
    if not experiments:
        raise UsageError(f"No experiment of this suite is stored. Run `agentlens run {suite}` first.")

    def shown(tally: tuple[int, int] | None) -> str:
        return f"{tally[0]}/{tally[1]}" if tally else "-"

    if case:
        rows = zip(experiments, histories[0].tallies, strict=True)
        lines = [(str(e.id), e.name, (e.commit or "-")[:12], e.created_at[:16], shown(tally)) for e, tally in rows]
        print_table([("ID", "NAME", "COMMIT", "CREATED", "PASSED"), *lines])
        return
    troubled = [each for each in histories if any(tally and tally[0] < tally[1] for tally in each.tallies)]
    troubled.sort(key=lambda each: -each.flakiness)
    if troubled:
        heading = ("CASE", "RUNS DISAGREE", *(f"#{experiment.id}" for experiment in experiments))
        print_table([heading, *((each.id, f"{each.flakiness:.0%}", *map(shown, each.tallies)) for each in troubled)])
    say(f"{len(histories) - len(troubled):,} of {len(histories):,} cases never failed in these experiments.")


COMMANDS = (power, history)
