"""GitHub's API: a pull request's comments, and check runs."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from agentlens.ci.comment import Api, ApiError, Comment, Job, patiently
from agentlens.core.culprits import Culprit
from agentlens.core.errors import UsageError
from agentlens.core.values import shorten
from agentlens.report import view
from agentlens.report.culprits import findings, heading
from agentlens.report.escaping import printable
from agentlens.sides.events import Event
from agentlens.verdict.model import AnyVerdict, CaseRow, Verdict, suites_of

_ANNOTATIONS_PER_REQUEST = 50
_MOST_ANNOTATIONS = 500


def current_job(event: Event | None) -> Job:
    run = os.environ.get("GITHUB_RUN_ID", "")
    return Job((event and event.pull_request and event.head) or "", int(run) if run.isdigit() else 0)


class GitHub:
    def __init__(self, token: str, repository: str | None = None) -> None:
        repository = repository or os.environ.get("GITHUB_REPOSITORY", "")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository):
            raise UsageError("Name the repository as --repo OWNER/NAME, or in GITHUB_REPOSITORY.")
        self._url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        headers = {"Authorization": f"Bearer {token.strip()}", "Accept": "application/vnd.github+json"}
        self.api, self.repository = Api(self._url, headers), f"/repos/{repository}"

    @cached_property
    def login(self) -> str:
        try:
            return str(self.api.call("GET", "/user")["login"])
        except ApiError as error:
            if error.status != 403 or error.is_passing:
                raise
        # An app's token, as GITHUB_TOKEN is, may not ask for /user.
        url = os.environ.get("GITHUB_GRAPHQL_URL") or self._url.rstrip("/").removesuffix("/v3") + "/graphql"
        try:
            answer = self.api.call("POST", url, {"query": "query { viewer { login } }"})
            return str(answer["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"
        except (ApiError, KeyError, TypeError) as error:
            if isinstance(error, ApiError) and error.is_passing:
                raise
            return "github-actions[bot]"

    def publish_check_run(self, name: str, head: str, verdict: AnyVerdict, markdown: str) -> None:
        """Annotates the lines that broke cases, and those that define them."""
        annotations = [each for suite in suites_of(verdict) for each in self._culprit_annotations(suite, head)]
        annotations += [
            _annotation(case, suite, is_one_of_several=suite is not verdict)
            for suite in sorted(suites_of(verdict), key=lambda suite: suite.passed)
            for case in view.broken_cases(suite)
            if not case.excused and case.file and not case.file.startswith("..")
        ]
        output = {"title": shorten(printable(verdict.summary).replace("`", ""), 200), "summary": markdown}
        conclusion = "skipped" if verdict.skipped else "success" if verdict.passed else "failure"
        identity = os.urandom(8).hex()

        def create() -> int:
            listed = self.api.call("GET", f"{self.repository}/commits/{head}/check-runs", check_name=name, filter="all")
            earlier = next((run for run in listed["check_runs"] if run.get("external_id") == identity), None)
            fields = {
                "name": name,
                "head_sha": head,
                "external_id": identity,
                "conclusion": conclusion,
                "output": output,
            }
            return int((earlier or self.api.call("POST", f"{self.repository}/check-runs", fields))["id"])

        path = f"{self.repository}/check-runs/{patiently(create)}"
        wanted = annotations[:_MOST_ANNOTATIONS]

        def annotate() -> None:
            # Each update appends, so go on from what has arrived.
            arrived = self.api.call("GET", path)["output"]["annotations_count"]
            for start in range(arrived, len(wanted), _ANNOTATIONS_PER_REQUEST):
                batch = wanted[start : start + _ANNOTATIONS_PER_REQUEST]
                self.api.call("PATCH", path, {"output": {**output, "annotations": batch}})

        if wanted:
            patiently(annotate)

    def _culprit_annotations(self, verdict: Verdict, head: str) -> Iterator[dict[str, Any]]:
        for finding in findings(verdict.culprits):
            for culprit in (each for each in finding.culprits if not each.is_deleted):
                line = self._line_at(head, culprit)
                yield {
                    "path": culprit.file,
                    "start_line": line,
                    "end_line": line + culprit.last_line - culprit.line,
                    "annotation_level": "warning" if verdict.passed else "failure",
                    "title": shorten(heading(finding).replace("`", ""), 200),
                    "message": shorten(printable(f"{finding.evidence}\n{culprit.diff}"), 4000),
                }

    def _line_at(self, head: str, culprit: Culprit) -> int:
        """A pull request is checked as merged, and what the base has gained since may have moved its lines."""
        try:
            file = self.api.call("GET", f"{self.repository}/contents/{quote(culprit.file)}", ref=head)
            lines = b64decode(file["content"]).decode(errors="replace").replace("\r\n", "\n").split("\n")
        except (ApiError, KeyError, TypeError):  # The token may not read it, or it is no plain file.
            return culprit.line
        added = [line[1:] for line in culprit.diff.split("\n") if line.startswith("+")]
        starts = (at + 1 for at in range(len(lines)) if added and lines[at : at + len(added)] == added)
        return min(starts, key=lambda start: abs(start - culprit.line), default=culprit.line)


def _annotation(case: CaseRow, verdict: Verdict, is_one_of_several: bool) -> dict[str, Any]:
    message = "\n".join(view.problems(case.why)) if case.why else ""
    whose = f"{verdict.suite}, " * is_one_of_several  # Suites may share a file of cases.
    return {
        "path": case.file,
        "start_line": case.line or 1,
        "end_line": case.line or 1,
        "annotation_level": "warning" if verdict.passed else "failure",
        "title": shorten(printable(f"{whose}{case.id}: {view.case_status(case)}"), 200),
        "message": shorten(printable(f"{view.case_record(case)}\n{message}".strip()), 4000),
    }


class PullRequest:
    def __init__(self, github: GitHub, number: int) -> None:
        self._github, self._api, self._repository, self._number = github, github.api, github.repository, number

    def own_comments(self) -> Iterator[Comment]:
        for comment in self._api.pages(f"{self._repository}/issues/{self._number}/comments"):
            if (comment.get("user") or {}).get("login") == self._github.login:
                yield Comment(comment["id"], comment.get("body") or "")

    def details(self) -> dict[str, Any]:
        """As an event's payload has them."""
        return dict(self._api.call("GET", f"{self._repository}/pulls/{self._number}"))

    def current_head(self) -> str | None:
        try:
            return str(self.details()["head"]["sha"])
        except ApiError as error:
            if error.is_refusal:
                return None
            raise

    def create(self, body: str) -> int:
        return int(self._api.call("POST", f"{self._repository}/issues/{self._number}/comments", {"body": body})["id"])

    def update(self, comment: int, body: str) -> None:
        self._api.call("PATCH", f"{self._repository}/issues/comments/{comment}", {"body": body})

    def delete(self, comment: int) -> None:
        self._api.call("DELETE", f"{self._repository}/issues/comments/{comment}")
