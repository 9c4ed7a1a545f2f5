"""`mutate`: would the suite notice if the prompt lost an instruction?"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import yaml

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.gates import USUAL_GATES, Acceptance, Gates
from agentlens.core.metrics import BUILT_IN
from agentlens.core.options import Options
from agentlens.core.records import Mode
from agentlens.core.text_files import read_text
from agentlens.explore.instructions import Instruction, instructions_in
from agentlens.runner.runner import CannotLoad, Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.paths import counterpart
from agentlens.sides.side import Side, in_tree, working_tree
from agentlens.sides.worktree import snapshot
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.planner import plan


@dataclass(frozen=True)
class Mutated:
    instruction: Instruction
    dropped: list[str] | None
    negated: list[str] | None
    """The cases or metrics that noticed; None where the edit left an agent that cannot be loaded."""


def mutate(suite: Path, prompt: Path | None, options: Options, tell: Callable[[Mutated], None]) -> int:
    """Returns the number of agent runs."""
    checkout = Checkout(suite, options)
    path = prompt or getattr(checkout.suite.subject.agent, "prompt", None)
    if path is None or not path.resolve().is_relative_to(checkout.root):
        raise UsageError("Name the project's file that holds the prompt, with --prompt.")
    source = read_text(path)
    try:
        instructions = instructions_in(path, source)
    except (ValueError, SyntaxError, yaml.YAMLError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    if not instructions:
        raise UsageError(f"{path} holds no instruction to drop. Name the prompt's own file with --prompt.")
    with snapshot(checkout.root, checkout.carry) as tree:
        suite_copy, copy = (counterpart(each.resolve(), checkout.root, tree) for each in (checkout.suite.path, path))
        if not copy.is_file() or not copy.resolve().is_relative_to(tree.resolve()):
            raise UsageError(f"{path} is ignored by git, so the scratch copy lacks it. List it under `carry`.")

        async def run() -> int:
            original = working_tree(checkout, "base")
            async with open_runner(original) as runner:
                await runner.start(original)
                for each in instructions:
                    noticed = []
                    for text in ("", each.negated()):
                        copy.write_text(source, encoding="utf-8")
                        mutant = in_tree(checkout, tree, suite_copy, "candidate")
                        copy.write_text(each.replaced(source, text), encoding="utf-8")
                        noticed.append(await _who_notices(runner, original, mutant))
                    tell(Mutated(each, *noticed))
                return runner.budget.trials

        return asyncio.run(run())


async def _who_notices(runner: Runner, original: Side, mutant: Side) -> list[str] | None:
    """By the same standard as `check`, for the answers alone. The original's trials serve every mutant."""
    cases, before, after = runner.checkout.records, original.observations, mutant.observations
    others = [*(name for name, metric in BUILT_IN.items() if not metric.is_rate), *runner.checkout.suite.metrics]
    gates = Gates(gates=USUAL_GATES, accept=tuple(Acceptance(metric=name) for name in others))
    comparison = Comparison(mode=Mode.PAIRED, cases=cases, gates=gates, candidate=after, base=before)
    try:
        await runner.start(mutant)
    except CannotLoad:
        return None
    for step in plan(comparison):
        await runner.run(step.purpose, {original: step.base, mutant: step.candidate})
        if runner.budget.stopped:
            raise NoVerdict(f"The run stopped before every instruction was tried: {runner.budget.stopped}.")
    await runner.agents[mutant].close(gracefully=True)
    if not before.tally()[0].any():
        raise NoVerdict(f"No case passes even with the whole prompt. {next(iter(before.errors), '')}".strip())
    if after.has_too_many_unscored(comparison.rounds()):
        raise NoVerdict("Too many trials could not be scored. `agentlens run` shows why.")
    broken = compress(cases, examine_cases(comparison).regressed & comparison.counted)
    worse = (each.metric for each in examine_metrics(Means(comparison)) if each.regressed)
    return [case.id for case in broken] or [metric.name for metric in worse if metric.is_rate]
