"""The event that started a CI job, and the base commit that it implies."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.sides.repository import Repository

_PRIVILEGED = ("pull_request_target", "workflow_run", "issue_comment")


class Event(msgspec.Struct, frozen=True):
    """A GitHub Actions event."""

    name: str
    payload: dict[str, Any]

    @classmethod
    def current(cls) -> "Event | None":
        name, path = os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("GITHUB_EVENT_PATH")
        if not (name and path):
            return None
        try:
            return cls(name, msgspec.json.decode(Path(path).read_bytes(), type=dict[str, Any]))
        except (OSError, msgspec.DecodeError) as error:
            raise UsageError(f"GITHUB_EVENT_PATH, {path}, cannot be read: {error}. Unset it, or fix it.") from None

    def get(self, *keys: str) -> Any:
        value: Any = self.payload
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def pull_request(self) -> int | None:
        number: int | None = self.get("pull_request", "number")
        return number

    @property
    def commented_on(self) -> int | None:
        """The pull request of an `issue_comment`, whose payload says nothing of its branch or where that lives."""
        number: int | None = self.get("issue", "number") if self.get("issue", "pull_request") else None
        return number

    @property
    def head(self) -> str | None:
        """The commit that people see the job on. For a pull request, that is not the merge commit."""
        sha: str | None = self.get("pull_request", "head", "sha")
        return sha or os.environ.get("GITHUB_SHA")


def in_ci() -> bool:
    return any(os.environ.get(name) for name in ("GITHUB_EVENT_NAME", "GITLAB_CI"))


def refuse_untrusted_code() -> None:
    event = Event.current()
    if event is None or event.name not in _PRIVILEGED:
        return
    if event.name == "issue_comment" and not event.commented_on:
        return
    if event.commented_on and not event.pull_request:
        raise UsageError(
            "Refusing to run under `issue_comment`, which does not say whether the code is a fork's. "
            "Use the action, which asks GitHub, or trigger the workflow with `pull_request`."
        )
    source = event.get("pull_request", "head", "repo", "full_name") or event.get(
        "workflow_run", "head_repository", "full_name"
    )
    if source is None or source != (event.get("repository", "full_name") or os.environ.get("GITHUB_REPOSITORY")):
        raise UsageError(
            f"Refusing to run a fork's code under `{event.name}`, where it could read this repository's secrets. "
            "Trigger the workflow with `pull_request` instead."
        )


def find_base(repository: Repository) -> str | None:
    """Fetched if need be. None only when the change is the repository's first commit."""
    if event := Event.current():
        return _github_base(event, repository)
    env = os.environ
    if sha := env.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA") or env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return repository.resolve(sha)
    if env.get("GITLAB_CI"):
        return _pushed_over(repository, env.get("CI_COMMIT_BEFORE_SHA"), env.get("CI_DEFAULT_BRANCH"), forced=True)
    return repository.default_base()


def _github_base(event: Event, repository: Repository) -> str | None:
    if event.pull_request:
        return _pull_request_base(event, repository)
    if named := event.get("merge_group", "base_sha") or event.get("inputs", "base"):
        return repository.resolve(named)
    return _pushed_over(repository, event.get("before"), event.get("repository", "default_branch"), event.get("forced"))


def _pull_request_base(event: Event, repository: Repository) -> str:
    parents = repository.parents("HEAD")
    if parents[1:] == [event.head]:
        # The payload's own `base.sha` can lag behind, and would blame the change for what others merged since.
        return repository.resolve(parents[0])
    head, recorded = repository.head(), event.get("pull_request", "base", "sha")
    # Under these events, what is checked out unless the workflow says otherwise is the default branch.
    is_default_branch = event.name in _PRIVILEGED and head == os.environ.get("GITHUB_SHA") != event.head
    with suppress(NoVerdict):
        base = repository.merge_base("HEAD", f"origin/{event.get('pull_request', 'base', 'ref')}")
        if base != head and not is_default_branch:
            return base
    if head == event.head and recorded:  # Already merged, or its base branch is gone.
        return repository.merge_base("HEAD", recorded)
    raise NoVerdict(
        "The commit that is checked out is not this pull request's, so there is no change to check. "
        "Check out the pull request's merge commit or head."
    )


def _pushed_over(repository: Repository, before: str | None, default_branch: str | None, forced: bool) -> str | None:
    if before and before.strip("0"):
        try:
            return repository.resolve(before)
        except NoVerdict:
            if not forced:  # Only a force push can have made it vanish.
                raise
    base = repository.merge_base("HEAD", f"origin/{default_branch}") if default_branch else repository.default_base()
    if base != repository.head():
        return base
    return next((repository.resolve(parent) for parent in repository.parents("HEAD")), None)
