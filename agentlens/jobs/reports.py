"""Reports of work that is already done."""

from pathlib import Path

from agentlens.errors import UsageError
from agentlens.jobs.evidence import evidence_of
from agentlens.records import Experiment
from agentlens.report import json_file
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import Policy
from agentlens.verdict.model import Verdict


def report_from_file(path: Path) -> Verdict:
    try:
        return json_file.parse(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}).") from None


def report_of(store: Store, experiment: Experiment) -> Verdict:
    """The verdict that it got when it ran, or else its results alone."""
    if stored := store.report(experiment):
        return json_file.parse(stored, f"The report of experiment {experiment.id}")
    evidence = evidence_of(store, experiment, None, Policy())
    evidence.cut_short = None if experiment.complete else "it was interrupted, or is still running"
    return decide(evidence)
