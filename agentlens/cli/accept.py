"""`accept`."""

from pathlib import Path

import click

from agentlens.cli import options
from agentlens.cli.output import say
from agentlens.core.errors import UsageError

_MOST_SHOWN = 20


@click.command()
@click.option("--reason", metavar="TEXT", required=True, help="Why the change is intended. The report shows it.")
@click.option("--case", "cases", metavar="ID", multiple=True, help="Accept this case; repeat for more.")
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Accept this metric's change.")
@click.option("--suite", metavar="NAME", help="Whose cases and metrics, where there are several suites.")
@click.option("--removed-suite", "removed", metavar="NAME", multiple=True, help="Accept this suite's removal.")
@click.option("--gates", type=options.FILE, help="The file to edit. [default: the last check's, or gates.yaml]")
@click.option("--report", type=options.FILE, help="A check's JSON report, to use in place of the last check.")
@options.database
def accept(
    reason: str,
    cases: tuple[str, ...],
    metrics: tuple[str, ...],
    suite: str | None,
    removed: tuple[str, ...],
    gates: Path | None,
    report: Path | None,
    db: str,
) -> None:
    """Accept what blocked the last check, or only what you name, in the gates file."""
    from agentlens.commands import accept as job
    from agentlens.core.gates import Acceptance
    from agentlens.suite.edit_gates import spell
    from agentlens.verdict.phrasing import listed

    if not all((*cases, *metrics, *removed)):
        raise UsageError("--case, --metric and --removed-suite each need a name.")
    named = [Acceptance(case=each) for each in cases] + [Acceptance(metric=each) for each in metrics]
    done = job.accept(reason, named + [Acceptance(suite=each) for each in removed], suite, gates, report, db)
    for heading, entries in (
        (f"Added to {done.file}:", done.added),
        (f"Already in {done.file}:", done.present),
        ("Cleared, since an entry counts only in the change that adds it:", done.cleared),
    ):
        if entries:
            more = [f"  … and {len(entries) - _MOST_SHOWN:,} more"] if entries[_MOST_SHOWN:] else []
            say("\n".join([heading, *(f"  - {spell(entry)}" for entry in entries[:_MOST_SHOWN]), *more]))
    if done.still_failing:
        say(f"No entry can lift {listed(done.still_failing)}, which will still fail.")
    elif done.added:
        say("Commit the file with your change.")
