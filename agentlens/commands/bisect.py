"""`bisect`: the commit that broke a case."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from agentlens.core.errors import DeadBase, NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import Side, at_commit, working_tree
from agentlens.stats.bisection import Bisection
from agentlens.stats.observations import FAILED, PASSED


class Culprit(NamedTuple):
    commits: Sequence[str]
    """Each with its subject. Several only where those between cannot be run."""
    chance: float
    trials: int
    before: tuple[int, int]
    after: tuple[int, int]
    """Passes and trials."""


def bisect(suite: Path, good: str, bad: str, options: Options, tell: Callable[[str], None]) -> Culprit:
    checkout = Checkout(suite, options)
    repository = checkout.repository
    if repository is None or len(checkout.cases) != 1:
        raise UsageError("`bisect` needs a git repository, and one --case.")
    start, end = repository.resolve(good), repository.resolve(bad)
    if start == end or repository.merge_base(start, end) != start:
        raise UsageError(f"`{good}` must be an earlier commit on the way to `{bad}`.")
    commits = [start, *repository.git.text("rev-list", "--first-parent", "--reverse", f"{start}..{end}").split()]
    search, trials = asyncio.run(_search(checkout, commits, tell))
    found = search.best()
    before, after = (
        (int(search.passes[part].sum()), int((search.passes + search.failures)[part].sum()))
        for part in (slice(found.first), slice(found.last, None))
    )
    named = [repository.git.text("log", "-1", "--format=%H %s", sha) for sha in commits[found.first : found.last + 1]]
    return Culprit(named, found.chance, trials, before, after)


async def _search(checkout: Checkout, commits: Sequence[str], tell: Callable[[str], None]) -> tuple[Bisection, int]:
    search, sides = Bisection(len(commits)), dict[int, Side]()
    async with open_runner(working_tree(checkout)) as runner:
        while not search.is_found:
            if search.is_unchanged:
                raise NoVerdict(
                    f"The case does no worse at the bad commit than at the good one, in {runner.budget.trials} runs."
                )
            if runner.budget.stopped or (
                checkout.options.max_trials is None and runner.budget.trials >= search.MOST_RUNS
            ):
                likeliest = f"{commits[search.best().last][:12]}, at {search.best().chance:.0%}"
                why = runner.budget.stopped or f"it took {search.MOST_RUNS} runs; allow more with --max-trials"
                raise NoVerdict(f"The search stopped because {why}. The likeliest commit so far is {likeliest}.")
            place = search.next_commit()
            if place not in sides:
                tell(f"Trying {commits[place][:12]}, commit {place} of {len(commits) - 1}")
                try:
                    if not (side := runner.stack.enter_context(at_commit(checkout, commits[place]))):
                        raise DeadBase("the suite does not exist there")
                    await runner.start(side)
                    sides[place] = side
                except DeadBase as failure:
                    cause = checkout.secrets.hide(f"{commits[place][:12]} cannot be run: {failure}")
                    if place in (0, len(commits) - 1):
                        raise NoVerdict(cause) from None
                    tell(cause.partition("\n")[0])
                    search.runnable[place] = False
                    continue
            observations = sides[place].observations
            depth = observations.depth() + 1
            await runner.run("confirm", {sides[place]: depth})
            if (outcome := observations.outcomes(int(depth[0]))[0, -1]) >= FAILED:
                search.observe(place, outcome == PASSED)
    return search, runner.budget.trials
