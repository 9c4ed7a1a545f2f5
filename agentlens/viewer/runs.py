"""The list of a suite's runs: whose each was, what it ran, and what came of it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from agentlens.core.records import Experiment
from agentlens.store.history import Extent
from agentlens.store.store import Store
from agentlens.verdict.model import GateRow
from agentlens.viewer.results import KeptResults

_MOST_CHOICES = 200


class Outline(msgspec.Struct):
    """Of a stored report, without its cases."""

    exit_code: int
    summary: str
    gates: tuple[GateRow, ...] = ()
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
    choices: list[tuple[Experiment, int | None]]
    """Those that can be compared, each with the check whose base it is."""

    @property
    def pair(self) -> tuple[int, int] | None:
        """The baseline and the candidate to offer: the first run that is no base, and what it was compared with."""
        after = next((run.experiment for run in self.runs if run.experiment.complete and not run.base_of), None)
        if not after or not (others := [each.id for each, _ in self.choices if each is not after]):
            return None
        own = (after.paired_with, after.facts.stored, *after.facts.remembered[:1])
        liked = (*(each for each in own if each and each in others), *(each for each in others if each < after.id))
        return (*liked, *others)[0], after.id


def listing(kept: KeptResults, store: Store, experiments: Sequence[Experiment], search: str, shown: slice) -> Listing:
    """From a suite's experiments, newest first. A base is stored after its candidate, but is listed below it."""
    base_of = {each.paired_with: each.id for each in experiments}
    listed = [each for each in experiments if each.role != "solo"]
    listed.sort(key=lambda each: (-base_of.get(each.id, each.id), each.id in base_of))
    found = [each for each in listed if all(word in _words(each) for word in search.casefold().split())]
    runs = [Run(each, kept.of(store, each).ran, _outline(store, each), base_of.get(each.id)) for each in found[shown]]
    near = {number for each in found[shown] for number in (each.id, each.paired_with, each.facts.stored)}
    offered = (each for place, each in enumerate(listed) if place < _MOST_CHOICES or each.id in near)
    choices = [(each, base_of.get(each.id)) for each in offered if each.complete]
    return Listing(experiments[0].suite, runs, len(found), choices)


def _outline(store: Store, experiment: Experiment) -> Outline | None:
    stored = store.report(experiment)
    return msgspec.json.decode(stored, type=Outline) if stored else None


def _words(each: Experiment) -> str:
    known = each.name, each.suite, each.branch, each.subject, each.commit, each.model, f"#{each.id}"
    return "\n".join(filter(None, known)).casefold()
