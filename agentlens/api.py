"""The Python API. Each function is the command of its name, and returns the verdict that `--json` would write.

A failed gate is a verdict whose `passed` is False. What exits 2 or 3 before there is one raises `AgentLensError`.
"""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from agentlens.commands import compare as comparing
from agentlens.commands import suites as checking
from agentlens.commands.reports import with_reports
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.core.limits import MAX_COUNT, MOST_CONCURRENCY, MOST_REPETITIONS
from agentlens.core.locations import default_cache, default_db
from agentlens.core.options import CassetteMode, Options, read_shard
from agentlens.report import FORMATS, renderer
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict

__all__ = [
    "AgentLensError",
    "CombinedVerdict",
    "NoVerdict",
    "Settings",
    "UsageError",
    "Verdict",
    "check",
    "compare",
    "render",
    "run",
]

File = str | os.PathLike[str]
Result = TypeVar("Result", bound=AnyVerdict)

_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("gates", "cassette", "cache_dir"), Path),
    **dict.fromkeys(("db", "python"), os.fspath),
    "env_files": lambda paths: list(map(Path, paths)),
    "shard": read_shard,
}


class Settings(TypedDict, total=False):
    """The command line's options. None stands for the default."""

    gates: File | None
    db: File | None
    name: str | None
    model: str | None
    repetitions: int | None
    concurrency: int | None
    cases: Sequence[str] | None
    tags: Sequence[str] | None
    python: File | None
    install: str | None
    env_files: Sequence[File] | None
    resume: bool | None
    shard: str | None
    cluster: str | None
    share: bool | None
    fresh: bool | None
    cassette: File | None
    cassette_mode: CassetteMode | None
    cache: bool | None
    no_cache: bool | None
    cache_dir: File | None
    cache_max_age: float | None
    max_trials: int | None
    max_cost: float | None
    max_time: float | None
    blame: int | None
    json: File | None
    markdown: File | None
    html: File | None
    junit: File | None
    csv: File | None


def run(suite: File | Iterable[File], *, set_baseline: bool = False, **settings: Unpack[Settings]) -> AnyVerdict:
    """The working tree alone, with the absolute gates. Several suites, or a folder, give a `CombinedVerdict`."""
    paths = _paths(suite)
    return _call(lambda options: checking.run(paths, options, set_baseline), settings, paths)


def check(
    suite: File | Iterable[File], *, base: str | None = None, baseline: str | None = None, **settings: Unpack[Settings]
) -> AnyVerdict:
    """Against a base commit or a stored baseline. Several suites, or a folder, give a `CombinedVerdict`."""
    paths = _paths(suite)
    return _call(lambda options: checking.check(paths, options, base, baseline), settings, paths)


def compare(
    candidate: str | int, baseline: str | int | None = None, *, confirm: bool = False, **settings: Unpack[Settings]
) -> Verdict:
    """Two stored experiments, by name or id."""
    against = None if baseline is None else str(baseline)
    return _call(lambda options: comparing.compare(str(candidate), against, options, confirm), settings)


def render(verdict: AnyVerdict, format: str = "text") -> str:
    """As `text`, `markdown`, `json`, `html`, `junit` or `csv`."""
    return renderer(format)(verdict)


def _paths(suite: File | Iterable[File]) -> list[Path]:
    if isinstance(suite, str | os.PathLike):
        return [Path(suite)]
    if not (paths := list(map(Path, suite))):
        raise UsageError("The list of suites is empty.")
    return paths * 2 if len(paths) == 1 else paths  # A list gives a combined verdict whatever its length.


def _options(given: dict[str, Any]) -> Options:
    for name, most in (("repetitions", MOST_REPETITIONS), ("concurrency", MOST_CONCURRENCY), ("blame", MAX_COUNT)):
        if given.get(name, 1) not in range(1, most + 1):
            raise UsageError(f"`{name}` is a whole number from 1 to {most:,}, not {given[name]!r}.")
    for name in ("cases", "tags", "env_files"):
        if isinstance(given.get(name), str):
            raise UsageError(f"`{name}` is a list; write {name}=[{given[name]!r}].")
    given = {"db": default_db(), "cache_dir": default_cache(), **given}
    for name in given.keys() & _READERS.keys():
        try:
            given[name] = _READERS[name](given[name])
        except ValueError as error:
            raise UsageError(f"`{name}`: {error}.") from None
    if given.pop("no_cache", False) | (not given.pop("cache", True)):
        given["cache_dir"] = None
    if address := given.pop("cluster", None):
        from agentlens.cluster.client import on_cluster

        return on_cluster(Options(**given), address)
    return Options(**given)


def _call(command: Callable[[Options], Result], settings: Settings, suites: Sequence[Path] = ()) -> Result:
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in settings.items() if value not in (None, "")}
    files = {name: Path(given.pop(name)) for name in FORMATS if name in given}
    options = _options(given)
    job = partial(with_reports, partial(command, options), files, options.db, options.cassette, suites=suites)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # As in a notebook. A command runs a loop of its own, which needs a thread of its own.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(job).result()
    return job()
