"""What a suite's runs have cost."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from agentlens.core.records import Experiment, Spend

DAYS = 30
_KINDS = {"candidate": "check", "": "ranking", "baseline": "run", "rescored": "rescore"}


class Total(NamedTuple):
    commands: int = 0
    unpriced: int = 0
    """Those of them whose cost is unknown."""
    spend: Spend = Spend()

    def plus(self, more: Spend) -> "Total":
        return Total(self.commands + 1, self.unpriced + (more.usd is None), self.spend + more)


class Spending(NamedTuple):
    since: str
    total: Total
    recent: Total
    days: dict[date, Total]
    branches: list[tuple[str, Total]]
    kinds: list[tuple[str, Total]]


def spending(experiments: Sequence[Experiment]) -> Spending | None:
    """A check's record has the cost of all its parts, and a merged one that of its shards."""
    merged = {(each.version, each.created_at) for each in experiments if not each.shard}
    merged_versions = {each.version for each in experiments if each.shard and (each.version, each.created_at) in merged}
    paid = [each for each in experiments if each.facts.spend.trials and each.role != "solo"]
    paid = [each for each in paid if not (each.shard and each.version in merged_versions)]
    if not paid:
        return None
    today, total, recent = datetime.now(UTC).date(), Total(), Total()
    days = {today - timedelta(days=ago): Total() for ago in reversed(range(DAYS))}
    branches, kinds = defaultdict[str, Total](Total), defaultdict[str, Total](Total)
    for each in paid:
        spend, day = each.facts.spend, datetime.fromisoformat(each.created_at).date()
        branch, kind = each.branch or "", _KINDS.get(each.role, each.role)
        total, branches[branch], kinds[kind] = (it.plus(spend) for it in (total, branches[branch], kinds[kind]))
        if day in days:
            recent, days[day] = recent.plus(spend), days[day].plus(spend)
    return Spending(min(each.created_at for each in paid), total, recent, days, _dearest(branches), _dearest(kinds))


def _dearest(totals: dict[str, Total]) -> list[tuple[str, Total]]:
    return sorted(totals.items(), key=lambda each: (-(each[1].spend.usd or 0), -each[1].spend.trials))
