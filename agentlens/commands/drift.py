"""`drift`: the checkout, live, against the earlier runs of its own line of commits."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from agentlens.commands import check
from agentlens.core.errors import UsageError
from agentlens.core.gates import Gates
from agentlens.core.options import Options
from agentlens.core.records import CaseRecord, Experiment, Spend
from agentlens.sides.repository import Repository
from agentlens.stats.arrays import Ints
from agentlens.stats.drift import FURTHER_TRIALS, MOST_RUNS, Tallies, falls, suspects
from agentlens.store import open_store
from agentlens.store.comparisons import read_comparison
from agentlens.store.history import latest, same_cases
from agentlens.verdict.drift import with_falls, without_verdict
from agentlens.verdict.evidence import Protection
from agentlens.verdict.model import Verdict

if TYPE_CHECKING:
    from agentlens.store.store import Store

_MOST_COMMITS = 5000


class _Series(NamedTuple):
    runs: list[Experiment]
    planned: Tallies
    further: Tallies


def drift(suite: Path, options: Options, since: date | None = None) -> Verdict:
    if options.gates or options.more_gates or options.cassette:
        raise UsageError("Drift is measured live and against history, so it takes no gates and no cassette.")
    options = dataclasses.replace(options, fresh=True, cache_dir=None, default_name=f"drift-{date.today()}")
    verdict = check.run(suite, options)
    with open_store(options.db) as store:
        today = _claim(store, verdict, "drift", expendable=not options.name)
        cases = [case for case in store.cases(today) if not case.expected_failure]
        if not cases:
            raise UsageError("Every case is an `expected_failure`, so none can fall.")
        outage = _outage(store, today, verdict)
        series = _series(store, today, cases, since)
        if not outage and len(chosen := suspects(series.planned.plus(series.further))):
            more = _further_run(suite, options, [cases[each].id for each in chosen], today.facts.spend)
            solo = _claim(store, more, "solo", expendable=True)
            today.facts.solo, today.facts.spend = solo.id, today.facts.spend + solo.facts.spend
            outage, series = more.error, _series(store, today, cases, since)
        if outage:
            verdict = without_verdict(verdict, outage)
        else:
            verdict = with_falls(verdict, falls(series.planned, series.further), series.runs, cases, series.planned)
        spend, today.sound = today.facts.spend, not outage
        verdict = replace(verdict, trials=spend.trials, spent_usd=spend.usd, model_calls=spend.calls)
        store.update(today)
        store.save_report(today, verdict)
        return verdict


def _claim(store: Store, verdict: Verdict, role: str, expendable: bool) -> Experiment:
    """The experiment of a plain run, as a part of this command."""
    experiment = store.get(verdict.candidate.id) if verdict.candidate else None
    assert experiment
    experiment.role, experiment.expendable = role, expendable
    store.update(experiment)
    return experiment


def _further_run(suite: Path, options: Options, cases: Sequence[str], spent: Spend) -> Verdict:
    left = dataclasses.replace(
        options,
        name=None,
        cases=cases,
        tags=(),
        repetitions=FURTHER_TRIALS,
        max_cost=options.max_cost and max(options.max_cost - (spent.usd or 0), 1e-9),
    )
    return check.run(suite, left)


def _outage(store: Store, today: Experiment, verdict: Verdict) -> str | None:
    """Wrong answers everywhere are a fall. No answers may be a service that is down, and must not become history."""
    if verdict.error:
        return verdict.error
    protection = Protection(read_comparison(store, today, Gates()), verdict.cases)
    unanswered = sum(len(cause.cases) for cause in protection.causes if cause.kind in ("error", "caught"))
    return protection.collapse() if 2 * unanswered > len(verdict.cases) else None


def _series(store: Store, today: Experiment, cases: Sequence[CaseRecord], since: date | None) -> _Series:
    runs, rows = [], []
    for each in (today, *_earlier(store, today, since)):
        planned = _live_tallies(store, each, cases, each.screening)
        # A check's further trials go only to what its change touched, and mostly replay.
        solo = store.get(each.facts.solo) if each.role == "drift" else None
        if each is today or planned.any():
            runs.append(each)
            rows.append((planned, _live_tallies(store, solo, cases, None) if solo else 0 * planned))
        if len(runs) == MOST_RUNS:
            break
    planned, further = np.array(rows[::-1]).transpose(1, 2, 0, 3)
    return _Series(runs[::-1], Tallies(*planned), Tallies(*further))


def _earlier(store: Store, today: Experiment, since: date | None) -> list[Experiment]:
    """Newest first: the runs and checks of this commit and its first parents, with the same options."""
    repository = Repository.find(Path.cwd()) if today.commit else None
    line, is_whole = set[str](), False
    if repository:
        line = set(repository.git.text("rev-list", "--first-parent", f"-{_MOST_COMMITS}", "HEAD").split())
        is_whole = repository.git.attempt("rev-parse", "--is-shallow-repository") == "false"

    def belongs(each: Experiment) -> bool:
        if each.role == "drift":  # A job may well leave files in its checkout, or clone only the last commit.
            return each.commit in line or not is_whole
        is_same_code = each.commit in line and not each.dirty and each.settings == today.settings
        return is_same_code and each.role in ("candidate", "run", "baseline")

    return [
        each
        for each in latest(store, today.suite, 10 * MOST_RUNS, before=today.id)
        if each.sound and each.complete and each.model_override == today.model_override and belongs(each)
        if since is None or each.created_at >= since.isoformat()
    ]


def _live_tallies(store: Store, experiment: Experiment, cases: Sequence[CaseRecord], rounds: int | None) -> Ints:
    """Passes, then trials, by case. A trial that only replayed is no new draw."""
    tallies, positions = np.zeros((2, len(cases)), dtype=np.int64), same_cases(store, experiment, cases)
    for case, repetition, passed, summary in store.summaries(experiment):
        if case in positions and passed is not None and not summary.replayed and repetition < (rounds or np.inf):
            tallies[:, positions[case]] += (passed, 1)
    return tallies
