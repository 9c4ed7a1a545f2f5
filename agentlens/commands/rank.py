"""Several models or prompts in one run, ranked."""

import asyncio
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.metrics import COST
from agentlens.core.options import Options
from agentlens.core.records import Spend
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import Side
from agentlens.store import open_store
from agentlens.store.store import Store
from agentlens.verdict import ranking

MOST_VARIANTS = 16


def rank(suite: Path, models: Sequence[str], prompts: Sequence[Path], options: Options) -> ranking.Ranking:
    checkout = Checkout(suite, options)
    if checkout.compares_outputs:
        raise UsageError("A `pairwise` check compares two sides, so it cannot rank. Use `judge` or `rubric`.")
    variants = list(product(dict.fromkeys(models) or [None], dict.fromkeys(prompts) or [None]))
    if len(variants) > MOST_VARIANTS:
        raise UsageError(f"That makes {len(variants)} variants, and the limit is {MOST_VARIANTS}.")
    sides = [_variant(checkout, *variant) for variant in variants]
    with open_store(options.db, create=True) as store:
        asyncio.run(_run(store, sides))
    return ranking.rank([(side.name, side.observations) for side in sides], checkout.records)


def _variant(checkout: Checkout, model: str | None, prompt: Path | None) -> Side:
    suite, subject = checkout.suite, checkout.suite.subject
    if prompt:
        if isinstance(subject.agent, str) or subject.agent.prompt is None:
            raise UsageError("--prompt needs a suite whose agent is a prompt, as in `agent: {prompt: FILE}`.")
        subject = replace(subject, agent=replace(subject.agent, prompt=prompt.resolve()))
    side = Side(checkout, subject, suite.path, suite.home)
    side.cast_as("", " ".join(str(part) for part in (checkout.options.name, model, prompt) if part))
    side.use_model(model)
    side.name = side.experiment.name
    return side


async def _run(store: Store, sides: Sequence[Side]) -> None:
    checkout = sides[0].checkout
    async with open_runner(sides[0], store.add_trials) as runner:
        for side in sides:
            await runner.start(side)
        for side in sides:
            store.begin(side.experiment, checkout.records)
        await runner.run("screen", dict.fromkeys(sides, np.full(len(checkout.cases), checkout.suite.repetitions)))
    for side, spend in zip(sides, _shares(runner.spend, sides), strict=True):
        side.experiment.complete, side.experiment.facts.spend = not runner.budget.stopped, spend
        store.update(side.experiment)
    if runner.budget.stopped:
        raise NoVerdict(f"The run stopped before every variant had run: {runner.budget.stopped}.")
    for side in sides:
        if (unscored := side.observations.first_unscored) and side.observations.has_too_many_unscored():
            raise NoVerdict(f"Too many trials of {side.name} could not be scored: {unscored[2]}")


def _shares(whole: Spend, sides: Sequence[Side]) -> list[Spend]:
    """What the run spent, judges included, in proportion to what each variant's trials cost."""
    costs = np.array([side.observations.values(COST)[1].sum() for side in sides])
    shares = costs / costs.sum() if costs.sum() else np.full(len(sides), 1 / len(sides))
    return [
        Spend(side.observations.counts()[0], whole.usd and whole.usd * share)
        for side, share in zip(sides, shares.tolist(), strict=True)
    ]
