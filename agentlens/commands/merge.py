"""`merge`: one verdict from the databases of a CI matrix's shards."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, zip_longest

from msgspec.structs import replace

from agentlens.commands.gates import gates_for
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Spend
from agentlens.store import open_store
from agentlens.store.comparisons import read_comparison
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict

Part = tuple[Store, Experiment]


def merge(databases: Sequence[str], options: Options) -> Verdict:
    with ExitStack() as stack:
        shards = _all_shards([stack.enter_context(open_store(each)) for each in dict.fromkeys(databases)])
        bases = [(source, base) for source, shard in shards if (base := source.get(shard.paired_with))]
        _require_one_run(shards, bases)
        whole = _whole(shards[0][1], options.name)
        spend = sum((shard.facts.spend for _, shard in shards), Spend())
        notes = list(dict.fromkeys(note for _, shard in shards for note in shard.facts.notes))
        whole.facts = replace(whole.facts, spend=spend, other_cases=0, notes=notes, copied_from=None)
        gates = gates_for(whole, None, options)

        store = stack.enter_context(open_store(options.db, create=True))
        whole.paired_with = _join(store, _whole(bases[0][1]), bases).id if bases else None
        verdict = decide(read_comparison(store, _join(store, whole, shards), gates))
        store.save_report(whole, verdict)
        return verdict


def _all_shards(stores: Sequence[Store]) -> list[Part]:
    """The newest of each shard; they may share a database."""
    found: dict[int, Part] = {}
    total = None
    for store in stores:
        for each in store.experiments(limit=2000):
            if each.shard and each.role != "base" and each.shard[1] == (total := total or each.shard[1]):
                found.setdefault(each.shard[0], (store, each))
    if total is None:
        raise UsageError("These databases hold no shard. Make them with `agentlens check --shard I/N`.")
    for number in range(1, total + 1):
        shard = found[number][1] if number in found else None
        if not (shard and shard.complete and shard.rounds) or shard.facts.stopped:
            cause = (shard.facts.stopped or "it did not finish") if shard else "its database is not among these"
            raise NoVerdict(f"Shard {number} of {total} has no result: {cause}")
    return [found[number] for number in sorted(found)]


def _require_one_run(shards: Sequence[Part], bases: Sequence[Part]) -> None:
    differences = [part.difference(side[0][1]) for side in (shards, bases) for _, part in side]
    if what := next(filter(None, differences), None if len(bases) in (0, len(shards)) else "the base"):
        raise UsageError(f"These are not shards of one run: {what} is not the same in all. Run them all again.")


def _whole(part: Experiment, name: str | None = None) -> Experiment:
    part = replace(part, expendable=part.expendable and not name)
    return replace(part, name=name or part.name, shard=None, selection=bool(part.choice), rounds=part.screening)


def _join(store: Store, whole: Experiment, parts: Sequence[Part]) -> Experiment:
    # The cases were dealt out in turn, so this restores the suite's order.
    dealt = zip_longest(*(source.cases(part) for source, part in parts))
    trials = chain.from_iterable(source.trials(part) for source, part in parts)
    store.add_whole(whole, list(filter(None, chain.from_iterable(dealt))), trials)
    return whole
