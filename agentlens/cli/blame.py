"""`blame`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import say
from agentlens.cli.progress import progress
from agentlens.core.errors import NoVerdict

if TYPE_CHECKING:
    from agentlens.core.culprits import Blame


@click.command()
@options.suite
@click.option("--case", required=True, metavar="ID")
@click.option(
    "--base", metavar="REF", help="The commit to compare with. [default: from the CI event, or the merge base]"
)
@click.option("--json", "json_file", type=options.FILE, help="Also write the result as JSON.")
@click.option("--model", "models", multiple=True, help="Use this model with every subset of the hunks.")
@options.agent_setting
@click.option("--max-trials", type=click.IntRange(1), help="Stop after this many agent runs, besides replayed ones.")
@click.option("--max-cost", type=options.POSITIVE, metavar="USD", help="Start no further run once this is spent.")
@click.option("--max-time", type=options.POSITIVE, metavar="SECONDS", help="Stop after this long.")
@click.option("--share/--no-share", default=True, help="Replay a model's answers to subsets that ask the same.")
def blame(suite: Path, case: str, base: str | None, json_file: Path | None, **given: Any) -> None:
    """Find the changed lines that broke a case, allowing for noise."""
    from agentlens.commands import blame as job
    from agentlens.commands.reports import failure_message, require_writable
    from agentlens.core.culprits import Blame
    from agentlens.core.values import count
    from agentlens.report.culprits import as_text, findings

    require_writable(filter(None, [json_file]))
    try:
        with progress() as shown:
            found = job.blame(suite, base, options.job_options(**given, cases=[case], progress=shown))
    except (Exception, KeyboardInterrupt) as error:  # An old file must not stand for this run.
        _write(json_file, Blame(case=case, summary=failure_message(error)))
        raise
    _write(json_file, found)
    for finding in findings(found.culprits):
        say("\n".join([*as_text(finding), ""]))
    say(found.summary)
    replayed = f", of which {found.replayed_trials:,} made no new model call" * bool(found.replayed_trials)
    say(f"{count(found.hunks, 'hunk')}, {count(found.trials, 'run')}{replayed}.")
    sys.exit(0 if found.culprits else NoVerdict.exit_code)


def _write(path: Path | None, found: "Blame") -> None:
    import msgspec

    from agentlens.core.text_files import write_text

    if path:
        write_text(path, msgspec.json.format(msgspec.json.encode(found)).decode() + "\n")
