"""`mutate`: would the suite notice if the prompt lost an instruction?"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.text_files import read_text
from agentlens.explore.instructions import Instruction, instructions_in
from agentlens.project.project import Project, Version
from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.runner import Lane
from agentlens.session.bench import Bench, open_bench
from agentlens.sides.paths import counterpart
from agentlens.sides.worktree import snapshot
from agentlens.stats.cases import examine_cases
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.planner import plan
from agentlens.stats.study import Paired, is_resource
from agentlens.suite.load import load_subject
from agentlens.verdict.evidence import new_study


@dataclass(frozen=True)
class Mutated:
    instruction: Instruction
    dropped: list[str] | None
    negated: list[str] | None
    """The cases or metrics that noticed; None where the edit left an agent that cannot be loaded."""


def mutate(suite: Path, prompt: Path | None, options: Options, tell: Callable[[Mutated], None]) -> int:
    """Returns the number of agent runs."""
    project = Project(suite, options)
    path = prompt or getattr(project.suite.subject.agent, "prompt", None)
    if path is None or not path.resolve().is_relative_to(project.root):
        raise UsageError("Name the project's file that holds the prompt, with --prompt.")
    source = read_text(path)
    try:
        instructions = instructions_in(path, source)
    except (ValueError, SyntaxError, yaml.YAMLError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    if not instructions:
        raise UsageError(f"{path} holds no instruction to drop. Name the prompt's own file with --prompt.")
    with snapshot(project.root, project.carry) as tree:
        suite_copy, copy = (counterpart(each.resolve(), project.root, tree) for each in (project.suite.path, path))
        if not copy.is_file() or not copy.resolve().is_relative_to(tree.resolve()):
            raise UsageError(f"{path} is ignored by git, so the scratch copy lacks it. List it under `carry`.")
        version = Version(
            load_subject(suite_copy), suite_copy, counterpart(project.suite.home, project.root, tree), None, tree
        )

        async def run() -> int:
            async with open_bench(project) as bench:
                original = await bench.checkout_lane("base")
                for each in instructions:
                    noticed = []
                    for text in ("", each.negated()):
                        copy.write_text(each.replaced(source, text), encoding="utf-8")
                        noticed.append(await _who_notices(bench, original, version))
                    tell(Mutated(each, *noticed))
                return bench.budget.trials

        return asyncio.run(run())


async def _who_notices(bench: Bench, original: Lane, version: Version) -> list[str] | None:
    """By the same standard as `check`. The original's trials serve every mutant."""
    project = bench.project
    study = new_study(project.records)
    study = replace(
        study,
        base=original.observations,
        screening=project.suite.repetitions,
        one_break_blocks=True,
        is_accepted=is_resource,
    )
    try:
        mutant = await bench.lane("candidate", version, project.experiment(version, "mutate"), study.candidate)
    except LoadFailure:
        return None
    for step in plan(study):
        await bench.runner.run(step.purpose, [(original, step.base), (mutant, step.candidate)])
        if bench.budget.stopped:
            raise NoVerdict(f"The run stopped before every instruction was tried: {bench.budget.stopped}.")
    await mutant.agent.close(gracefully=True)
    if not original.observations.tally()[0].any():
        raise NoVerdict(f"No case passes even with the whole prompt. {next(iter(original.errors), '')}".strip())
    if study.candidate.has_too_many_unscored(study.rounds()):
        raise NoVerdict("Too many trials could not be scored. `agentlens run` shows why.")
    broken = examine_cases(study).regressed & study.counted()
    metrics = [
        each.metric for each in examine_metrics(Paired(study)) if each.regressed and not is_resource(each.metric)
    ]
    return [case.id for case, broke in zip(project.cases, broken, strict=True) if broke] or metrics
