"""The suites that git knows of: elsewhere in the repository, and at the base."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.sides.paths import within
from agentlens.sides.repository import Repository
from agentlens.suite.finding import SUFFIXES, is_searched, name_if_meant_as_suite


def require_suites(repository: Repository | None, named: Mapping[str, str], running: Collection[str]) -> None:
    """`named` says where each name stands. One gates file may serve suites that are checked apart."""
    if not (others := sorted(named.keys() - running)):
        return
    known = {*running, *(_names_in_working_tree(repository) if repository else ())}
    problems = [
        f"{named[name]}: there is no suite `{name}`.{did_you_mean(name, known)} Use its `name`, or remove the entry."
        for name in others
        if name not in known
    ]
    if problems:
        raise UsageError("\n".join(problems))


def _names_in_working_tree(repository: Repository) -> Iterator[str]:
    patterns = [f"*{suffix}" for suffix in SUFFIXES]
    listed = repository.git.attempt("grep", "-lzE", "--untracked", "agent|extends", "--", *patterns) or ""
    return filter(None, (name_if_meant_as_suite(repository.root / name) for name in listed.split("\0") if name))


def former_suites(repository: Repository, base: str, folders: Sequence[Path], now: Collection[Path]) -> dict[Path, str]:
    """The name of each suite that the folders had at the base, by its path, unless one of `now` descends from it."""
    files = list(map(Path, repository.files(base)))
    former = {path: repository.former_path(base, path.resolve()) for path in now}
    searched = set()
    for folder in folders:
        if (inside := within(repository.root, folder.resolve())) is None:
            continue
        searched.add(inside)
        if not any(file.is_relative_to(inside) for file in files):  # The folder itself may have been renamed.
            searched |= {old.parent for path, old in former.items() if old and path.parent == folder}
    gone = [
        file
        for file in files
        if file.suffix.lower() in SUFFIXES and file not in former.values()
        if any(file.is_relative_to(it) and all(map(is_searched, file.parent.relative_to(it).parts)) for it in searched)
    ]
    found = {}
    with TemporaryDirectory() as scratch:
        for file in gone:
            copy = Path(scratch, file.name)
            copy.write_bytes(repository.read(base, file) or b"")
            if name := name_if_meant_as_suite(copy):
                found[Path(os.path.relpath(repository.root / file))] = name
    return found
