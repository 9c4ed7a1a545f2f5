"""GitLab's API: a merge request's notes."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote

from agentlens.ci.comment import Api, Comment, Job


def current_job() -> Job:
    env = os.environ
    pipeline = env.get("CI_PIPELINE_ID", "")
    head = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or env.get("CI_COMMIT_SHA", "")
    return Job(head, int(pipeline) if pipeline.isdigit() else 0)


class MergeRequest:
    def __init__(self, token: str, project: str, number: int) -> None:
        url = os.environ.get("CI_API_V4_URL") or "https://gitlab.com/api/v4"
        # Unlike PRIVATE-TOKEN, this header is dropped on a redirect to another host.
        self._api = Api(url, {"Authorization": f"Bearer {token.strip()}"})
        self._path = f"/projects/{quote(project, safe='')}/merge_requests/{number}"

    @cached_property
    def _user(self) -> int:
        return int(self._api.call("GET", "/user")["id"])

    def own_comments(self) -> Iterator[Comment]:
        for note in self._api.pages(f"{self._path}/notes", sort="asc", order_by="created_at"):
            if note["author"]["id"] == self._user and not note.get("system"):
                yield Comment(note["id"], note["body"])

    def current_head(self) -> str | None:
        return str(self._api.call("GET", self._path)["sha"])

    def create(self, body: str) -> int:
        return int(self._api.call("POST", f"{self._path}/notes", _note(body))["id"])

    def update(self, comment: int, body: str) -> None:
        self._api.call("PUT", f"{self._path}/notes/{comment}", _note(body))

    def delete(self, comment: int) -> None:
        self._api.call("DELETE", f"{self._path}/notes/{comment}")


def _note(body: str) -> dict[str, str]:
    """GitLab runs a line that starts with a slash, such as /merge, as a command."""
    return {"body": re.sub(r"^/", " /", body.replace("\r", ""), flags=re.MULTILINE)}
