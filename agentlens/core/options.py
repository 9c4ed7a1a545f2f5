"""How to run a suite."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from agentlens.core.gates import Gates
from agentlens.gateway.broker import CassetteMode
from agentlens.gateway.cache import Cache
from agentlens.runner.budget import Limits
from agentlens.runner.runner import Progress, Runner


class Remote(Protocol):
    """Other machines to run the trials on."""

    async def connect(self, project: Any) -> None: ...

    def take_over(self, runner: Runner) -> Runner:
        """A runner to use instead."""

    async def ship(self, side: str, version: Any, model: str | None) -> None: ...

    async def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Options:
    db: str = ""
    """Empty for a job that stores nothing."""
    gates: Path | None = None
    more_gates: Gates | None = None
    """Added to the file's."""
    name: str | None = None
    python: str | None = None
    install: str | None = None
    repetitions: int | None = None
    concurrency: int | None = None
    model: str | None = None
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    env_files: Sequence[Path] = ()
    resume: bool = False
    shard: tuple[int, int] | None = None
    """This one's number, from 1, and how many there are."""
    remote: Remote | None = None
    share: bool = True
    cassette: Path | None = None
    cassette_mode: CassetteMode = "auto"
    cache: Cache | None = None
    limits: Limits = field(default_factory=Limits)
    progress: Progress | None = None
