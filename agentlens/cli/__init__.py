"""The command line. Commands parse, call a job and print; each imports what it needs only when it runs."""

import gc
import signal
import sys
from typing import Any

import click

from agentlens import __version__
from agentlens.cli import (
    exchanging,
    experiments,
    exploring,
    insight,
    investigating,
    judging,
    models,
    publishing,
    starting,
    viewing,
)
from agentlens.cli.output import complain, failure_message
from agentlens.core.errors import AgentLensError, NoVerdict

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # CI cancels with SIGTERM, and a closed terminal sends SIGHUP: clean up as after Ctrl-C.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _interrupt)
        # Most of what a command makes lives to its end. Searching that for cycles, while it runs and again when the
        # interpreter exits, took a quarter of a short run.
        gc.set_threshold(200_000, 50, 100)
        ctx.call_on_close(gc.freeze)
        sys.setswitchinterval(0.0005)  # Or a thread that is importing holds up each system call here for 5 ms.
        try:
            return super().invoke(ctx)
        except AgentLensError as error:
            complain(str(error))
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            complain("Interrupted." + " Add --resume to go on." * (ctx.invoked_subcommand in ("check", "run")))
            ctx.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:  # Python's own exit code, 1, would read as a failed gate.
            complain(failure_message(error))
            ctx.exit(NoVerdict.exit_code)


def _interrupt(number: int, frame: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="agentlens")
def main() -> None:
    """Did this change make the agent worse, and where?

    Exit codes: 0 passed, 1 a gate failed, 2 bad usage or input, 3 no verdict.
    """


for _module in (
    judging,
    experiments,
    insight,
    investigating,
    viewing,
    exploring,
    models,
    exchanging,
    publishing,
    starting,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
