"""Several models or prompts in one run, ranked."""

import asyncio
from collections.abc import Sequence
from itertools import product
from math import comb
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.metrics import BUILT_IN, COST, LATENCY, PASS_RATE, SCORE
from agentlens.core.options import Options
from agentlens.core.records import Mode
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import Side
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.intervals import Interval, bounded_interval, skewed_interval
from agentlens.stats.metrics import find
from agentlens.store import open_store
from agentlens.store.store import Store

MOST_VARIANTS = 16


class Standing(msgspec.Struct, kw_only=True):
    name: str
    experiment: int
    pass_rate: float
    score: float | None
    cost_usd: float | None
    latency_ms: float | None
    pass_rate_gap: Interval | None = None
    cost_gap: Interval | None = None
    """To the first, as 95% intervals that hold together over every pair of variants."""
    beaten_by: str | None = None
    """A variant that passed no less often and cost less."""


def rank(suite: Path, models: Sequence[str], prompts: Sequence[Path], options: Options) -> list[Standing]:
    """Best first: by pass rate, then score, then cost."""
    checkout = Checkout(suite, options)
    if checkout.compares_outputs:
        raise UsageError("A `pairwise` check compares two sides, so it cannot rank. Use `judge` or `rubric`.")
    variants = list(product(dict.fromkeys(models) or [None], dict.fromkeys(prompts) or [None]))
    if len(variants) > MOST_VARIANTS:
        raise UsageError(f"That makes {len(variants)} variants, and the limit is {MOST_VARIANTS}.")
    sides = [_variant(checkout, *variant) for variant in variants]
    with open_store(options.db, create=True) as store:
        asyncio.run(_run(store, sides))
    ranked = sorted(((_standing(side), side) for side in sides), key=lambda each: _merit(each[0]))
    for standing, side in ranked[1:]:
        first = ranked[0][1].observations
        means = Means(Comparison(mode=Mode.APART, cases=checkout.records, candidate=side.observations, stored=first))
        rates, costs = (find(means, BUILT_IN[metric], "", means.comparison.counted) for metric in (PASS_RATE, COST))
        # The first was chosen by these very results, so every pair counts as a comparison.
        standing.pass_rate_gap = bounded_interval(rates.units, comb(len(sides), 2)) if rates else None
        standing.cost_gap = skewed_interval(costs.units, comb(len(sides), 2)) if costs else None
        standing.beaten_by = next((other.name for other, _ in ranked if _beats(other, standing)), None)
    return [standing for standing, _ in ranked]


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
    if runner.budget.stopped:
        raise NoVerdict(f"The run stopped before every variant had run: {runner.budget.stopped}.")
    for side in sides:
        side.experiment.complete = True
        store.update(side.experiment)
    for side in sides:
        if (unscored := side.observations.first_unscored) and side.observations.has_too_many_unscored():
            raise NoVerdict(f"Too many trials of {side.name} could not be scored: {unscored[2]}")


def _standing(side: Side) -> Standing:
    def mean(metric: str) -> float | None:
        means = side.observations.means(metric)[[not case.expected_failure for case in side.checkout.cases]]
        return None if np.isnan(means).all() else float(np.nanmean(means))

    return Standing(
        name=side.name,
        experiment=side.experiment.id,
        pass_rate=mean(PASS_RATE) or 0,
        score=mean(SCORE),
        cost_usd=mean(COST),
        latency_ms=mean(LATENCY),
    )


def _merit(standing: Standing) -> tuple[float, float, float]:
    cost = np.inf if standing.cost_usd is None else standing.cost_usd
    return -round(standing.pass_rate, 9), -round(standing.score or 0, 9), cost


def _beats(one: Standing, other: Standing) -> bool:
    is_cheaper = one.cost_usd is not None and other.cost_usd is not None and one.cost_usd < other.cost_usd
    return is_cheaper and one.pass_rate >= other.pass_rate
