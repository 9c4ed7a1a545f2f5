"""What a check takes from the store before it runs: an earlier check of the same code, or else memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from agentlens.commands.planning import Sides, begin, load
from agentlens.core.records import Experiment, Note
from agentlens.core.values import shorten
from agentlens.sides.branches import branch_and_subject
from agentlens.sides.identity import Trees, carried, identity, lineage, working_trees
from agentlens.sides.side import Side
from agentlens.stats.memory import Memory
from agentlens.stats.observations import Observations
from agentlens.store.memory import cleared_before, copy_trials, last_check, read_memory, recall, same_check
from agentlens.verdict.evidence import WEAKNESSES

if TYPE_CHECKING:
    from agentlens.store.store import Store

_LONGEST_SUBJECT = 200


class Code(NamedTuple):
    """What the two sides run, as git names it."""

    trees: Trees | None
    lineage: dict[str, str]
    """The base's."""


def name_code(candidate: Side, base: Side | None) -> Code:
    """Before any of it has run, and so could have written a file."""
    repository, trees = candidate.checkout.repository, working_trees(candidate.checkout)
    candidate.experiment.tree = trees.candidate if trees else None
    candidate.experiment.carried = carried(candidate.checkout)
    if repository:
        branch, subject = branch_and_subject(repository)
        candidate.experiment.branch = branch
        candidate.experiment.subject = subject and shorten(candidate.checkout.secrets.hide(subject), _LONGEST_SUBJECT)
    if not (base and base.commit and repository):
        return Code(trees, {})
    base.experiment.carried = candidate.experiment.carried
    ancestors = lineage(repository, base.commit)
    candidate.experiment.facts.base_tree = base.experiment.tree = next(iter(ancestors.values()))
    return Code(trees, ancestors)


def begin_sides(store: Store, sides: Sides, code: Code, stored: Experiment | None) -> Memory | None:
    """Stores the candidate's experiment, with the trials that it takes over. Returns the memory that is to steer it."""
    candidate, base, solo = sides
    checkout, experiment, options = candidate.checkout, candidate.experiment, candidate.checkout.options
    if base and code.trees and not options.cassette:
        both = code.trees.without_gates, base.experiment.tree, base.experiment.model, stored and stored.id
        # A runner that works elsewhere may give the side no environment here.
        python = candidate.environment.python if hasattr(candidate, "environment") else None
        experiment.identity = identity(checkout, python, *both, experiment.carried)
    may_reuse = base and not (options.fresh or options.cassette or experiment.id)
    earlier = same_check(store, experiment, options.cache_max_age) if may_reuse and options.reuses_answers else None
    if base and (resumed := store.get(experiment.paired_with)):
        base.adopt(resumed)
        begin(store, base)
    if solo and (resumed := store.get(experiment.facts.solo)):
        solo.experiment = resumed
        load(store, checkout, solo)
    begin(store, candidate)
    if earlier:
        _take_over(store, earlier, sides)
    elif base and may_reuse and not (stored or options.shard or checkout.compares_outputs):
        remembered, memory = recall(store, base.experiment, code.lineage, checkout.records)
        experiment.facts.remembered = tuple(each.id for each in remembered)
        experiment.facts.notes += [Note("ran_alone")] * any(
            Note("ran_alone") in it.facts.notes for it in remembered[:3]
        )
        if memory and (last := last_check(store, experiment)):
            experiment.facts.previous, experiment.facts.broke_before = last.id, last.facts.broken
            memory.cleared = cleared_before(store, experiment, checkout.records)
        return memory
    return read_memory(store, experiment, checkout.records) if experiment.facts.remembered else None


def _take_over(store: Store, earlier: Experiment, sides: Sides) -> None:
    candidate, base, solo = sides
    experiment, facts = candidate.experiment, candidate.experiment.facts
    facts.remembered, facts.first_checked = earlier.facts.remembered, earlier.facts.first_checked or earlier.created_at
    facts.previous, facts.broke_before = earlier.facts.previous, earlier.facts.broke_before
    facts.notes += [it for it in earlier.facts.notes if it.kind in (*WEAKNESSES, "ran_alone", "pairs_of_last_push")]

    def copy(source: int | None, into: Observations | None) -> int | None:
        if not (into and (found := store.get(source))):
            return None
        into.experiment.environment = found.environment
        if not into.experiment.id:
            store.begin(into.experiment, candidate.checkout.records)
        copy_trials(store, found, into.experiment)
        load(store, candidate.checkout, into)
        return into.experiment.id

    copy(earlier.id, candidate.observations)
    experiment.paired_with = copy(earlier.paired_with, base.observations if base else None)
    facts.solo = copy(earlier.facts.solo, solo)
