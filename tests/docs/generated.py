"""The pages that are made from the code. `make docs` writes them."""

import json
from pathlib import Path

import click

from agentlens.cli import main
from agentlens.report import json_file
from agentlens.suite.schema import gates_schema, suite_schema

DOCS = Path(__file__).parents[2] / "docs"


def _sections(command, parent, name):
    context = click.Context(command, parent, name, terminal_width=110)
    if isinstance(command, click.Group):
        for each, inner in sorted(command.commands.items()):
            yield from () if inner.hidden else _sections(inner, context, each)
    else:
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"


def pages():
    heading = "# Command reference\n\nGenerated from `--help` by `make docs`.\n"
    schemas = {"suite": suite_schema, "gates": gates_schema, "report": json_file.schema}
    return {
        DOCS / "reference.md": "\n".join([heading, *_sections(main, None, "agentlens")]),
        **{DOCS / f"schemas/{name}.json": json.dumps(schema(), indent=2) + "\n" for name, schema in schemas.items()},
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
