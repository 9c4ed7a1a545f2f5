"""What people know the checked-out code by."""

import os

from agentlens.sides.events import Event
from agentlens.sides.repository import Repository

_CHECKED_OUT = "HEAD -> "
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
"""CI often checks out a commit that is on no local branch."""


def branch_and_subject(repository: Repository) -> tuple[str | None, str | None]:
    described = repository.git.attempt("log", "-1", "--no-show-signature", "--decorate=short", "--format=%D%n%s", "--")
    references, _, subject = (described or "").rpartition("\n")
    first = references.partition(", ")[0]
    local = first.removeprefix(_CHECKED_OUT) if first.startswith(_CHECKED_OUT) else None
    branch = next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), local)
    title = event.get("pull_request", "title") if (event := Event.current()) else None
    return branch, title or os.environ.get("CI_MERGE_REQUEST_TITLE") or subject or None
