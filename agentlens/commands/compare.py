"""`compare`: two stored experiments."""

from dataclasses import replace
from itertools import compress

from agentlens.commands.gates import gates_for
from agentlens.core.errors import NoVerdict
from agentlens.core.options import Options
from agentlens.core.records import Note
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison
from agentlens.store import MARKED, open_store
from agentlens.store.comparisons import against, read_comparison
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict


def compare(candidate: str, baseline: str | None, options: Options, confirm: bool = False) -> Verdict:
    with open_store(options.db) as store:
        after = store.find(candidate, complete=True)
        before = store.find(baseline or MARKED, after.suite, complete=True)
        after = against(store, after, before)
        gates = gates_for(after, before, options)
        comparison = read_comparison(store, after, gates)
        if confirm and (open_cases := _open_cases(comparison)):
            from agentlens.commands.confirm import run_again

            try:
                rechecked = run_again(
                    store, before, after, replace(options, gates=None, cases=open_cases, repetitions=1)
                )
            except NoVerdict as error:
                after.facts.notes = [*after.facts.notes, Note("not_run_again", open_cases, str(error))]
            else:
                after.facts.rechecked = rechecked.id
                after.facts.spend, after.facts.stopped = rechecked.facts.spend, rechecked.facts.stopped
            comparison = read_comparison(store, after, gates)
        return decide(comparison)


def _open_cases(comparison: Comparison) -> tuple[str, ...]:
    undecided = examine_cases(replace(comparison, known_flaky=frozenset())).undecided
    return tuple(case.id for case in compress(comparison.cases, undecided))
