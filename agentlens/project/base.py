"""The base commit: its own agent, and how its exam differs from the candidate's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.project.project import Project, Version
from agentlens.sides.repository import Repository
from agentlens.sides.worktree import worktree
from agentlens.suite.fingerprint import case_fingerprints
from agentlens.suite.load import load_subject, load_suite, suite_name
from agentlens.verdict.evidence import CaseChanges


class DeadBaseline(Exception):
    """The base does not work, so nothing can be learnt from it."""


@dataclass(frozen=True)
class Base:
    version: Version | None
    """None when the suite is new."""
    changes: CaseChanges
    notes: tuple[str, ...] = ()


@contextmanager
def open_base(project: Project, commit: str) -> Iterator[Base]:
    assert project.repository
    with worktree(project.repository, commit, project.carry) as tree:
        yield _read_base(project, project.repository, commit, tree)


def _read_base(project: Project, repository: Repository, commit: str, tree: Path) -> Base:
    path = _suite_at(project, repository, commit, tree)
    if path is None:
        note = f"The suite does not exist at the base, {commit[:12]}, so only the absolute gates apply."
        return Base(None, CaseChanges(), (note,))
    try:
        suite = load_suite(path)
    except UsageError:
        try:
            subject = load_subject(path)
        except UsageError as error:
            raise DeadBaseline(str(error).replace(f"{tree}/", "")) from None
        note = "The base's cases do not load, so removed and edited cases cannot be named."
        return Base(Version(subject, path, path.parent, commit, tree), CaseChanges(), (note,))
    changes = CaseChanges.between(case_fingerprints(suite.cases), project.fingerprints)
    return Base(Version(suite.subject, path, suite.home, commit, tree), changes)


def _suite_at(project: Project, repository: Repository, commit: str, tree: Path) -> Path | None:
    path = project.suite.path
    if not path.is_relative_to(repository.root):
        return path
    if former := repository.former_path(commit, path):
        return tree / former
    if repository.ignores(path):  # Generated or private: one file serves both sides, each from its own folder.
        copy = tree / path.relative_to(repository.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())
        return copy
    # Git misses a rename that comes with many edits.
    gone = (name for name in repository.files(commit) if name.endswith((".yaml", ".yml", ".json")))
    suites = [tree / name for name in gone if not (repository.root / name).exists() and suite_name(tree / name)]
    same_name = (each for each in suites if suite_name(each) == project.suite.name)
    return next(same_name, None) or next((each for each in suites if _tests_same_agent(each, project)), None)


def _tests_same_agent(path: Path, project: Project) -> bool:
    try:
        return load_subject(path).label == project.suite.subject.label
    except UsageError:
        return False
