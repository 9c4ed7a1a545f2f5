"""`power`: what a suite can detect."""

from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import print_table, say


@click.command()
@options.suite
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@options.database
def power(suite: Path, **given: Any) -> None:
    """Say what the suite can detect, and what more would buy."""
    from agentlens.commands import forecast
    from agentlens.core.values import count
    from agentlens.verdict.phrasing import amount

    past, scenarios = forecast.power(suite, options.job_options(**given))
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
    if past.remembered:
        say(
            f"Each check remembers {count(past.remembered, 'trial')} a case, and pays only where requests have changed."
        )
    if past.trials_per_case < 3:
        say(f"\nSo few trials hide flakiness. For truer figures: agentlens run {suite} --repetitions 3")
