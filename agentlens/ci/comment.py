"""One comment per marker, edited in place."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

from agentlens.ci.rest import ApiError, patiently
from agentlens.core.errors import UsageError
from agentlens.report import DEFAULT_MARKER

MOST_BYTES = 65_000
Outcome = Literal["created", "updated", "superseded"]

_STAMP = re.compile(r"<!-- agentlens head=(\w*) run=(\d+) -->")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
_CUT = "\n\n… cut to fit in a comment.\n"


class Job(NamedTuple):
    """Which commit a report is about, and a number that grows from one CI run to the next."""

    head: str = ""
    run: int = 0


class Comment(NamedTuple):
    id: int
    body: str


class Thread(Protocol):
    """A pull request's comments."""

    def own_comments(self) -> Iterable[Comment]:
        """Oldest first. A token may edit anyone's comment, and anyone can paste the marker."""

    def current_head(self) -> str | None: ...

    def create(self, body: str) -> int: ...

    def update(self, comment: int, body: str) -> None: ...

    def delete(self, comment: int) -> None: ...


def valid_marker(marker: str) -> str:
    if not re.fullmatch(r"\w[\w .:/-]{0,99}", marker) or "--" in marker:
        raise UsageError("A marker is up to 100 letters, digits, spaces and . : / - with no double dash.")
    return marker


def publish_comment(thread: Thread, report: str, marker: str, job: Job) -> Outcome:
    opening = f"<!-- {valid_marker(marker)} -->"
    report = report.lstrip().removeprefix(opening).removeprefix(f"<!-- {DEFAULT_MARKER} -->").lstrip("\r\n")
    body = fit(f"{opening}\n<!-- agentlens head={job.head} run={job.run} -->\n{report}")

    def ours() -> list[Comment]:
        return [comment for comment in thread.own_comments() if comment.body.startswith(opening)]

    def attempt() -> Outcome:
        found = ours()
        if not found:
            created = thread.create(body)
            found = ours()
            if not found or found[0].id == created:
                return "created"
            thread.delete(created)  # Another job created one in the same moment; the older stays.
        if _is_superseded(found[0], job, thread):
            return "superseded"
        try:
            thread.update(found[0].id, body)
        except ApiError as error:
            error.wait_s = 0 if error.status == 404 else error.wait_s  # Deleted since it was listed.
            raise
        return "updated"

    return patiently(attempt)


def _is_superseded(existing: Comment, job: Job, thread: Thread) -> bool:
    stamp = _STAMP.match(existing.body.partition("\n")[2])
    if not stamp or not job.head or stamp[1] in ("", job.head):
        return False
    current = thread.current_head()
    if current in (job.head, stamp[1]):
        return current != job.head
    return int(stamp[2]) > job.run


def fit(text: str) -> str:
    """Cut at a line, closing what is open. AgentLens's own reports already fit."""
    if len(text.encode()) <= MOST_BYTES:
        return text
    kept = text.encode()[: MOST_BYTES - 1000].decode(errors="ignore")
    kept = kept.rpartition("\n")[0] if "\n" in kept[-2000:] else kept
    fence, depth = "", 0
    for line in kept.splitlines():
        if found := _FENCE.fullmatch(line):
            closes = fence and found[1].startswith(fence) and not found[2].strip()
            fence = "" if closes else fence or found[1]
        elif not fence:
            depth += line.count("<details") - line.count("</details>")
    return f"{kept}\n{fence[:200]}\n" + "\n</details>" * min(depth, 20) + _CUT
