"""`run` with several models or prompts: a ranking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import report_files, suggest
from agentlens.cli.progress import progress


def rank(suite: Path, prompts: Sequence[Path], given: dict[str, Any]) -> None:
    from agentlens.commands import rank as job
    from agentlens.commands.reports import require_writable
    from agentlens.core.text_files import write_text
    from agentlens.report.ranking import render

    files, models = report_files(given), given.pop("models")
    require_writable(files.values(), given["db"], given["cassette"])
    with progress() as shown:
        ranking = job.rank(suite, models, prompts, options.job_options(**given, progress=shown))
    for format_, path in files.items():
        write_text(path, render(format_, ranking))
    click.echo(render("text", ranking), nl=False)
    if len(standings := ranking.ranking) > 1:
        pair = ("--candidate", standings[1].experiment, "--baseline", standings[0].experiment)
        suggest("compare", *pair, *options.in_store(given["db"]))
