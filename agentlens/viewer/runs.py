"""The list of a suite's runs: whose each was, what it ran, and what came of it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from agentlens.core.records import Experiment
from agentlens.store.history import Extent, extent_of
from agentlens.store.store import Store
from agentlens.verdict.model import GateRow


class Outline(msgspec.Struct):
    """Of a stored report, without its cases."""

    exit_code: int
    summary: str
    gates: tuple[GateRow, ...] = ()
    trials: int = 0
    spent_usd: float | None = None

    @property
    def badge(self) -> tuple[str, str]:
        """Its tone, and its word."""
        if self.exit_code:
            return ("fail", "failed") if self.exit_code == 1 else ("warn", "no verdict")
        return ("pass", "passed") if any(gate.status != "skip" for gate in self.gates) else ("", "no gates")


class Run(NamedTuple):
    experiment: Experiment
    ran: Extent
    outline: Outline | None
    base_of: int | None


class Listing(NamedTuple):
    suite: str
    runs: list[Run]
    total: int
    """How many match, on all pages."""

    @property
    def pair(self) -> tuple[int, int] | None:
        """The baseline and the candidate to offer: the newest run that is no base, and what it was compared with."""
        complete = [run for run in self.runs if run.experiment.complete]
        after = next((run.experiment for run in complete if not run.base_of), None)
        others = [run.experiment.id for run in complete if run.experiment is not after]
        if not (after and others):
            return None
        own = (after.paired_with, after.facts.stored, *after.facts.remembered[:1])
        return next((each for each in own if each and each in others), others[0]), after.id


def listing(store: Store, experiments: Sequence[Experiment], search: str, shown: slice) -> Listing:
    """From a suite's experiments, newest first. A base is stored after its candidate, but is listed below it."""
    base_of = {each.paired_with: each.id for each in experiments}
    words = search.casefold().split()
    found = [each for each in experiments if each.role != "solo" and all(word in _words(each) for word in words)]
    found.sort(key=lambda each: (-base_of.get(each.id, each.id), each.id in base_of))
    runs = [Run(each, extent_of(store, each), outline(store, each), base_of.get(each.id)) for each in found[shown]]
    return Listing(experiments[0].suite, runs, len(found))


def outline(store: Store, experiment: Experiment) -> Outline | None:
    stored = store.report(experiment)
    return msgspec.json.decode(stored, type=Outline) if stored else None


def _words(each: Experiment) -> str:
    known = each.name, each.suite, each.branch, each.subject, each.commit, each.model, f"#{each.id}"
    return "\n".join(filter(None, known)).casefold()
