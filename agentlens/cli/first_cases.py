"""`import cases` and `snapshot`: cases from a log, and checks from what the agent does today."""

import os
import re
from pathlib import Path
from typing import Any

import click

from agentlens.cli import options
from agentlens.cli.output import say, suggest
from agentlens.cli.progress import progress
from agentlens.core.errors import UsageError
from agentlens.core.limits import MOST_REPETITIONS

_SUITES = (".yaml", ".yml", ".json")
_MOST_CASES = 10_000

_force = click.option("--force", is_flag=True, help="Replace the file that --out names.")


def _require_usable(out: Path, source: Path, force: bool, suffixes: tuple[str, ...]) -> None:
    if out.suffix.lower() not in suffixes:
        raise UsageError(f"--out must end in one of {', '.join(suffixes)}.")
    if out.exists() and source.exists() and out.samefile(source):
        raise UsageError(f"{out} is what this command reads. Name another file.")
    if os.path.lexists(out) and not force:
        raise UsageError(f"{out} would be overwritten. Name another file, or add --force.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", type=options.FILE, required=True, help="The case file to write: YAML, JSON or JSONL.")
@click.option("--agent", metavar="MODULE:FUNCTION", help="Write a whole suite, for this agent.")
@click.option("--limit", type=click.IntRange(1, _MOST_CASES), default=50, show_default=True, help="The most cases.")
@click.option("--each-turn", is_flag=True, help="Make a case of each turn of a chat, with what came before it.")
@click.option(
    "--mocks",
    type=click.Choice(["data", "text", "none"]),
    default="data",
    show_default=True,
    help="Mock the tools with their results parsed as JSON, or as they were logged, or not at all.",
)
@_force
def cases(file: Path, out: Path, agent: str | None, force: bool, **choices: Any) -> None:
    """Make cases of chat JSONL, or of OpenTelemetry, OpenInference or Langfuse traces."""
    from agentlens.core.text_files import write_text
    from agentlens.explore.saving import as_file
    from agentlens.importers.logs.cases import import_cases
    from agentlens.suite.model import FUNCTION_PATTERN

    if agent is not None and not re.fullmatch(FUNCTION_PATTERN, agent):
        raise UsageError("--agent takes module:function, such as support.agent:run.")
    _require_usable(out, file, force, _SUITES if agent else (*_SUITES, ".jsonl"))
    imported = import_cases(file, **choices)
    heading = "Cases from a log. Secrets are masked, but names and addresses are not: read it before you commit it."
    mocked = sorted({tool for case in imported.cases for tool in case.get("mocks", ())})
    # Where a case has no result for a tool, the real one must not run unasked.
    settings = {"agent": agent, **({"side_effects": mocked} if mocked else {})} if agent else {}
    write_text(out, as_file(out, heading, settings, imported.cases))
    for line in imported.notes:
        say(line)
    say(f"Wrote {out}. Read it for personal data. So far, its cases check only that the agent does not fail.")
    if agent:
        suggest("snapshot", out, "--out", out.with_stem(f"{out.stem}-snapshot"))
        return
    if mocked:
        say("A tool really runs in a case that has no mock of it, unless the suite lists it under `side_effects`.")
    say(f"Next: name {out.name} under `cases` in a suite, and run `agentlens snapshot` on that.", err=True)


@click.command()
@options.suite
@click.option("--out", type=options.FILE, required=True, help="The suite to write: YAML or JSON.")
@click.option(
    "--repetitions",
    "runs",
    type=click.IntRange(2, MOST_REPETITIONS),
    help="The runs of each case. [default: 5, or 10 if the agent varies]",
)
@_force
@options.selecting
@options.environment
def snapshot(suite: Path, out: Path, runs: int | None, force: bool, **given: Any) -> None:
    """Run the agent a few times, and write the checks that held every time."""
    from agentlens.core.text_files import write_text
    from agentlens.core.values import count, shorten
    from agentlens.explore.saving import as_file, extending
    from agentlens.explore.snapshot import take_snapshot

    _require_usable(out, suite, force, _SUITES)
    with progress() as shown:
        taken = take_snapshot(suite, out, runs, options.job_options(**given, progress=shown))
    heading = f"What held in each of {taken.runs} runs. That does not make it right: review each check."
    write_text(out, as_file(out, heading, extending(out, taken.parent), taken.cases))
    checks = count(sum(len(case["evaluators"]) for case in taken.cases), "check")
    say(f"Wrote {checks} of {count(len(taken.cases), 'case')} to {out}, from {taken.runs} runs of each. Review them.")
    for case, reason in taken.left_out.items():
        say(f"Left out {case}: {shorten(' '.join(reason.split()), 200)}")
    suggest("check", out)
