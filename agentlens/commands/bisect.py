"""`bisect`: the commit that broke a case."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.project.base import DeadBaseline
from agentlens.project.project import Project
from agentlens.runner.runner import Lane
from agentlens.session.bench import open_bench
from agentlens.stats.bisection import Bisection
from agentlens.stats.observations import FAILED, PASSED


@dataclass(frozen=True)
class Culprit:
    commits: Sequence[str]
    """Each with its subject. Several only where those between cannot be run."""
    chance: float
    trials: int
    before: tuple[int, int]
    after: tuple[int, int]
    """Passes and trials."""


def bisect(suite: Path, good: str, bad: str, options: Options, tell: Callable[[str], None]) -> Culprit:
    project = Project(suite, options)
    repository = project.repository
    if repository is None or len(project.cases) != 1:
        raise UsageError("`bisect` needs a git repository, and one --case.")
    start, end = repository.resolve(good), repository.resolve(bad)
    if start == end or repository.merge_base(start, end) != start:
        raise UsageError(f"`{good}` must be an earlier commit on the way to `{bad}`.")
    commits = [start, *repository.git.text("rev-list", "--first-parent", "--reverse", f"{start}..{end}").split()]
    search, trials = asyncio.run(_search(project, commits, tell))
    found = search.best()
    before, after = (
        (int(search.passes[part].sum()), int((search.passes + search.failures)[part].sum()))
        for part in (slice(found.first), slice(found.last, None))
    )
    named = [repository.git.text("log", "-1", "--format=%H %s", sha) for sha in commits[found.first : found.last + 1]]
    return Culprit(named, found.chance, trials, before, after)


async def _search(project: Project, commits: Sequence[str], tell: Callable[[str], None]) -> tuple[Bisection, int]:
    search, lanes = Bisection(len(commits)), dict[int, Lane]()
    async with open_bench(project) as bench:
        while not search.is_found:
            if search.is_unchanged:
                raise NoVerdict(
                    f"The case does no worse at the bad commit than at the good one, in {bench.budget.trials} runs."
                )
            if bench.budget.stopped or (
                project.options.limits.trials is None and bench.budget.trials >= search.MOST_RUNS
            ):
                likeliest = f"{commits[search.best().last][:12]}, at {search.best().chance:.0%}"
                why = bench.budget.stopped or f"it took {search.MOST_RUNS} runs; allow more with --max-trials"
                raise NoVerdict(f"The search stopped because {why}. The likeliest commit so far is {likeliest}.")
            place = search.next_commit()
            if place not in lanes:
                tell(f"Trying {commits[place][:12]}, commit {place} of {len(commits) - 1}")
                try:
                    if not (lane := await bench.commit_lane(commits[place])):
                        raise DeadBaseline("the suite does not exist there")
                    lanes[place] = lane
                except DeadBaseline as failure:
                    cause = project.secrets.hide(f"{commits[place][:12]} cannot be run: {failure}")
                    if place in (0, len(commits) - 1):
                        raise NoVerdict(cause) from None
                    tell(cause.partition("\n")[0])
                    search.runnable[place] = False
                    continue
            observations = lanes[place].observations
            depth = observations.depth() + 1
            await bench.runner.run("confirm", [(lanes[place], depth)])
            if (outcome := observations.outcomes(int(depth[0]))[0, -1]) >= FAILED:
                search.observe(place, outcome == PASSED)
    return search, bench.budget.trials
