"""The default branch's own history: which experiments ran its code."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agentlens.core.errors import NoVerdict
from agentlens.core.records import Experiment
from agentlens.sides.repository import Repository
from agentlens.store.history import on_own_model

_MOST_COMMITS = 20_000


class Commit(NamedTuple):
    sha: str
    subject: str
    place: int = 0
    """Among the branch's first parents, from the oldest."""


class Line(NamedTuple):
    branch: str | None
    """None where the bases of checks stand in for it."""
    runs: list[tuple[Commit, Experiment]]
    """The oldest first."""


def main_line(experiments: Sequence[Experiment], repository: Repository | None) -> Line:
    """From a suite's experiments, newest first: those that ran a first parent's files, as the branch runs them."""
    usable = [each for each in reversed(experiments) if each.complete and each.sound]
    usable = [each for each in usable if each.role not in ("recheck", "rescored")]
    branch, commits = _first_parents(repository)
    runs = []
    for each in usable:
        # A merged branch's last check ran the very files of the merge, unless the default branch had moved.
        if commit := (not each.dirty and commits.get(each.commit)) or commits.get(each.tree):
            runs.append((commit, each))
    if not runs:
        bases = (each for each in usable if each.name.startswith("baseline-") and not each.dirty)
        branch, runs = None, [(Commit(each.commit or "", each.subject or ""), each) for each in bases]
    own = _with_own_settings([each for _, each in runs])
    return Line(branch, sorted((run for run in runs if run[1].id in own), key=lambda run: run[0].place))


def _with_own_settings(experiments: Sequence[Experiment]) -> set[int]:
    """Without trials of another model or env file."""
    alike = on_own_model(experiments)
    settings = Counter(each.settings for each in alike)
    # A key may be changed for good, so whatever a check or a scheduled run has used is the branch's own.
    usual = {each.settings for each in alike if each.role != "run"} | {each for each, _ in settings.most_common(1)}
    return {each.id for each in alike if each.settings in usual}


def _first_parents(repository: Repository | None) -> tuple[str | None, dict[str | None, Commit]]:
    """The branch's name, and its commits by their own hashes and their trees'. Those not yet pushed count too."""
    if repository is None:
        return None, {}
    try:
        branch = repository.default_branch()
        local = branch.partition("/")[2] or branch
        is_ahead = repository.git.attempt("merge-base", "--is-ancestor", branch, local) is not None
        options = ("--first-parent", "--reverse", f"-{_MOST_COMMITS}", "--no-show-signature", "--format=%H %T %s")
        listed = repository.git.text("log", *options, local if is_ahead else branch, "--")
    except NoVerdict:
        return None, {}
    commits: dict[str | None, Commit] = {}
    for place, line in enumerate(listed.split("\n")):
        sha, tree, subject = f"{line} ".split(" ", 2)
        commits[sha] = commits[tree] = Commit(sha, subject.strip(), place)
    return local, commits
