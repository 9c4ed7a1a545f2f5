"""`--resume`: going on with a run that was stopped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentlens.core.errors import UsageError
from agentlens.core.records import Experiment
from agentlens.history.cases import HISTORY
from agentlens.project.project import Project
from agentlens.runner.runner import Lane

if TYPE_CHECKING:
    from agentlens.store.store import Store

_MUST_MATCH = {
    "commit": "the commit",
    "changes": "the uncommitted code",
    "suite_fingerprint": "the suite",
    "model": "the model",
    "screening": "the number of repetitions",
    "shard": "the shard",
}


def unfinished(store: Store, project: Project, now: Experiment) -> Experiment:
    """The latest run like `now`, which must have stopped early."""
    alike = (each for each in store.experiments(now.suite, 10 * HISTORY) if each.role == now.role)
    earlier = next((each for each in alike if project.options.name in (None, each.name)), None)
    if earlier is None or (earlier.complete and not earlier.stopped):
        raise UsageError("There is nothing to resume: no run of this kind stopped early. Drop --resume.")
    require_same(earlier, now)
    if [case.id for case in store.cases(earlier)] != [case.id for case in project.cases]:
        raise _changed("the choice of cases", earlier)
    return earlier


def require_same(earlier: Experiment, now: Experiment) -> None:
    for field, what in _MUST_MATCH.items():
        if getattr(earlier, field) != getattr(now, field):
            raise _changed(f"{what} of the base" if now.role == "base" else what, earlier)


def _changed(what: str, earlier: Experiment) -> UsageError:
    return UsageError(
        f"Experiment {earlier.id} cannot be resumed: {what} has changed since. Drop --resume to start anew."
    )


def take_over(store: Store, project: Project, lane: Lane) -> None:
    """Its unscored trials are run again, since an outage may be what stopped it."""
    store.remove_unscored(lane.experiment)
    store.observe(lane.experiment, {case.id: index for index, case in enumerate(project.cases)}, lane.observations)
    lane.answered = bool(lane.observations.tally()[0].any())
