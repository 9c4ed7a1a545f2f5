"""Several models or prompts in one run, ranked."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import comb
from pathlib import Path

import msgspec
import numpy as np

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.project.project import Project, Version
from agentlens.runner.runner import Lane
from agentlens.session.bench import open_bench
from agentlens.stats.intervals import Interval, bounded_interval, skewed_interval
from agentlens.stats.metrics import find
from agentlens.stats.observations import PASS_RATE
from agentlens.stats.study import Paired, Study
from agentlens.store.store import Store, open_store
from agentlens.verdict.evidence import new_study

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
    project = Project(suite, options)
    if project.compares_outputs:
        raise UsageError("A `pairwise` check compares two sides, so it cannot rank. Use `judge` or `rubric`.")
    variants = list(product(dict.fromkeys(models) or [None], dict.fromkeys(prompts) or [None]))
    if len(variants) > MOST_VARIANTS:
        raise UsageError(f"That makes {len(variants)} variants, and the limit is {MOST_VARIANTS}.")
    with open_store(options.db, create=True) as store:
        lanes = asyncio.run(_run(project, store, variants))
    study = new_study(project.records)
    ranked = sorted(((_standing(lane, study), lane) for lane in lanes), key=lambda each: _merit(each[0]))
    for standing, lane in ranked[1:]:
        paired = Paired(replace(study, stored=ranked[0][1].observations, candidate=lane.observations))
        rates, costs = (find(paired, metric, "", study.counted()) for metric in (PASS_RATE, "cost_usd"))
        # The first was chosen by these very results, so every pair counts as a comparison.
        standing.pass_rate_gap = bounded_interval(rates.units, comb(len(lanes), 2)) if rates else None
        standing.cost_gap = skewed_interval(costs.units, comb(len(lanes), 2)) if costs else None
        standing.beaten_by = next((other.name for other, _ in ranked if _beats(other, standing)), None)
    return [standing for standing, _ in ranked]


async def _run(project: Project, store: Store, variants: Sequence[tuple[str | None, Path | None]]) -> list[Lane]:
    async with open_bench(project, store.add_trials) as bench:
        lanes = []
        for model, prompt in variants:
            version = _with_prompt(project.candidate, prompt)
            name = " ".join(str(part) for part in (project.options.name, model, prompt) if part)
            experiment = project.experiment(version, "", name)
            experiment.model, experiment.model_override = model or experiment.model, model
            lanes.append(await bench.own_lane(name, version, experiment))
        for lane in lanes:
            store.begin(lane.experiment, project.records)
        depth = np.full(len(project.cases), project.suite.repetitions)
        await bench.runner.run("screen", [(lane, depth) for lane in lanes])
    if bench.budget.stopped:
        raise NoVerdict(f"The run stopped before every variant had run: {bench.budget.stopped}.")
    for lane in lanes:
        lane.experiment.complete = True
        store.update(lane.experiment)
    for lane in lanes:
        if lane.observations.has_too_many_unscored():
            cause = next(trial.unscored for trial in store.trials(lane.experiment) if trial.unscored)
            raise NoVerdict(f"Too many trials of {lane.side} could not be scored: {cause}")
    return lanes


def _with_prompt(version: Version, prompt: Path | None) -> Version:
    kind = version.subject.agent
    if prompt is None:
        return version
    if isinstance(kind, str) or kind.prompt is None:
        raise UsageError("--prompt needs a suite whose agent is a prompt, as in `agent: {prompt: FILE}`.")
    agent = msgspec.structs.replace(kind, prompt=prompt.resolve())
    return replace(version, subject=msgspec.structs.replace(version.subject, agent=agent))


def _standing(lane: Lane, study: Study) -> Standing:
    def mean(metric: str) -> float | None:
        means = lane.observations.means(metric)[study.counted()]
        return None if np.isnan(means).all() else float(np.nanmean(means))

    measures = {metric: mean(metric) for metric in ("score", "cost_usd", "latency_ms")}
    return Standing(name=lane.side, experiment=lane.experiment.id, pass_rate=mean(PASS_RATE) or 0, **measures)  # type: ignore[arg-type]


def _merit(standing: Standing) -> tuple[float, float, float]:
    cost = np.inf if standing.cost_usd is None else standing.cost_usd
    return -round(standing.pass_rate, 9), -round(standing.score or 0, 9), cost


def _beats(one: Standing, other: Standing) -> bool:
    is_cheaper = one.cost_usd is not None and other.cost_usd is not None and one.cost_usd < other.cost_usd
    return is_cheaper and one.pass_rate >= other.pass_rate
