"""`show`, `history` and `bisect`: a closer look at a case."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import print_table, say, suggest
from agentlens.core.errors import UsageError, did_you_mean
from agentlens.report.escaping import for_log, printable
from agentlens.store import open_store

if TYPE_CHECKING:
    from agentlens.core.records import Experiment, Trial
    from agentlens.store.store import Store


@click.command()
@options.experiment
@click.argument("case")
@click.option("--against", metavar="EXPERIMENT", help="Show the difference from this one. [default: its own baseline]")
@click.option("--alone", is_flag=True, help="Show only the trace, even if it has a baseline.")
@click.option("--repetition", type=click.IntRange(1), help="[default: the first that failed]")
@options.database
def show(experiment: str, case: str, against: str | None, alone: bool, repetition: int | None, db: str) -> None:
    """Show a case's trace, or how it differs between two experiments."""
    from agentlens.report.steps import trial_diff, trial_lines
    from agentlens.report.view import measured

    with open_store(db) as store:
        found = store.find(experiment)
        own = filter(None, map(store.get, (found.paired_with, found.facts.stored)))
        other = next((each for each in own if list(store.trials(each, case))), None)
        other = store.find(against, found.suite) if against else other
        sides = [(found, _pick(store, found, case, repetition, passed=False))]
        if other and not alone:
            sides.insert(0, (other, _pick(store, other, case, repetition, passed=True)))
    trials = [trial for _, trial in sides]
    for sign, (side, trial) in zip("-+" if len(sides) > 1 else " ", sides, strict=True):
        facts = " · ".join([trial.outcome, *measured(trial)])
        say(f"{sign} {side.name}, repetition {trial.repetition + 1}: {facts}".strip())
    say("")
    for line in trial_diff(*trials) if len(trials) > 1 else trial_lines(trials[0]):
        click.secho(for_log(printable(line)), fg={"-": "red", "+": "green"}.get(line[:1]))
    if found.suite_as_typed:
        suggest("history", found.suite_as_typed, case, *options.in_store(db))


def _pick(store: "Store", experiment: "Experiment", case: str, repetition: int | None, passed: bool) -> "Trial":
    trials = list(store.trials(experiment, case))
    if not trials:
        near = did_you_mean(case, (record.id for record in store.cases(experiment)))
        raise UsageError(f"Experiment {experiment.id} ({experiment.name}) has no trial of `{case}`.{near}")
    chosen = [trial for trial in trials if repetition in (None, trial.repetition + 1)]
    if not chosen:
        raise UsageError(f"Experiment {experiment.id} ran `{case}` only {len(trials)} times.")
    return next((trial for trial in chosen if trial.passed is passed), chosen[0])


@click.command()
@options.suite
@click.option("--case", required=True, metavar="ID")
@click.option("--good", required=True, metavar="REF", help="A commit at which the case did well.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A later one, at which it does not.")
@click.option("--model", "models", multiple=True, help="Use this model at every commit.")
@options.environment
def bisect(suite: Path, case: str, good: str, bad: str, **given: Any) -> None:
    """Find the commit that broke a case, allowing for noise."""
    from agentlens.commands import bisect as job

    chosen = options.job_options(**given, cases=[case])
    culprit = job.bisect(suite, good, bad, chosen, tell=lambda line: say(line, err=True))
    which = "this commit" if len(culprit.commits) == 1 else "one of these commits, which cannot be told apart"
    say("\n  ".join([f"`{case}` broke at {which}:", *culprit.commits]))
    before, after = ("{}/{}".format(*tally) for tally in (culprit.before, culprit.after))
    say(f"It passed {before} runs before that and {after} since. Certainty: {culprit.chance:.1%}.")
    say(f"Next: git show {culprit.commits[-1][:12]}", err=True)


@click.command()
@options.suite
@click.argument("case", required=False)
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="How many experiments.")
@options.database
def history(suite: Path, case: str | None, limit: int, db: str) -> None:
    """Show how each case has fared, the flakiest first."""
    from agentlens.core.values import count
    from agentlens.sides.checkout import Checkout
    from agentlens.store.history import LONG_HISTORY, case_histories, flakiest, latest

    checkout = Checkout(suite, options.job_options(db=db, cases=[case] if case else []))
    with open_store(db) as store:
        experiments = latest(store, checkout.suite.name, max(limit, LONG_HISTORY))[::-1]
        histories = case_histories(store, experiments, checkout.records)
    if not experiments:
        raise UsageError(f"No experiment of this suite is stored. Run `agentlens run {suite}` first.")

    def shown(tally: tuple[int, int] | None) -> str:
        return f"{tally[0]}/{tally[1]}" if tally else "-"

    if case:
        rows = zip(experiments[-limit:], histories[0].tallies[-limit:], strict=True)
        lines = [(str(e.id), e.name, (e.commit or "-")[:12], e.created_at[:16], shown(tally)) for e, tally in rows]
        print_table([("ID", "NAME", "COMMIT", "CREATED", "PASSED"), *lines])
        return
    troubled = [each for each in histories if any(tally and tally[0] < tally[1] for tally in each.tallies)]
    ranked = flakiest(troubled, experiments)
    if ranked:
        table = [("CASE", "ODD RUNS", *(f"#{experiment.id}" for experiment in experiments[-limit:]))]
        for each, (odd, runs, _) in ranked:
            table.append((each.id, f"{odd} of {runs}" if odd else "-", *map(shown, each.tallies[-limit:])))
        print_table(table)
    steady = f"{len(histories) - len(ranked):,} of {len(histories):,} cases"
    say(f"{steady} never failed in the latest {count(len(experiments), 'experiment')}.")
