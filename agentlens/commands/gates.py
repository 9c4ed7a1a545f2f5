"""The gates as they apply to one change: an `accept` entry counts only in the change that adds it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.gates import Gates
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Note
from agentlens.sides.repository import Repository
from agentlens.suite.load_gates import load_gates


def gates_for(candidate: Experiment, baseline: Experiment | None, options: Options) -> Gates:
    """Adds what the base's gates file shows to the candidate's facts, so that a later command needs no git."""
    gates, facts = load_gates(options.gates, candidate.metrics) if options.gates else Gates(), candidate.facts
    earlier = list(_earlier_gates(options.gates, gates, candidate, baseline)) if options.gates else []
    facts.accepted_before = tuple({*facts.accepted_before, *(entry for each in earlier for entry in each.accept)})
    added = tuple(entry for entry in gates.accept if entry not in facts.accepted_before)
    is_edited = facts.base_commit and any(added or _rules(each) != _rules(gates) for each in earlier)
    if is_edited and Note("gates_edited") not in facts.notes:
        facts.notes = [*facts.notes, Note("gates_edited")]
    return replace(gates, gates=gates.gates + options.more_gates, accept=added)


def _earlier_gates(path: Path, gates: Gates, candidate: Experiment, baseline: Experiment | None) -> Iterator[Gates]:
    """At the base. Where none was run: at the commits whose `accept` entries are old news."""
    base = candidate.facts.base_commit
    repository = Repository.find(path.parent) if base or gates.accept else None
    if repository is None:
        return
    commits = [base or (baseline.commit if baseline else None)]
    with suppress(NoVerdict):
        commits += [] if base else [repository.default_base()]
    for commit in filter(None, commits):
        with suppress(NoVerdict), TemporaryDirectory() as folder:
            if former := repository.former_path(repository.resolve(commit), path.resolve()):
                copy = Path(folder, former.name)
                copy.write_bytes(repository.read(commit, former) or b"")
                try:
                    yield load_gates(copy, candidate.metrics)
                except UsageError:
                    yield Gates()


def _rules(gates: Gates) -> object:
    return {(gate.name, gate.rule) for gate in gates.gates}, gates.margins
