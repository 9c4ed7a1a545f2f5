"""`view`: the store in a browser."""

import sys

import click

from agentlens.cli import options
from agentlens.cli.output import say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Listen on this port. [default: 7447, or a free one]")
@click.option("--open/--no-open", "launch", default=None, help="Open a browser. [default: in a terminal]")
@options.database
def view(port: int | None, launch: bool | None, db: str) -> None:
    """Browse experiments, comparisons and history."""
    import threading
    import webbrowser

    from agentlens.viewer.server import serve

    def announce(address: str) -> None:
        say(f"The viewer is at {address} until you press Ctrl-C.")
        if sys.stdout.isatty() if launch is None else launch:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    serve(db, port, announce)
