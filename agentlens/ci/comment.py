"""One comment per marker, edited in place."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import httpx2

from agentlens import __version__
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.values import shorten
from agentlens.report import DEFAULT_MARKER

Result = TypeVar("Result")

RETRY_DELAYS_S = (1, 3, 9, 20)
LONGEST_WAIT_S = 180
MOST_BYTES = 65_000
Outcome = Literal["created", "updated", "superseded"]

_STAMP = re.compile(r"<!-- agentlens head=(\w*) run=(\d+) -->")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
_CUT = "\n\n… cut to fit in a comment.\n"


class ApiError(NoVerdict):
    def __init__(self, message: str, status: int | None = None, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait_s = status, wait_s

    @property
    def is_passing(self) -> bool:
        return self.wait_s is not None or self.status is None or self.status >= 500

    @property
    def is_refusal(self) -> bool:
        """The token may not do this. A private repository hides behind 404."""
        return self.status in (401, 403, 404) and not self.is_passing


def patiently(task: Callable[[], Result]) -> Result:
    """Retries a whole task, never one request: a write that seemed to fail may have happened, so look again first."""
    for delay in RETRY_DELAYS_S:
        try:
            return task()
        except ApiError as error:
            if not error.is_passing or (error.wait_s or 0) > LONGEST_WAIT_S:
                raise
            time.sleep(delay if error.wait_s is None else error.wait_s)
    return task()


class Api:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url.rstrip("/")
        self._headers = {"User-Agent": f"agentlens/{__version__}", **headers}
        self._client = httpx2.Client(timeout=30, follow_redirects=True)

    def call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        return _data(self._send(method, path, body, query))

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        for page in count(1):
            response = self._send("GET", path, None, {**query, "per_page": 100, "page": page})
            yield from _data(response)
            if "next" not in response.links and not response.headers.get("x-next-page"):
                return

    def _send(self, method: str, path: str, body: object, query: Mapping[str, str | int]) -> httpx2.Response:
        url = path if "://" in path else self._url + path
        try:
            response = self._client.request(method, url, json=body, params=query, headers=self._headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # Not the error's text, which can quote a header.
            raise ApiError(f"{method} {url} failed: {type(error).__name__}.") from None
        if response.is_success:
            return response
        detail = shorten(" ".join(response.text.split()), 300)
        raise ApiError(
            f"{method} {url} answered {response.status_code}: {detail}", response.status_code, _wait(response)
        )


def _data(response: httpx2.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise ApiError(f"{response.url} did not answer with JSON. Is it the API's address?", 400) from None


def _wait(response: httpx2.Response) -> float | None:
    """How long a rate limit asks for. GitHub reports one with 403 as well as 429."""
    headers = response.headers
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if response.status_code not in (403, 429):
        return None
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    return 60 if response.status_code == 429 or "rate limit" in response.text.lower() else None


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
