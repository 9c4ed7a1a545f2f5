"""The Python API. Each function is the command of its name, and returns the verdict that `--json` would write.

A failed gate is a verdict whose `passed` is False. What exits 2 or 3 before there is one raises `AgentLensError`.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict, Unpack

from agentlens.commands import check as checking
from agentlens.commands import compare as comparing
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.core.limits import MOST_CONCURRENCY, MOST_REPETITIONS
from agentlens.core.locations import default_cache, default_db
from agentlens.core.options import Options
from agentlens.gateway.broker import CassetteMode
from agentlens.gateway.cache import Cache
from agentlens.report import renderer
from agentlens.runner.budget import Limits
from agentlens.verdict.model import Verdict

__all__ = ["AgentLensError", "NoVerdict", "Settings", "UsageError", "Verdict", "check", "compare", "render", "run"]

File = str | os.PathLike[str]


class Settings(TypedDict, total=False):
    """The command line's options."""

    gates: File
    db: File
    name: str
    model: str
    repetitions: int
    concurrency: int
    cases: Sequence[str]
    tags: Sequence[str]
    python: File
    install: str
    env_files: Sequence[File]
    cassette: File
    cassette_mode: CassetteMode
    cache: bool
    max_trials: int
    max_cost: float
    max_time: float


def run(suite: File, *, set_baseline: bool = False, **settings: Unpack[Settings]) -> Verdict:
    """The working tree alone, with the absolute gates."""
    return _call(lambda: checking.run(Path(suite), _options(settings), set_baseline))


def check(
    suite: File, *, base: str | None = None, baseline: str | None = None, **settings: Unpack[Settings]
) -> Verdict:
    """The working tree against a base commit, or against a stored baseline."""
    return _call(lambda: checking.check(Path(suite), _options(settings), base, baseline))


def compare(
    candidate: str | int, baseline: str | int | None = None, *, confirm: bool = False, **settings: Unpack[Settings]
) -> Verdict:
    """Two stored experiments, by name or id."""
    against = None if baseline is None else str(baseline)
    return _call(lambda: comparing.compare(str(candidate), against, _options(settings), confirm))


def render(verdict: Verdict, format: str = "text") -> str:
    """As `text`, `markdown`, `json`, `html`, `junit` or `csv`."""
    return renderer(format)(verdict)


def _options(settings: Settings) -> Options:
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name, most in (("repetitions", MOST_REPETITIONS), ("concurrency", MOST_CONCURRENCY)):
        if (given := settings.get(name)) is not None and given not in range(1, most + 1):
            raise UsageError(f"`{name}` is a whole number from 1 to {most:,}, not {given!r}.")
    for name in ("cases", "tags", "env_files"):
        if isinstance(settings.get(name), str):
            raise UsageError(f"`{name}` is a list; write {name}=[{settings.get(name)!r}].")
    return Options(
        db=os.fspath(settings.get("db") or default_db()),
        gates=Path(settings["gates"]) if "gates" in settings else None,
        name=settings.get("name"),
        model=settings.get("model"),
        repetitions=settings.get("repetitions"),
        concurrency=settings.get("concurrency"),
        cases=settings.get("cases", ()),
        tags=settings.get("tags", ()),
        python=os.fspath(settings["python"]) if "python" in settings else None,
        install=settings.get("install"),
        env_files=[Path(path) for path in settings.get("env_files", ())],
        cassette=Path(settings["cassette"]) if "cassette" in settings else None,
        cassette_mode=settings.get("cassette_mode", "auto"),
        cache=Cache(default_cache()) if settings.get("cache", True) else None,
        limits=Limits(settings.get("max_trials"), settings.get("max_cost"), settings.get("max_time")),
    )


def _call(job: Callable[[], Verdict]) -> Verdict:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # As in a notebook. A job runs a loop of its own, which needs a thread of its own.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(job).result()
    return job()
