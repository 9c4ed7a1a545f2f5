"""The commands that look closer: at one case, and at the commits behind it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import say, suggest
from agentlens.core.errors import UsageError, did_you_mean
from agentlens.report.escaping import for_log, printable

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
    from agentlens.report.trace_text import measures, trial_diff, trial_lines
    from agentlens.store.store import open_store

    with open_store(db) as store:
        found = store.find(experiment)
        other = store.find(against, found.suite) if against else store.look_up(str(found.paired_with))
        sides = [(found, _pick(store, found, case, repetition, passed=False))]
        if other and not alone:
            sides.insert(0, (other, _pick(store, other, case, repetition, passed=True)))
    trials = [trial for _, trial in sides]
    for sign, (side, trial) in zip("-+" if len(sides) > 1 else " ", sides, strict=True):
        say(f"{sign} {side.name}, repetition {trial.repetition + 1}: {measures(trial)}".strip())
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


COMMANDS = (show, bisect)
