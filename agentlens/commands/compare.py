"""`compare`: two stored experiments."""

from pathlib import Path

from agentlens.commands.confirm import settle
from agentlens.core.options import Options
from agentlens.core.records import Experiment
from agentlens.history.evidence import evidence_of, require_complete
from agentlens.project.policy import merged_commits, policy_since
from agentlens.sides.repository import Repository
from agentlens.store import MARKED
from agentlens.store.store import open_store
from agentlens.suite.load_gates import load_gates
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import Policy
from agentlens.verdict.model import Verdict


def compare(candidate: str, baseline: str | None, options: Options, confirm: bool = False) -> Verdict:
    with open_store(options.db) as store:
        after = require_complete(store.find(candidate))
        before = require_complete(store.find(baseline or MARKED, after.suite))
        evidence = evidence_of(store, after, before, policy_against(options.gates, before))
        if before.id == after.id:
            evidence.notes.append("The candidate is the baseline: one experiment was compared with itself.")
        if confirm:
            settle(store, evidence, options)
        return decide(evidence)


def policy_against(path: Path | None, baseline: Experiment) -> Policy:
    gates = load_gates(path) if path else None
    repository = Repository.find(path.parent) if path and gates and gates.accept else None
    return policy_since(gates, path, repository, merged_commits(gates, repository, baseline))[0]
