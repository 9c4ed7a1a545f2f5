"""How to run a suite: the options of the command line, the Python API and the action."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from agentlens.core.locations import CACHE_MAX_AGE_DAYS

if TYPE_CHECKING:
    from agentlens.core.gates import Gate

CassetteMode = Literal["auto", "record", "replay"]


class Progress(Protocol):
    def begin(self, purpose: str, trials: int) -> None: ...

    def advance(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Options:
    db: str = ""
    """Empty for a command that stores nothing."""
    gates: Path | None = None
    more_gates: tuple["Gate", ...] = ()
    """Added to the file's."""
    name: str | None = None
    default_name: str | None = None
    """For the candidate, where the user gave no `name`."""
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
    share: bool = True
    fresh: bool = False
    """Use no stored trial or answer."""
    cassette: Path | None = None
    cassette_mode: CassetteMode = "auto"
    cache_dir: Path | None = None
    cache_max_age: float = CACHE_MAX_AGE_DAYS
    max_trials: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    blame: int | None = None
    """How many runs a check may spend on finding the lines that broke its cases."""
    progress: Progress | None = None
    make_runner: Callable[..., Any] | None = None
    """In place of `Runner`, to run the trials on other machines."""

    @property
    def reuses_answers(self) -> bool:
        """A cassette has its own rules."""
        return bool(self.cache_dir) and self.share and not (self.fresh or self.cassette)


def read_shard(text: str) -> tuple[int, int]:
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise ValueError("write I/N, with I from 1 to N")
    return int(number), int(total)
