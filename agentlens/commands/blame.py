"""`blame`: the hunks of a change that broke a case."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count as count_up
from pathlib import Path

from agentlens.core.culprits import Blame
from agentlens.core.errors import DeadBase, NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.records import Trial
from agentlens.core.values import count
from agentlens.report.escaping import code
from agentlens.runner.budget import Budget
from agentlens.runner.crashes import new_crash
from agentlens.runner.subset_trials import SubsetTrials, open_subset_trials
from agentlens.sides.checkout import Checkout
from agentlens.sides.culprits import culprits_of
from agentlens.sides.events import find_base
from agentlens.sides.lock_files import names_dependencies
from agentlens.sides.subsets import Subsets
from agentlens.stats.bisection import Bisection
from agentlens.stats.blame import Search, Subset, subset_of

MOST_HUNKS = 20_000
_MOST_UNRUNNABLE = 100
_CRASHES_TO_GIVE_UP = 2


def blame(suite: Path, base: str | None, options: Options) -> Blame:
    checkout = Checkout(suite, options)
    repository = checkout.repository
    if repository is None or len(checkout.cases) != 1:
        raise UsageError("`blame` needs a git repository, and one --case.")
    if (commit := repository.resolve(base) if base else find_base(repository)) is None:
        raise NoVerdict("This is the repository's first commit, so there is no base to apply its hunks to.")
    return blame_checkout(checkout, commit, [])


def blame_checkout(checkout: Checkout, commit: str, known_causes: list[Subset]) -> Blame:
    """`known_causes` broke other cases in the same change. They are tried first, and this case's are added."""
    case = checkout.cases[0].id
    if checkout.compares_outputs:
        raise UsageError(f"`{case}` has a `pairwise` check, which needs two sides. `blame` runs one at a time.")
    with ExitStack() as trees:
        subsets = Subsets(checkout, commit, trees)
        if (hunks := len(subsets.hunks)) > MOST_HUNKS:
            raise UsageError(f"The change has {hunks:,} hunks, and `blame` takes {MOST_HUNKS:,}. Name a nearer --base.")
        if hunks:
            return asyncio.run(_Blaming(subsets, known_causes).run())
    return Blame(case=case, base=commit, summary="Nothing that is under test differs from the base. Try --base.")


def _why(budget: Budget) -> str:
    """A limit's figure may be only what a check has left of it, and any other reason may quote a model."""
    reason = budget.stopped or ""
    return "its budget ran out" if reason.startswith("it reached") else code(reason)


class _Blaming:
    def __init__(self, subsets: Subsets, known_causes: list[Subset]) -> None:
        self._subsets, self._known_causes, self._case = subsets, known_causes, subsets.checkout.cases[0].id
        self._search = Search(len(subsets.hunks), known_causes)
        self._ends = 0, self._search.whole
        self._trials: defaultdict[Subset, list[Trial]] = defaultdict(list)
        self._unrunnable: set[Subset] = set()
        self._checks: set[str] = set()
        """Where the case fails on the base too, those that only the change fails. Nothing else then counts."""

    async def run(self) -> Blame:
        async with open_subset_trials(self._subsets) as trials:
            stopped = await self._follow(trials)
            if self._search.has_fallen is False and (checks := self._checks_that_broke()):
                self._search, self._checks = Search(len(self._subsets.hunks), self._known_causes), checks
                stopped = await self._follow(trials)
            search, spend = self._search, trials.runner.spend
        self._known_causes += [cause.hunks for cause in search.causes if cause.hunks not in self._known_causes]
        return Blame(
            culprits=tuple(culprits_of(self._subsets, search)),
            case=self._case,
            summary=self._subsets.checkout.secrets.hide(" ".join(self._summary(stopped))),
            is_complete=search.is_rest_harmless and not stopped,
            base=self._subsets.commit,
            hunks=len(self._subsets.hunks),
            trials=spend.trials,
            replayed_trials=spend.replayed_trials,
            spent_usd=spend.usd,
            model_calls=spend.calls,
        )

    async def _follow(self, trials: SubsetTrials) -> str | None:
        """Returns why it stopped early, if it did."""
        search, budget, crashes = self._search, trials.runner.budget, Counter[Subset]()
        seen = defaultdict[Subset, Iterator[int]](count_up)
        for subset in search.steps():
            if (place := next(seen[subset])) == len(self._trials[subset]):
                if budget.options.max_trials is None and budget.trials >= Bisection.MOST_RUNS:
                    return f"it took {Bisection.MOST_RUNS} runs; allow more with --max-trials"
                if len(self._unrunnable) >= _MOST_UNRUNNABLE:
                    return f"{_MOST_UNRUNNABLE} subsets of the hunks did not run"
                if not budget.admit(runs=0, may_be_free=True):
                    return _why(budget)
                try:
                    ran = await trials.run(subset)
                except DeadBase as failure:
                    self._rule_out(subset, str(failure))
                    continue
                if ran is None:
                    return _why(budget)
                self._trials[subset].append(ran)
                if subset in self._ends:
                    search.likely = self._subsets.likely(trials.files_read)
            trial = self._trials[subset][place]
            at_ends = (each for end in self._ends for each in self._trials[end])
            if crash := new_crash(trial, at_ends, partial(self._lacks, subset)):
                crashes[subset] += 1
                # One such crash may be the agent's noise, unless it names what the subset lacks.
                is_usual = crashes[subset] >= max(_CRASHES_TO_GIVE_UP, sum(search.tallies[subset]))
                if is_usual or self._lacks(subset, crash):
                    self._rule_out(subset, crash)
            elif trial.passed is not None:
                search.observe(subset, not self._checks & self._failed(trial) if self._checks else trial.passed)
        return None

    def _rule_out(self, subset: Subset, error: str) -> None:
        if not subset:
            raise NoVerdict(f"The base, {self._subsets.commit[:12]}, does not work: {error}")
        if subset == self._search.whole:
            raise UsageError(f"The working tree does not work: {error}")
        self._unrunnable.add(subset)
        self._search.cannot_run(subset, self._lacks(subset, error))

    def _lacks(self, subset: Subset, error: str) -> Subset:
        return subset_of(self._subsets.named_by(error)) & ~subset

    def _failed(self, trial: Trial) -> set[str]:
        """An error fails every check."""
        return {score.name for score in trial.failed_checks} | (self._checks if trial.trace.error else set())

    def _checks_that_broke(self) -> set[str]:
        def often_failed(trials: Sequence[Trial]) -> set[str]:
            failures = Counter(name for trial in trials for name in self._failed(trial))
            return {name for name, times in failures.items() if 2 * times > len(trials)}

        before, after = (often_failed(self._trials[end]) for end in self._ends)
        return after - before

    def _summary(self, stopped: str | None) -> Iterator[str]:
        search, checkout = self._search, self._subsets.checkout
        before, after = (
            f"{passes}/{passes + failures}" for passes, failures in map(search.tallies.__getitem__, self._ends)
        )
        what = f"{', '.join(map(code, sorted(self._checks)))} of " * bool(self._checks)
        yield f"{what}{code(self._case)} passed {before} runs on the base and {after} with the whole change."
        if search.has_fallen is False:
            yield "That is no clear fall, so no hunk is to blame."
            names = (hunk.file.name.name for hunk in self._subsets.hunks)
            if checkout.options.install is None and any(map(names_dependencies, names)):
                yield "The change to the dependencies was not tried. Add --install for that."
        elif stopped:
            yield f"The search stopped because {stopped}."
            yield "The rest of the change was not cleared." if search.causes else "No hunk is named on so few runs."
        elif not search.causes:
            yield f"The runs single out none of its {count(len(self._subsets.hunks), 'hunk')}."
        elif search.is_rest_harmless:
            yield "Without the lines that are named, the change does not break it."
        else:
            yield "The rest of the change could not be cleared."
