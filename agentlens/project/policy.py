"""The gates as they apply to one change: an `accept` entry counts only in the change that adds it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.gates import Gates
from agentlens.core.records import Experiment
from agentlens.sides.repository import Repository
from agentlens.suite.load_gates import load_gates
from agentlens.verdict.evidence import Policy


def merged_commits(gates: Gates | None, repository: Repository | None, baseline: Experiment | None) -> list[str]:
    """Where no base commit is run: the commits whose `accept` entries are old news."""
    commits = []
    if repository and gates and gates.accept:
        with suppress(NoVerdict):
            commits.append(repository.default_base())
        with suppress(NoVerdict):
            commits += [repository.resolve(baseline.commit)] if baseline and baseline.commit else []
    return commits


def policy_since(
    gates: Gates | None, path: Path | None, repository: Repository | None, commits: Sequence[str]
) -> tuple[Policy, list[str]]:
    """The gates, less the `accept` entries that `commits` already had, and what to tell the reader of that."""
    if gates is None or path is None:
        return Policy(), []
    earlier = [found for commit in commits if repository and (found := _gates_at(repository, commit, path))]
    added = tuple(entry for entry in gates.accept if not any(entry in each.accept for each in earlier))
    edited = any(added or _rules(each) != _rules(gates) for each in earlier)
    return Policy(gates, added), ["This change edits the gates file; its new rules were applied."] * edited


def _gates_at(repository: Repository, commit: str, path: Path) -> Gates | None:
    former = repository.former_path(commit, path.resolve())
    if former is None:
        return None
    with TemporaryDirectory() as folder:
        copy = Path(folder, former.name)
        copy.write_bytes(repository.read(commit, former) or b"")
        try:
            return load_gates(copy)
        except UsageError:
            return Gates()


def _rules(gates: Gates) -> object:
    return {replace(gate, where="") for gate in (*gates.gates, *gates.case_passes)}, gates.margins
