"""The gates as they apply to one change: an `accept` entry counts only in the change that adds it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import fields, replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.gates import Acceptance, Gates
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Note
from agentlens.sides.known_suites import require_suites
from agentlens.sides.repository import Repository
from agentlens.suite.gates_by_suite import acceptances_that_apply, gates_that_apply, load_gates_of, named_by_gates
from agentlens.suite.load_gates import load_acceptances, load_gates
from agentlens.suite.model import Suite


def gates_for(
    candidate: Experiment, baseline: Experiment | None, options: Options, together: Sequence[Suite] = ()
) -> Gates:
    """Adds what the base's gates file shows to the candidate's facts, so that a later command needs no git."""
    path, facts, name = options.gates, candidate.facts, candidate.suite
    if path is None:
        return Gates(gates=options.more_gates)

    def load(file: Path) -> Gates:
        return load_gates_of(file, together) if together else load_gates(file, candidate.metrics, [name])

    gates = load(path)
    earlier = list(_earlier_gates(path, load, gates, facts.base_commit, baseline))
    facts.accepted_before = tuple({*facts.accepted_before, *(entry for each in earlier for entry in each.accept)})
    added = tuple(entry for entry in gates.accept if entry not in facts.accepted_before)
    named = named_by_gates(gates) | {entry.suite: str(path) for entry in added if entry.suite and not entry.is_removal}
    running, notes = {name, *(suite.name for suite in together)}, []
    if others := sorted(named.keys() - running):
        require_suites(Repository.find(Path.cwd()) or Repository.find(path.parent), named, running)
        notes.append(Note("gates_of_other_suites", tuple(others)))
    if facts.base_commit and any(added or _rules(each) != _rules(gates) for each in earlier):
        kept = _rules(gates)
        notes.append(Note("gates_edited", tuple(it for each in earlier for it in _rules(each) if it not in kept)))
    facts.notes = [*facts.notes, *(note for note in notes if note not in facts.notes)]
    own = gates_that_apply(gates, name, together)
    return replace(
        gates,
        gates=own + options.more_gates,
        accept=acceptances_that_apply(added, name, together),
        file=os.path.relpath(path),
        is_shared=len(running | named.keys()) > 1,
    )


def accepted_removals(path: Path, base: str, suites: Sequence[Suite]) -> dict[str, str]:
    """The reason for each suite that this change may remove."""
    gates = load_gates_of(path, suites)
    earlier = _earlier_gates(path, partial(load_gates_of, suites=suites), gates, base, None)
    old = {entry for each in earlier for entry in each.accept}
    return {
        entry.suite: entry.reason for entry in gates.accept if entry.suite and entry.is_removal and entry not in old
    }


def accepted_at(path: Path, commit: str) -> list[Acceptance]:
    earlier = _earlier_gates(path, lambda file: Gates(accept=tuple(load_acceptances(file))), Gates(), commit, None)
    return [entry for each in earlier for entry in each.accept]


def _earlier_gates(
    path: Path, load: Callable[[Path], Gates], gates: Gates, base: str | None, baseline: Experiment | None
) -> Iterator[Gates]:
    """At the base. Where none was run: at the commits whose `accept` entries are old news."""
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
                    yield load(copy)
                except UsageError:
                    yield Gates()


def _rules(gates: Gates) -> list[str]:
    """As a file may spell them."""
    spelled = [f"{gate.name}: {_given(gate.rule)}" for gate in gates.gates]
    return sorted({*spelled, *(f"margins.{name}: {_given(margin)}" for name, margin in gates.margins.items())})


def _given(rule: Struct) -> str:
    values = ((field.name, getattr(rule, field.name), field.default) for field in fields(rule))
    return "{" + ", ".join(f"{name}: {value}" for name, value, default in values if value != default) + "}"
