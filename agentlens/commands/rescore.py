"""`rescore`: today's evaluators on stored traces."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import json
from msgspec.structs import replace

from agentlens.commands.gates import gates_for
from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Facts, Note, Trial
from agentlens.core.values import encode_written
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.repository import Repository
from agentlens.sides.side import working_tree
from agentlens.store import open_store
from agentlens.store.comparisons import against, read_comparison
from agentlens.suite.fingerprint import situation_fingerprint
from agentlens.suite.load_gates import check_gates_fit
from agentlens.suite.model import Case
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict

if TYPE_CHECKING:
    from agentlens.store.store import Store


def rescore(reference: str, suite: Path | None, options: Options) -> Verdict:
    """Stores a new experiment, and leaves the old one as it is."""
    with open_store(options.db) as store:
        old = store.find(reference, complete=True)
        checkout = Checkout(suite or _suite_of(old), options)
        check_gates_fit(checkout.gates, checkout.suite)
        ids = [case.id for case in checkout.cases]

        async def score() -> Experiment:
            async with open_runner(working_tree(checkout), store.add_trials) as runner:
                new = await score_again(runner, store, old, set(ids), options.name or f"{old.name}-rescored")
            if new is None:
                raise UsageError(f"Experiment {old.id} has no trial on an input of this suite. Use `agentlens run`.")
            new.role, new.facts = old.role, against(store, new, None).facts
            new.facts.spend, new.facts.stopped = runner.spend, runner.budget.stopped
            return new

        new = asyncio.run(score())
        scored = {case.id for case in store.cases(new)}
        if left_out := tuple(case for case in ids if case not in scored):
            new.facts.notes.append(Note("not_scored_again", left_out))
        verdict = decide(read_comparison(store, new, gates_for(new, None, options)))
        store.update(new)
        store.save_report(new, verdict)
        return verdict


async def score_again(
    runner: Runner, store: Store, old: Experiment, ids: Collection[str], name: str
) -> Experiment | None:
    """As a new experiment. None if no trial of those cases was given what its case gives today."""
    checkout = runner.checkout
    cases = [case for case in checkout.cases if case.id in ids]
    usable = {case.id for case, _ in _still_valid(store, old, cases)}
    if not usable:
        return None
    new = replace(
        old,
        name=name,
        role="rescored",
        created_at="",
        complete=False,
        expendable=False,
        selection=len(usable) < len(checkout.suite.cases),
        suite_fingerprint=checkout.suite_fingerprint,
        metrics=checkout.suite.metrics,
        paired_with=None,
        facts=Facts(),
    )
    store.begin(new, [record for record in checkout.records if record.id in usable])
    await runner.rescore(_still_valid(store, old, cases), into=new)
    new.complete = not runner.budget.stopped
    store.update(new)
    return new


def _still_valid(store: Store, stored: Experiment, cases: Sequence[Case]) -> Iterator[tuple[Case, Trial]]:
    for case, trials in zip(cases, store.trials_by_case(stored, (case.id for case in cases)), strict=True):
        given = json.decode(json.encode(case.input, enc_hook=encode_written)), situation_fingerprint(case)
        yield from ((case, trial) for trial in trials if (trial.input, trial.situation) == given)


def _suite_of(experiment: Experiment) -> Path:
    if experiment.suite_path is None:
        raise UsageError(f"Experiment {experiment.id} was imported, so name its suite with --suite.")
    repository = Repository.find(Path.cwd())
    return (repository.root if repository else Path.cwd()) / experiment.suite_path
