"""`mutate`: would the suite notice if the prompt lost an instruction?"""

import ast
import asyncio
import re
from collections.abc import Callable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.gates import USUAL_GATES, Acceptance, Gates
from agentlens.core.metrics import BUILT_IN
from agentlens.core.options import Options
from agentlens.core.records import Mode
from agentlens.core.text_files import read_text
from agentlens.runner.runner import CannotLoad, Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.paths import counterpart
from agentlens.sides.side import Side, in_private_copy, in_tree, working_tree
from agentlens.sides.worktree import snapshot
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.planner import plan

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])?\s*")
_OPPOSITES = (
    (r"\b(must|should|may|can)(?: not|n't|not| never)\b", r"\1"),
    (r"\b(?:do not|don't) ", ""),
    (r"\bnever\b", "always"),
    (r"\balways\b", "never"),
    (r"\b(must|should|are)\b", r"\1 not"),
)


class Instruction(NamedTuple):
    text: str
    start: int
    line: int

    def replaced(self, source: str, text: str) -> str:
        return source[: self.start] + text + source[self.start + len(self.text) :]

    def negated(self) -> str:
        for pattern, opposite in _OPPOSITES:
            text, found = re.subn(pattern, opposite, self.text, count=1, flags=re.IGNORECASE)
            if found:
                return text[:1].upper() + text[1:]
        return f"Do not {self.text[:1].lower()}{self.text[1:]}"


def instructions_in(path: Path, source: str) -> list[Instruction]:
    """Its sentences, but not headings or those that hold a variable, whose loss would be the input's."""
    found: dict[int, Instruction] = {}
    for text in _texts(path, source):
        for sentence in (
            each for line in text.splitlines() for each in _SENTENCE_END.split(_BULLET.sub("", line).rstrip())
        ):
            if len(sentence.split()) > 1 and not re.search(r"^#|\{[{%#\w]", sentence):
                places = (each.start() for each in re.finditer(re.escape(sentence), source))
                if (start := next((place for place in places if place not in found), None)) is not None:
                    found[start] = Instruction(sentence, start, source.count("\n", 0, start) + 1)
    return [found[start] for start in sorted(found)]


def _texts(path: Path, source: str) -> Iterator[str]:
    if path.suffix == ".py":
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = (node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
        yield from (value for value in constants if isinstance(value, str))
    elif path.suffix in (".yaml", ".yml", ".json"):
        yield from _strings(yaml.safe_load(source))
    else:
        yield source


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


class Mutated(NamedTuple):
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
    original = working_tree(checkout, "base")
    with snapshot(checkout.root, checkout.carry) as tree, in_private_copy(original):
        suite_copy, copy = (counterpart(each.resolve(), checkout.root, tree) for each in (checkout.suite.path, path))
        if not copy.is_file() or not copy.resolve().is_relative_to(tree.resolve()):
            raise UsageError(f"{path} is ignored by git, so the scratch copy lacks it. List it under `carry`.")

        async def run() -> int:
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
        await runner.run(step.purpose, {original: step.base, mutant: step.candidate}, step.alone)
        if runner.budget.stopped:
            raise NoVerdict(f"The run stopped before every instruction was tried: {runner.budget.stopped}.")
    await runner.agents.pop(mutant).close(gracefully=True)
    if not before.tally()[0].any():
        raise NoVerdict(f"No case passes even with the whole prompt. {next(iter(before.errors), '')}".strip())
    if after.has_too_many_unscored(comparison.rounds()):
        raise NoVerdict("Too many trials could not be scored. `agentlens run` shows why.")
    broken = compress(cases, examine_cases(comparison).regressed & comparison.counted)
    worse = (each.metric for each in examine_metrics(Means(comparison)) if each.regressed)
    return [case.id for case in broken] or [metric.name for metric in worse if metric.is_rate]
