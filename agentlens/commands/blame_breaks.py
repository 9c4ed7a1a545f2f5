"""`check --blame`: the culprits of the cases that broke, once the verdict stands."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from agentlens.commands.reports import failure_message, report_of
from agentlens.core.culprits import Culprit
from agentlens.core.errors import AgentLensError
from agentlens.core.options import Options
from agentlens.core.records import Spend
from agentlens.core.values import count, shorten
from agentlens.report.escaping import code
from agentlens.sides.checkout import Checkout
from agentlens.stats.blame import Subset
from agentlens.store import open_store
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict, suites_of


def with_culprits(verdict: AnyVerdict, paths: Mapping[str, Path], options: Options, began: float) -> AnyVerdict:
    """`paths` are by suite. `began` is when the check did, by `time.monotonic`. What passes or fails stays as it is."""
    replayed = sum(each.reused.replayed_trials for each in suites_of(verdict))
    search = _Searches(options, Spend(verdict.trials, verdict.spent_usd, replayed_trials=replayed), began)
    if not isinstance(verdict, CombinedVerdict):
        return search.explained(verdict, paths)
    suites = tuple(search.explained(each, paths) for each in verdict.suites)
    total = search.by_check + search.spent
    return replace(verdict, suites=suites, trials=total.trials, spent_usd=total.usd)


@dataclasses.dataclass
class _Searches:
    """They share one budget, and what the check has left of its own limits."""

    options: Options
    by_check: Spend
    began: float
    spent: Spend = dataclasses.field(default_factory=Spend)

    def explained(self, verdict: Verdict, paths: Mapping[str, Path]) -> Verdict:
        broken = [case.id for case in verdict.cases if case.status == "regressed" and not case.excused]
        if verdict.error or not (broken and verdict.candidate and (self.options.blame or verdict.reused.same_as)):
            return verdict
        with open_store(self.options.db) as store:
            experiment, earlier = store.get(verdict.candidate.id), store.get(verdict.reused.same_as)
            culprits = [it for it in report_of(store, earlier).culprits if it.case in broken] if earlier else []
        assert experiment
        facts, notes = experiment.facts, list[str]()
        if self.options.blame and facts.base_commit:
            waiting = [case for case in broken if case not in {each.case for each in culprits}]
            facts.spend += self._search(paths[verdict.suite], facts.base_commit, waiting, culprits, notes)
        verdict = replace(
            verdict,
            culprits=tuple(culprits),
            notes=(*verdict.notes, *notes),
            trials=facts.spend.trials,
            spent_usd=facts.spend.usd,
            model_calls=facts.spend.calls,
            reused=replace(verdict.reused, replayed_trials=facts.spend.replayed_trials),
        )
        with open_store(self.options.db) as store:
            store.update(experiment)
            store.save_report(experiment, verdict)
        return verdict

    def _search(self, suite: Path, commit: str, cases: list[str], culprits: list[Culprit], notes: list[str]) -> Spend:
        """Adds to `culprits` and `notes`."""
        from agentlens.commands.blame import blame_checkout

        spent, causes = Spend(), list[Subset]()
        if self.options.cassette_mode == "replay":
            notes += ["No lines were blamed, since the cassette holds no answers for parts of the change."] * bool(
                cases
            )
            return spent
        for place, case in enumerate(cases):
            if (options := self._left_for(case)) is None:
                notes.append(f"The budget left no runs to blame lines for {count(len(cases) - place, 'broken case')}.")
                break
            try:
                found = blame_checkout(Checkout(suite, options), commit, causes)
            except (AgentLensError, OSError) as error:  # It would only come again for the next case.
                notes.append(f"No lines were blamed for {code(case)}: {code(shorten(failure_message(error), 300))}")
                break
            culprits += found.culprits
            notes += [] if found.is_complete else [f"Blame: {found.summary}"]
            spent, self.spent = (each + found.spend for each in (spent, self.spent))
            if not found.hunks:
                break
        return spent

    def _left_for(self, case: str) -> Options | None:
        given, total = self.options, self.by_check + self.spent
        runs = (given.blame or 0) - (self.spent.trials - self.spent.replayed_trials)
        if given.max_trials is not None:
            runs = min(runs, given.max_trials - (total.trials - total.replayed_trials))
        usd = None if given.max_cost is None else given.max_cost - (total.usd or 0)
        seconds = None if given.max_time is None else given.max_time - (time.monotonic() - self.began)
        if any(left is not None and left <= 0 for left in (runs, usd, seconds)):
            return None
        return Options(
            python=given.python,
            install=given.install,
            model=given.model,
            env_files=given.env_files,
            share=given.share,
            progress=given.progress,
            db=given.db,
            cases=[case],
            max_trials=runs,
            max_cost=usd,
            max_time=seconds,
        )
