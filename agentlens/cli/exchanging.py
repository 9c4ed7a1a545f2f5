"""The commands that bring work in from other tools, and take it out to them."""

import shlex
from importlib import import_module
from pathlib import Path

import click

from agentlens.cli import options
from agentlens.cli.output import say

_source = click.argument("path", type=click.Path(exists=True, path_type=Path))
_out = click.option("--out", type=options.FILE, required=True, metavar="SUITE", help="The suite file to write.")


@click.group("import")
def import_() -> None:
    """Convert another tool's project, or store results made elsewhere."""


def _convert(module: str, path: Path, out: Path) -> None:
    conversion = import_module(f"agentlens.importers.{module}").convert(path, out)
    conversion.write()
    for line in (*(f"Wrote {each}" for each in conversion.files), *conversion.notes):
        say(line)
    gates = ["--gates", str(conversion.gates)] if conversion.gates else []
    say(f"\nNext: {shlex.join(['agentlens', 'run', str(conversion.suites[0]), *gates])}")


@import_.command()
@_source
@_out
def promptfoo(path: Path, out: Path) -> None:
    """Convert a promptfoo configuration."""
    _convert("promptfoo.convert", path, out)


@import_.command()
@_source
@_out
def evalgate(path: Path, out: Path) -> None:
    """Convert an EvalGate configuration."""
    _convert("evalgate", path, out)


COMMANDS = (import_,)
