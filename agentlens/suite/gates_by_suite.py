"""One gates file for several suites: which of its entries are whose."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.core.gates import Acceptance, Gate, Gates
from agentlens.suite.load_gates import load_gates, misfit
from agentlens.suite.model import Suite


def load_gates_of(path: Path, suites: Sequence[Suite]) -> Gates:
    metrics = {name: metric for suite in suites for name, metric in suite.metrics.items()}
    return load_gates(path, metrics, [suite.name for suite in suites])


def named_by_gates(gates: Gates) -> dict[str, str]:
    """Each suite that a gate names, with the gate's place."""
    return {gate.rule.suite: gate.where for gate in gates.gates if gate.rule.suite}


def gates_that_apply(gates: Gates, name: str, together: Sequence[Suite]) -> tuple[Gate, ...]:
    """A gate that names no suite is for each that has its tag, check or metric. If none has, all refuse it."""

    def applies(gate: Gate) -> bool:
        if gate.rule.suite or len(together) < 2:
            return gate.rule.suite in (None, name)
        fitting = [suite.name for suite in together if not misfit(gate, suite)]
        # The last case with a tag may be the very one that was removed.
        return name in fitting or not fitting or gate.name == "removed_cases"

    return tuple(filter(applies, gates.gates))


def acceptances_that_apply(
    entries: Iterable[Acceptance], name: str, together: Sequence[Suite]
) -> tuple[Acceptance, ...]:
    def applies(entry: Acceptance) -> bool:
        if entry.suite or not entry.case:
            return entry.suite in (None, name) and not entry.is_removal
        having = [suite.name for suite in together if any(case.id == entry.case for case in suite.cases)]
        if len(having) > 1:
            raise UsageError(
                f"`accept` names the case `{entry.case}`, which `{having[0]}` and `{having[1]}` both have. "
                "Add `suite: NAME` to the entry."
            )
        return name in having or not having

    return tuple(filter(applies, entries))
