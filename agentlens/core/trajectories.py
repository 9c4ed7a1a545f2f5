"""A trajectory is the model answers of one scored trial. The store keeps them, and the gateway replays them."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Trajectory(Struct, frozen=True, kw_only=True):
    case: str
    names: list[str]
    """Of the trials that got these very answers, the newest first."""
    digest: str
    """Of its requests and answers, without what differs in every run."""
    openings: list[str]
    """The keys of the requests that it sent before any answer had come."""
    stored_at: float
    answered_at: float
    """When the oldest of its answers was given. Both are in seconds since 1970."""
    answers: bytes
    requests: bytes | None = None
    """Their text, which only serves to explain a miss. The gateway packs both."""


class Trajectories(Protocol):
    """Those of one suite."""

    def of_case(self, case: str) -> list[Trajectory]:
        """The newest first."""

    def add(self, new: Sequence[Trajectory]) -> None: ...
