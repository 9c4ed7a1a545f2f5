"""The command line. Each command parses, calls and prints, and imports what it needs only when it runs."""

import gc
import signal
import sys
from typing import Any

import click

from agentlens import __version__
from agentlens.cli import (
    accept,
    blame,
    check,
    comment,
    compare,
    drift,
    experiments,
    explore,
    first_cases,
    import_export,
    init,
    judge,
    power,
    show,
)
from agentlens.cli.output import log_verbosely, say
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
        except KeyboardInterrupt:
            say("Interrupted." + " Add --resume to go on." * (ctx.invoked_subcommand in ("check", "run")), err=True)
            ctx.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:  # Python's own exit code, 1, would read as a failed gate.
            from agentlens.commands.reports import failure_message

            say(failure_message(error), err=True)
            ctx.exit(error.exit_code if isinstance(error, AgentLensError) else NoVerdict.exit_code)


def _interrupt(number: int, frame: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="agentlens")
def main() -> None:
    """Did this change make the agent worse, and where?

    Exit codes: 0 passed, 1 a gate failed, 2 bad usage or input, 3 no verdict.
    """


def _offer_verbose(command: click.Command) -> None:
    """Before or after the name of any command."""
    help_ = "Log each step to stderr."
    click.option("--verbose", "-v", is_flag=True, expose_value=False, callback=log_verbosely, help=help_)(command)
    for each in getattr(command, "commands", {}).values():
        _offer_verbose(each)


import_export.import_.add_command(first_cases.cases)
for _command in (
    *(check.check, check.run, accept.accept, drift.drift, compare.compare, compare.rescore, compare.merge),
    *(experiments.report, experiments.experiments, experiments.baseline),
    *(show.show, show.history, show.bisect, blame.blame, power.power, experiments.view),
    *(explore.explore, explore.generate, explore.mutate, first_cases.snapshot, judge.judge, judge.cache),
    *(import_export.import_, import_export.export, comment.github, comment.gitlab),
    *(init.demo, init.init, init.schema, init.completion),
):
    main.add_command(_command)
_offer_verbose(main)
