"""`github comment`, `gitlab comment`, and the steps of the action."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentlens.cli.output import announce, deliver, say
from agentlens.cli.progress import progress
from agentlens.core.errors import AgentLensError, UsageError
from agentlens.report import DEFAULT_MARKER

if TYPE_CHECKING:
    from agentlens.ci.comment import Job, Thread

_file = click.option(
    "--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=True, help="The Markdown to post."
)
_marker = click.option("--marker", default=DEFAULT_MARKER, show_default=True, help="Tells this comment from others.")
_SAID = {
    "created": "Created the comment.",
    "updated": "Updated the comment.",
    "superseded": "Left the comment as it is: it reports on a newer commit.",
}


def _token(*names: str) -> str:
    token = next(filter(None, map(os.environ.get, names)), None)
    if token is None:
        raise UsageError(f"Set {names[0]} to a token that may write comments.")
    return token


def _post(thread: Callable[[], "Thread"], file: Path, marker: str, job: "Job") -> None:
    from agentlens.ci.comment import ApiError, publish_comment
    from agentlens.core.text_files import read_text

    try:
        say(_SAID[publish_comment(thread(), read_text(file), marker, job)])
    except ApiError as error:
        if error.status != 403 or not error.is_refusal:
            raise
        announce("warning", f"The token may not comment here, as a fork's never may. {error}")


@click.group()
def github() -> None:
    """Publish a report on GitHub."""


@github.command("comment")
@_file
@_marker
@click.option("--pr", type=click.IntRange(1), help="The pull request. [default: the event's]")
@click.option("--repo", metavar="OWNER/NAME", help="[default: GITHUB_REPOSITORY]")
def github_comment(file: Path, marker: str, pr: int | None, repo: str | None) -> None:
    """Create or update the one comment with this marker. Uses GITHUB_TOKEN."""
    from agentlens.ci.github import GitHub, PullRequest, current_job
    from agentlens.sides.events import Event

    event = Event.current()
    number = pr or (event and event.pull_request)
    if not number:
        raise UsageError("This is not a pull request's job, so name one with --pr.")
    job = current_job(event if event and event.pull_request == number else None)
    _post(lambda: PullRequest(GitHub(_token("GITHUB_TOKEN", "GH_TOKEN"), repo), number), file, marker, job)


@github.command(hidden=True)
@click.argument("step", type=click.Choice(["prepare", "check", "publish"]))
def action(step: str) -> None:
    """A step of action.yml. Only the last one's exit code tells the verdict, so that every verdict is published."""
    if step == "prepare":
        from agentlens.ci.action.prepare import prepare

        prepare()
    elif step == "check":
        from agentlens.ci.action import cached_store, check, inputs

        with suppress(AgentLensError), progress() as shown:
            if damage := cached_store.set_aside_if_damaged():
                announce("warning", f"The cached store cannot be used, so this run starts a new one. {damage}")
            deliver(
                lambda: check.check(shown),
                {name: inputs.step_file(f"report.{name}") for name in ("json", "html")},
                inputs.text("db"),
            )
    else:
        from agentlens.ci.action.publish import publish

        verdict = publish(warn=lambda message: announce("warning", message))
        if not verdict.passed:
            announce("error", f"{verdict.summary} {verdict.error or ''}")
        sys.exit(verdict.exit_code)


@click.group()
def gitlab() -> None:
    """Publish a report on GitLab."""


@gitlab.command("comment")
@_file
@_marker
@click.option("--mr", type=click.IntRange(1), envvar="CI_MERGE_REQUEST_IID", required=True, show_envvar=True)
@click.option("--project", envvar="CI_MERGE_REQUEST_PROJECT_ID", required=True, show_envvar=True, help="Id or path.")
def gitlab_comment(file: Path, marker: str, mr: int, project: str) -> None:
    """Create or update the one note with this marker. Uses GITLAB_TOKEN."""
    from agentlens.ci.gitlab import MergeRequest, current_job

    _post(lambda: MergeRequest(_token("GITLAB_TOKEN"), project, mr), file, marker, current_job())
