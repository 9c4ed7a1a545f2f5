"""`init`, `demo`, `schema` and `completion`: getting started."""

import sys
from contextlib import chdir
from pathlib import Path

import click

from agentlens.cli.output import say
from agentlens.core import locations
from agentlens.core.errors import NoVerdict


@click.command()
@click.option(
    "--keep", type=click.Path(path_type=Path), metavar="FOLDER", help="Build the repository here and keep it."
)
def demo(keep: Path | None) -> None:
    """Catch a bug in a sample agent. No key, no network."""
    from tempfile import TemporaryDirectory

    from agentlens.cli.check import check
    from agentlens.starter.files import build_demo

    arguments = ["suites/support.yaml", "--base", "main", "--gates", "gates.yaml"]
    with TemporaryDirectory(prefix="agentlens-demo-") as scratch:
        folder = keep or Path(scratch)
        patch = build_demo(folder)
        say("A support agent, on an offline scripted model, gets this pull request:\n")
        for line in patch.splitlines():
            click.secho(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))
        say(f"\n$ agentlens check {' '.join(arguments)}")
        try:
            with chdir(folder):
                check.main([*arguments, "--python", sys.executable, "--db", locations.DB])
        except SystemExit as ended:
            if ended.code != 1:
                raise NoVerdict(f"The demo's check should have failed a gate, but exited {ended.code}.") from None
    look = f"The repository is in {keep}." if keep else "`agentlens demo --keep FOLDER` keeps the repository."
    say(f"\nThat exit code, 1, would block the pull request. {look}\nNext: `agentlens init` in your own project.")


@click.command()
@click.option("--agent", metavar="MODULE:FUNCTION", help="Your agent. [default: the one found, or a sample]")
@click.option("--action", metavar="OWNER/REPO@REF", help="Where the workflow gets AgentLens. [default: where you did]")
def init(agent: str | None, action: str | None) -> None:
    """Write a starter suite, gates and workflow."""
    from agentlens.starter.action_copy import FOLDER
    from agentlens.starter.files import SUITE, write_starter
    from agentlens.starter.finding import find_agents

    found = [each for each in find_agents(Path.cwd()) if agent in (None, each.target)]
    if found and not agent:
        say(f"Found the agent {found[0].target}.")
    if not found and not agent:
        say(f"Found no agent of a known framework. Under `agent:` in {SUITE}, name a function that runs yours.")
    if found[1:] and not agent:
        say(f"`agent:` could also name {', '.join(each.target for each in found[1:6])}.")
    if found and found[0].deps_type and not found[0].deps:
        say(f"It takes a {found[0].deps_type}. Name a function that makes one under `deps` in {SUITE}.")
    files = write_starter(Path.cwd(), found[0] if found else agent, action)
    shown = {"".join(path.partition(FOLDER)[:2]): written for path, written in files.items()}
    for path, written in shown.items():
        say(f"{'Wrote' if written else 'Kept the existing'} {path}")
    say(f"\nNext: agentlens run {SUITE} --gates gates.yaml")
    say(f"Commit these files, change the agent, then: agentlens check {SUITE} --gates gates.yaml")


@click.command()
@click.argument("kind", type=click.Choice(["suite", "gates", "report"]))
def schema(kind: str) -> None:
    """Print a JSON Schema, for editors and scripts."""
    import json

    from agentlens.report import json_file
    from agentlens.suite.schema import gates_schema, suite_schema

    click.echo(json.dumps({"suite": suite_schema, "gates": gates_schema, "report": json_file.schema}[kind](), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print shell completion: eval "$(agentlens completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "agentlens", "_AGENTLENS_COMPLETE", f"{shell}_source")
