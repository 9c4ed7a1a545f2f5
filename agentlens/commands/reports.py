"""Reports of work that is already done."""

from pathlib import Path

from agentlens.core.records import Experiment
from agentlens.core.text_files import MAX_LOG_BYTES, read_text
from agentlens.history.evidence import evidence_of
from agentlens.report import json_file
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import Policy
from agentlens.verdict.model import Verdict


def report_from_file(path: Path) -> Verdict:
    return json_file.parse(read_text(path, most_bytes=MAX_LOG_BYTES), str(path))


def report_of(store: Store, experiment: Experiment) -> Verdict:
    """The verdict that it got when it ran, or else its results alone."""
    if stored := store.report(experiment):
        return json_file.parse(stored, f"The report of experiment {experiment.id}")
    evidence = evidence_of(store, experiment, None, Policy())
    evidence.cut_short = None if experiment.complete else "it was interrupted, or is still running"
    return decide(evidence)
