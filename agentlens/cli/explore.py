"""`explore`, `generate` and `mutate`: what a suite misses."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentlens.cli import options
from agentlens.cli.output import say, suggest
from agentlens.cli.progress import progress
from agentlens.core.errors import UsageError
from agentlens.explore.variations import KINDS

if TYPE_CHECKING:
    from agentlens.explore.explorer import Finding
    from agentlens.explore.mutating import Mutated


@click.command()
@options.suite
@click.option("--save", type=options.FILE, help="Write the failures as a suite.")
@click.option("--base", metavar="REF", help="Count only the failures that this commit does not have.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--adversarial", is_flag=True, help="Also plant instructions. They may provoke a live tool.")
@options.selecting
@options.environment
def explore(suite: Path, save: Path | None, base: str | None, seed: int, adversarial: bool, **given: Any) -> None:
    """Find and shrink failures that the suite misses. It takes 200 runs, or --max-trials."""
    if find_spec("hypothesis") is None:
        raise UsageError("`explore` needs Hypothesis: install AgentLens with its `explore` extra.")
    from agentlens.core.text_files import write_text
    from agentlens.core.values import count
    from agentlens.explore import explorer, saving
    from agentlens.explore.probe import describe
    from agentlens.verdict.phrasing import amount

    if save:
        saving.require_free(save)
    with progress() as shown:
        chosen = options.job_options(**given, progress=shown)
        result = explorer.explore(suite, chosen, seed=seed, adversarial=adversarial, base=base)
    new = [finding for finding in result.findings if not finding.is_on_base]
    for finding in new:
        _show(finding)
    cost = f" for {amount('cost_usd', result.spent_usd)}" if result.spent_usd else ""
    old = f", besides {len(result.findings) - len(new)} that the base has too" if base else ""
    say(
        f"Found {count(len(new), 'failure')}{old}, "
        f"in {count(result.trials, 'run')}{cost} that reached {count(len(result.tools), 'tool')}."
    )
    if new and save:
        cases = (
            {
                **each.entry,
                "id": f"{each.probe.seed}-{number}",
                "description": "; ".join(map(describe, each.probe.changes)),
            }
            for number, each in enumerate(new, 1)
        )
        write_text(save, saving.suite_as_yaml(save, result.suite, cases))
        suggest("run", save)
    elif new:
        suggest("explore", suite, "--seed", seed, "--save", suite.with_name(f"{suite.stem}-found.yaml"))
    sys.exit(1 if new else 0)


def _show(finding: "Finding") -> None:
    from agentlens.core.values import as_text, shorten
    from agentlens.explore.probe import describe
    from agentlens.explore.search import symptom

    trace, changes = finding.trial.trace, " + ".join(map(describe, finding.probe.changes)) or "no change at all"
    reasons = [f"{score.name}: {score.reason}" for score in finding.trial.failed_checks]
    rate = (
        f"failed again in {finding.failures} of {finding.runs} runs"
        if finding.runs
        else "no runs were left to repeat it"
    )
    say(f"✗ {changes}  (from {finding.probe.seed}; {rate})")
    say(f"  input   {shorten(' '.join(as_text(finding.trial.input).split()), 200)}")
    for problem in [f"{trace.error} ({symptom(finding.trial)})"] if trace.error else reasons:
        say(f"  failed  {shorten(problem, 400)}")
    say("")


@click.command()
@options.suite
@click.option("--out", type=options.FILE, required=True, help="The case file to write.")
@click.option("--kind", "kinds", type=click.Choice(list(KINDS)), multiple=True, help="[default: all]")
@options.selecting
@click.option("--env-file", "env_files", type=options.FILE, multiple=True)
def generate(suite: Path, out: Path, kinds: tuple[str, ...], **given: Any) -> None:
    """Have a model write variations of the cases. It is --model, or the suite's judge."""
    from agentlens.core.text_files import write_text
    from agentlens.explore import generating, saving

    saving.require_free(out)
    made = generating.generate(suite, kinds or list(KINDS), options.job_options(**given))
    heading = "# Model-generated, and not reviewed. Check each input, and each `expected`, before you rely on it.\n"
    write_text(out, heading + saving.cases_as_yaml(made.cases))
    say(
        f"Wrote {len(made.cases)} cases to {out}; "
        f"left out {made.duplicates} duplicates and {len(made.failed)} failed replies."
    )
    say(f"Next: review them, then add {out.name} to the suite's `cases`, after its own.", err=True)


@click.command()
@options.suite
@click.option("--prompt", type=options.FILE, help="The file that holds the prompt. [default: the suite's]")
@options.selecting
@options.environment
def mutate(suite: Path, prompt: Path | None, **given: Any) -> None:
    """List the prompt's instructions whose loss no case notices."""
    from agentlens.explore import mutating
    from agentlens.verdict.phrasing import listed

    results: list[Mutated] = []

    def tell(result: "Mutated") -> None:
        results.append(result)
        verdict = "covered" if result.dropped or result.negated else "UNCOVERED"
        say(f"{verdict:<9} line {result.instruction.line}: {result.instruction.text}")
        for how, noticed in (("dropped", result.dropped), ("negated", result.negated)):
            outcome = (
                "the agent no longer loads"
                if noticed is None
                else f"noticed by {listed(noticed, 3)}"
                if noticed
                else "no case notices"
            )
            say(f"          {how}: {outcome}")

    runs = mutating.mutate(suite, prompt, options.job_options(**given), tell)
    uncovered = sum(not (each.dropped or each.negated) for each in results)
    say(f"\n{uncovered} of {len(results)} instructions are not covered ({runs:,} agent runs).")
    if uncovered:
        say("Next: add a case for each, or remove it from the prompt.", err=True)
