"""Which experiments may go: by themselves, so that the store stays bounded, or when the user prunes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from agentlens.core.records import Experiment

if TYPE_CHECKING:
    from agentlens.store.store import Store

KEPT = {"candidate": 30, "drift": 90}
"""By role, how many of a suite's newest expendable experiments stay."""
_MOST_AT_ONCE = 30
"""So that no one command pays for a long backlog."""


def tidy(store: "Store", suite: str) -> None:
    """Remove old expendable experiments. Those of the last day stay, since they may be running or await a `merge`."""
    if store.count_expendable(suite) <= min(KEPT.values()):
        return
    experiments, seen, wanted = store.experiments(), Counter[str](), []
    cutoff = datetime.now(UTC) - timedelta(days=1)
    for each in experiments:
        may_go = each.expendable and each.suite == suite
        seen[each.role] += may_go
        if not may_go or seen[each.role] <= KEPT.get(each.role, 0) or datetime.fromisoformat(each.created_at) > cutoff:
            wanted.append(each)
    # Newest first, so that a check goes before what it refers to.
    for each in _unneeded(store, experiments, wanted)[:_MOST_AT_ONCE]:
        store.retire(each)


def outdated(store: "Store", keep: int, older_than_days: float) -> list[Experiment]:
    """Those that are both old and not among their suite's newest, unless something that stays refers to them."""
    experiments, seen, wanted = store.experiments(), Counter[str](), []
    cutoff = datetime.now(UTC) - timedelta(days=min(older_than_days, 100_000))
    for each in experiments:
        is_listed = each.role != "solo"
        seen[each.suite] += is_listed
        if (is_listed and seen[each.suite] <= keep) or datetime.fromisoformat(each.created_at) > cutoff:
            wanted.append(each)
    return _unneeded(store, experiments, wanted)


def _unneeded(store: "Store", experiments: Sequence[Experiment], wanted: Iterable[Experiment]) -> list[Experiment]:
    """What the wanted ones remembered stays, but not what that remembered in turn, which would reach back for ever."""
    wanted = [*wanted, *store.baselines().values()]
    by_id, staying = {each.id: each for each in experiments}, set[int]()
    waiting: list[int | None] = [
        number for each in wanted for number in (each.id, each.facts.previous, *each.facts.remembered)
    ]
    while waiting:
        if (each := by_id.get(waiting.pop() or 0)) and each.id not in staying:
            staying.add(each.id)
            waiting += [each.paired_with, each.facts.solo, each.facts.stored, each.facts.rescored, each.facts.rechecked]
    return [each for each in experiments if each.id not in staying]
