"""`merge`: one verdict from the databases of a CI matrix's shards."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from agentlens.commands.compare import policy_against
from agentlens.commands.reports import report_of
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.records import Experiment
from agentlens.history.evidence import evidence_of
from agentlens.store.store import Store, open_store
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import CaseChanges, new_study
from agentlens.verdict.model import ModelCalls, Verdict


@dataclass(frozen=True)
class _Shard:
    store: Store
    candidate: Experiment
    base: Experiment | None
    verdict: Verdict

    @property
    def identity(self) -> object:
        ours = self.candidate
        return (
            ours.commit,
            ours.suite_fingerprint,
            ours.model,
            ours.screening,
            ours.shard and ours.shard[1],
            self.base and self.base.commit,
        )


def merge(databases: Sequence[str], options: Options) -> Verdict:
    with ExitStack() as stack:
        shards = _all_shards([stack.enter_context(open_store(each)) for each in dict.fromkeys(databases)])
        store, first = stack.enter_context(open_store(options.db, create=True)), shards[0]
        base = _joined(store, [(each.store, each.base) for each in shards if each.base]) if first.base else None
        candidate = _joined(store, [(each.store, each.candidate) for each in shards], options.name)
        evidence = evidence_of(store, candidate, base, policy_against(options.gates, base or candidate))
        evidence.changes = CaseChanges(
            first.verdict.added_cases, first.verdict.removed_cases, first.verdict.changed_cases
        )
        evidence.study.scopes = new_study(evidence.cases, evidence.policy, evidence.changes).scopes
        # Each shard confirmed its own suspects, on its share of the error budget.
        evidence.settled = {row.id: row for each in shards for row in each.verdict.cases}
        evidence.trials = sum(each.verdict.trials for each in shards)
        spent = [each.verdict.spent_usd for each in shards if each.verdict.spent_usd is not None]
        evidence.spent_usd = sum(spent) if spent else None
        evidence.model_calls = ModelCalls(
            **{
                name: sum(getattr(each.verdict.model_calls, name) for each in shards)
                for name in ModelCalls.__struct_fields__
            }
        )
        verdict = decide(evidence)
        store.save_report(candidate, verdict)
        return verdict


def _all_shards(stores: Sequence[Store]) -> list[_Shard]:
    """The newest of each shard; they may share a database."""
    found: dict[int, _Shard] = {}
    total = None
    for store in stores:
        for each in store.experiments(limit=2000):
            if (
                each.shard
                and each.role != "base"
                and each.shard[0] not in found
                and each.shard[1] == (total := total or each.shard[1])
            ):
                base = store.look_up(str(each.paired_with)) if each.paired_with else None
                found[each.shard[0]] = _Shard(store, each, base, report_of(store, each))
    if total is None:
        raise UsageError("These databases hold no shard. Make them with `agentlens check --shard I/N`.")
    for number in range(1, total + 1):
        if number not in found or found[number].verdict.error or not found[number].candidate.complete:
            cause = found[number].verdict.error if number in found else "its database is not among these"
            raise NoVerdict(f"Shard {number} of {total} has no result: {cause}")
    if len({each.identity for each in found.values()}) > 1:
        raise UsageError("The shards differ in their commits, suite, model or repetitions. Run them all again.")
    return [found[number] for number in sorted(found)]


def _joined(store: Store, parts: Sequence[tuple[Store, Experiment]], name: str | None = None) -> Experiment:
    first = parts[0][1]
    whole = replace(
        first, name=name or first.name, shard=None, selection=False, paired_with=None, rounds=first.screening
    )
    cases = sorted(
        (case for source, part in parts for case in source.cases(part)), key=lambda c: (c.file or "", c.line or 0)
    )
    store.add_whole(whole, cases, chain.from_iterable(source.trials(part) for source, part in parts))
    return whole
