"""`explore`: search, shrink, and tell old failures from new."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from agentlens.core.errors import DeadBase, NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.records import Finished, Trial
from agentlens.explore.probe import Probe, message_in, target_of
from agentlens.explore.search import REPEATS, Search, Shrinker, exception_of, symptom
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import Side, at_commit, working_tree
from agentlens.stats.observations import MOST_UNSCORED, Observations
from agentlens.suite.parsing.cases import read_cases
from agentlens.suite.parsing.problems import Place, Reading

DEFAULT_TRIALS = 200
_KEPT_FOR_SHRINKING = 0.15
_MOST_FOR_SEEDS = 0.2
_BATCH = 8


class Finding(NamedTuple):
    probe: Probe
    entry: dict[str, Any]
    trial: Trial
    failures: int
    runs: int
    is_on_base: bool = False


@dataclass
class Exploration:
    suite: Path
    findings: list[Finding] = field(default_factory=list)
    trials: int = 0
    spent_usd: float | None = None
    tools: set[str] = field(default_factory=set)


def explore(
    suite: Path,
    options: Options,
    *,
    seed: int = 0,
    adversarial: bool = False,
    base: str | None = None,
    make_search: Callable[..., Search] = Search,
) -> Exploration:
    checkout = Checkout(suite, replace(options, max_trials=options.max_trials or DEFAULT_TRIALS))
    kind = checkout.suite.subject.agent
    if getattr(kind, "outputs", None):
        raise UsageError("Outputs that are generated beforehand cannot be explored. Use another kind of agent.")
    if checkout.tests:
        raise UsageError("Tests have no input to vary. Explore a suite that names the agent itself.")
    if base and checkout.repository is None:
        raise UsageError("--base needs a git repository.")
    search = make_search(
        {case.id: case for case in checkout.cases}, seed, adversarial, not getattr(kind, "prompt", None)
    )
    return asyncio.run(_Explorer(checkout, search, seed).explore(base))


class _Explorer:
    def __init__(self, checkout: Checkout, search: Search, seed: int) -> None:
        self._checkout, self._search, self._seed = checkout, search, seed
        self._seeds = {case.id: case for case in checkout.cases}
        self._usual: dict[str, Any] = {}
        self._result = Exploration(checkout.suite.path)
        self._unscored: list[str] = []

    async def explore(self, base: str | None) -> Exploration:
        checkout, result, most = self._checkout, self._result, self._checkout.options.max_trials or 0
        self._side = working_tree(checkout)
        async with open_runner(self._side) as runner:
            self._runner = runner
            await runner.start(self._side)
            self._base = await _open_base(runner, base) if base else None
            await self._run_seeds(max(int(most * _MOST_FOR_SEEDS), 1))
            while (
                left := int(most * (1 - _KEPT_FOR_SHRINKING)) - runner.budget.trials
            ) > 0 and not runner.budget.stopped:
                probes = self._search.next_probes(min(max(_BATCH, checkout.suite.concurrency), left))
                if not probes:
                    break
                await self._learn(probes, await self._run(probes))
        result.trials, result.spent_usd = runner.budget.trials, runner.budget.spent_usd
        is_clear = all(finding.is_on_base for finding in result.findings)
        if is_clear and (len(self._unscored) > MOST_UNSCORED * result.trials or not result.trials):
            raise NoVerdict(f"Too little could be scored: {next(iter(self._unscored), runner.budget.stopped)}")
        return result

    async def _run_seeds(self, most: int) -> None:
        ids = [case.id for case in self._checkout.cases if not case.expected_failure]
        probes = [Probe(str(case)) for case in np.random.default_rng(self._seed).permutation(ids)[:most]]
        first = await self._run(probes)
        if any(check.evaluator.needs_usual_output for check in self._checkout.suite.properties):
            # An answer that differs from run to run by itself proves nothing by differing after a rewording.
            for probe, one, other in zip(probes, first, await self._run(probes), strict=True):
                if one and other and one.passed and one.trace.output == other.trace.output:
                    self._usual[probe.seed] = one.trace.output
        await self._learn(probes, first)

    async def _learn(self, probes: Sequence[Probe], trials: Sequence[Trial | None]) -> None:
        for probe, trial in zip(probes, trials, strict=True):
            if trial and trial.passed:
                self._search.passed(probe, trial.trace)
            elif trial and symptom(trial):
                self._search.failed(probe)
                if not self._is_known(probe, trial):
                    await self._investigate(probe, trial)

    def _is_known(self, probe: Probe, trial: Trial) -> bool:
        targets = set(map(target_of, probe.changes))
        alike = (each for each in self._result.findings if symptom(each.trial) == symptom(trial))
        # What the base suffers too must not hide another exception on the same line.
        alike = (each for each in alike if not each.is_on_base or exception_of(each.trial) == exception_of(trial))
        # One line that crashes is one bug. One property can break for many reasons.
        return any(trial.trace.traceback or set(map(target_of, each.probe.changes)) <= targets for each in alike)

    async def _investigate(self, probe: Probe, trial: Trial) -> None:
        async def repeat(probe: Probe, times: int, side: Side | None = None) -> list[Trial]:
            return list(filter(None, await self._run([probe] * times, side)))

        shrinker = Shrinker(repeat, probe, trial)
        failures, runs = await shrinker.shrink(message_in(self._seeds[probe.seed].input))
        probe, trial = shrinker.probe, shrinker.trial
        self._search.failed(probe)
        if self._is_known(probe, trial):
            return
        is_on_base = False
        if self._base:  # Its lines have other numbers, so only the broken properties can be compared.
            on_base = await repeat(probe, REPEATS, self._base)
            is_on_base = any(each.passed is False and _broken(each) >= _broken(trial) for each in on_base)
        self._result.findings.append(Finding(probe, self._entry(probe), trial, failures, runs, is_on_base))

    def _entry(self, probe: Probe) -> dict[str, Any]:
        return probe.entry(self._seeds[probe.seed], self._usual.get(probe.seed, msgspec.UNSET))

    async def _run(self, probes: Sequence[Probe], side: Side | None = None) -> list[Trial | None]:
        """None for those that the budget did not reach."""
        suite, finished = self._checkout.suite, list[Finished]()
        place = Place.on_line(Reading(suite.path), suite.path, 1)
        entries = [({**self._entry(probe), "id": str(index)}, place) for index, probe in enumerate(probes)]
        cases = read_cases(entries, suite.properties)
        place.reading.problems.raise_if_any()
        runner = replace(self._runner, cases=cases, commit=finished.extend)
        side = side or self._side
        side.observations = Observations(side.experiment, len(cases))
        await runner.run("explore", {side: np.ones(len(cases), dtype=np.int64)})
        trials = {int(trial.case): trial for _, trial, _ in finished}
        self._unscored += [trial.unscored for trial in trials.values() if trial.unscored]
        self._result.tools.update(call.name for trial in trials.values() for call in trial.trace.tool_calls)
        return [trials.get(index) for index in range(len(cases))]


def _broken(trial: Trial) -> set[str]:
    return {score.name for score in trial.failed_checks}


async def _open_base(runner: Runner, ref: str) -> Side | None:
    """None for a suite that is new, all of whose failures are the change's."""
    assert runner.checkout.repository
    try:
        if base := runner.stack.enter_context(at_commit(runner.checkout, runner.checkout.repository.resolve(ref))):
            await runner.start(base)
        return base
    except DeadBase as failure:
        raise NoVerdict(f"The base does not work: {failure}") from None
