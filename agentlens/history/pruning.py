"""Which experiments may go."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from agentlens.core.records import Experiment
from agentlens.store.store import Store


def outdated(store: Store, keep: int, older_than_days: float) -> list[Experiment]:
    """Those that are both old and not among their suite's newest, unless something that stays refers to them."""
    cutoff, seen = datetime.now(UTC) - timedelta(days=min(older_than_days, 100_000)), Counter[str]()
    staying: set[int | None] = {each.id for each in store.baselines().values()}
    experiments = store.experiments()
    for each in experiments:
        seen[each.suite] += 1
        if seen[each.suite] <= keep or datetime.fromisoformat(each.created_at) > cutoff or each.id in staying:
            staying |= {each.id, each.paired_with}
    return [each for each in experiments if each.id not in staying]
