"""A patient client for GitHub's and GitLab's REST APIs."""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

import httpx2

from agentlens import __version__
from agentlens.core.errors import NoVerdict
from agentlens.core.values import shorten

Result = TypeVar("Result")

RETRY_DELAYS_S = (1, 3, 9, 20)
LONGEST_WAIT_S = 180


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
