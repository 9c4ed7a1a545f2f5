"""`judge calibrate`, and `cache`, which holds judges' verdicts."""

from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import print_table, say


@click.group()
def judge() -> None:
    """Measure a judge."""


@judge.command()
@options.suite
@click.argument("labels", type=options.FILE, required=False)
@click.option("--check", "name", help="Which of the suite's judges.")
@click.option("--case", "cases", metavar="ID", multiple=True, help="Take the judge from this case.")
@click.option("--repetitions", "times", type=click.IntRange(1, 100), default=3, show_default=True)
@click.option("--env-file", "env_files", type=options.FILE, multiple=True)
@options.database
def calibrate(suite: Path, labels: Path | None, name: str | None, times: int, **given: Any) -> None:
    """Compare a judge with the marks that you made in `view`, or with your LABELS.

    LABELS is CSV or JSONL with `output` and `passed`, and perhaps `input` and `expected`.
    """
    from agentlens.commands import calibrate as job

    result = job.calibrate(suite, labels, name, times, options.job_options(**given))
    found = result.agreement

    def share(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.1%}"

    for place, label, reason in result.disagreements[:20]:
        say(f"{place}: labelled a {'pass' if label else 'failure'}; {reason}")
    say(f"\n`{result.check}` on {found.items} labelled outputs, asked {times} times each")
    print_table(
        [
            (
                "agrees with the labels",
                f"{share(found.accuracy)} (95% interval {' to '.join(map(share, found.interval))})",
            ),
            ("Cohen's kappa", "unknown" if found.kappa is None else f"{found.kappa:.2f}"),
            ("passes a bad output", share(found.false_passes)),
            ("fails a good output", share(found.false_failures)),
            ("agrees with itself", share(found.with_itself)),
            ("unreadable replies", str(result.unreadable)),
        ]
    )


@click.group()
def cache() -> None:
    """Look at or empty the cache of judges' verdicts."""


@cache.command()
@options.cache_folder
def stats(cache_dir: Path) -> None:
    """Show the cache's size."""
    from agentlens.gateway.recordings import Cache

    found = Cache(cache_dir).stats()
    say(f"{cache_dir}: {found.entries:,} entries in {found.files} files, {found.bytes:,} bytes")


@cache.command()
@options.cache_folder
def clear(cache_dir: Path) -> None:
    """Empty the cache."""
    from agentlens.gateway.recordings import Cache

    Cache(cache_dir).clear()
    say(f"Emptied {cache_dir}.")
