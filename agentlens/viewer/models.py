"""Which model or prompt is best for its cost, from the stored runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agentlens.core.records import Experiment
from agentlens.stats.observations import Observations
from agentlens.store.history import extent_of, is_variant, same_cases
from agentlens.store.store import Store
from agentlens.verdict.ranking import Ranking, rank

_MOST_VARIANTS = 16


class Variants(NamedTuple):
    ranking: Ranking
    newest: Experiment
    is_same_code: bool


def variants(store: Store, experiments: Sequence[Experiment]) -> Variants | None:
    """On the newest code that ran with several, or else each one's newest run. `experiments` are newest first."""
    usable = [each for each in experiments if each.complete and each.sound and not each.selection and _name(each)]
    by_code = defaultdict(list)
    for each in usable:
        by_code[each.commit, each.changes].append(each)
    for group in (*by_code.values(), usable):
        if len({_name(each) for each in group}) > 1 and len(newest := _newest_whole(store, group)) > 1:
            cases = store.cases(newest[0])
            common = set.intersection(*(set(same_cases(store, each, cases)) for each in newest))
            if cases := [case for case in cases if case.id in common]:
                places = {case.id: place for place, case in enumerate(cases)}
                observed = [
                    (_name(each), store.observe(each, places, Observations(each, len(cases)))) for each in newest
                ]
                return Variants(rank(observed, cases), newest[0], is_same_code=group is not usable)
    return None


def _newest_whole(store: Store, experiments: Sequence[Experiment]) -> list[Experiment]:
    found: dict[str, Experiment] = {}
    for each in experiments:
        if _name(each) not in found and len(found) < _MOST_VARIANTS and extent_of(store, each).pass_rate is not None:
            found[_name(each)] = each
    return list(found.values())


def _name(experiment: Experiment) -> str:
    return experiment.name if is_variant(experiment) else experiment.model or ""
