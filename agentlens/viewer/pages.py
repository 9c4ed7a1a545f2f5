"""The viewer's pages. Each reads the store, changes nothing, and returns HTML."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
from markupsafe import Markup

from agentlens.commands.reports import report_of
from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.gates import Gates
from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import Experiment, Trial
from agentlens.report import html, html_details
from agentlens.sides.repository import Repository
from agentlens.store.case_trials import case_trials
from agentlens.store.comparisons import against, read_comparison
from agentlens.store.history import LONG_HISTORY, distinct, on_own_model
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict
from agentlens.viewer.cases import falls, flaky_cases, unprotected_cases
from agentlens.viewer.main_line import Commit, Line, main_line
from agentlens.viewer.models import variants
from agentlens.viewer.results import KeptResults, Results
from agentlens.viewer.runs import listing
from agentlens.viewer.spend import spending

Query = Mapping[str, str]
Page = Callable[[Store, Query], str]

_RUNS_OF_EACH_SUITE, _RUNS_OF_ONE_SUITE = 15, 50
_MOST_CASES = 100


def by_path() -> dict[str, Page]:
    kept = KeptResults()
    return {
        "/": partial(runs, kept),
        "/experiments/{experiment}": experiment,
        "/compare": comparison,
        "/history": partial(history, kept),
        "/cases": partial(cases, kept),
        "/case": case,
        "/models": models,
        "/spend": spend,
    }


def runs(kept: KeptResults, store: Store, query: Query) -> str:
    """The latest of each suite, or all of one, a page at a time."""
    by_suite = defaultdict(list)
    for each in store.experiments(query.get("suite")):
        by_suite[each.suite].append(each)
    search, start = query.get("q", ""), number(query.get("from", "0"))
    shown = slice(start, start + (_RUNS_OF_ONE_SUITE if "suite" in query else _RUNS_OF_EACH_SUITE))
    listings = [listing(kept, store, found, search, shown) for found in by_suite.values()]
    return html.page(
        "viewer/runs",
        suite=next(iter(by_suite)) if len(by_suite) == 1 else None,
        is_empty=not (by_suite or "suite" in query),
        listings=[each for each in listings if each.runs],
        search=search,
        shown=shown,
        marked={each.id for each in store.baselines().values()},
    )


def experiment(store: Store, query: Query) -> str:
    return _report(store, report_of(store, store.find(query["experiment"])))


def comparison(store: Store, query: Query) -> str:
    if not (query.get("baseline") and query.get("candidate")):
        raise UsageError("Choose a baseline and a candidate from the runs.")
    after = store.find(query["candidate"], complete=True)
    before = store.find(query["baseline"], after.suite, complete=True)
    return _report(store, decide(read_comparison(store, against(store, after, before), Gates())))


def history(kept: KeptResults, store: Store, query: Query) -> str:
    found = _of_suite(store, query)
    line = _main_line(found)
    points = _whole_runs(kept, store, line)
    results = [each for _, each in points]
    flaky = flaky_cases(_latest(kept, store, found))
    means = [each.means(store) for each in results]
    names = dict.fromkeys(name for each in reversed(means) for name in each)
    series = {PASS_RATE: [each.ran.pass_rate for each in results]} | {n: [each.get(n) for each in means] for n in names}
    return html.page(
        "viewer/history",
        suite=query["suite"],
        branch=line.branch,
        points=[(commit, each.experiment) for commit, each in points],
        series=series,
        falls=list(falls(results, flaky)),
    )


def cases(kept: KeptResults, store: Store, query: Query) -> str:
    found = _of_suite(store, query)
    latest, line = _latest(kept, store, found), _main_line(found)
    flaky, on_main = flaky_cases(latest), [each for _, each in _whole_runs(kept, store, line)]
    whole = on_main or [each for each in latest if each.ran.pass_rate is not None]
    unprotected = unprotected_cases(whole, flaky) if whole else []
    last = whole[-1].experiment if whole else found[0]
    failures = store.trials_by_case(last, [each.case.id for each in unprotected[:_MOST_CASES]])
    return html.page(
        "viewer/cases",
        suite=query["suite"],
        branch=line.branch if on_main else None,
        last=last,
        experiments=[each.experiment for each in latest],
        flaky=list(flaky.values()),
        unprotected=unprotected,
        failures=[next(trial for trial in trials if trial.passed is False) for trials in failures],
        most=_MOST_CASES,
    )


def case(store: Store, query: Query) -> str:
    found, name = _of_suite(store, query), query.get("case", "")
    ran = [(each, trials) for each in found[:LONG_HISTORY] if (trials := list(store.trials(each, name)))]
    if not ran:
        near = did_you_mean(name, (each.id for each in store.cases(found[0])))
        raise UsageError(f"None of the latest runs has a case `{name}`. It may have been renamed or removed.{near}")
    newest = next((each for each, _ in ran if each.role != "base"), ran[0][0])
    chosen = store.find(query["experiment"]) if "experiment" in query else newest
    baseline = chosen.paired_with or chosen.facts.stored
    (sides,) = case_trials(store, chosen.id, baseline, [name])
    detail = html_details.of_trials(sides, marks_on=store.marks(chosen.suite).on)
    data = msgspec.json.encode({"detail": detail, "row": {"id": name}, "compared": bool(baseline)}).decode()
    line = _main_line(found)
    rates = {each.id: sum(scored) / len(scored) for each, trials in ran if (scored := _outcomes(trials))}
    points = [(commit, each) for commit, each in line.runs if each.id in rates]
    return html.page(
        "viewer/case",
        suite=query["suite"],
        case=name,
        ran=ran,
        chosen=chosen,
        branch=line.branch,
        points=points,
        rates=[rates[each.id] for _, each in points],
        data=Markup(data.replace("<", "\\u003c")),  # Without a "<", nothing can end the script element that holds it.
    )


def models(store: Store, query: Query) -> str:
    return html.page("viewer/models", variants=variants(store, _of_suite(store, query)), suite=query["suite"])


def spend(store: Store, query: Query) -> str:
    _of_suite(store, query)
    every = [*store.experiments(query["suite"]), *store.retired_experiments(query["suite"])]
    return html.page("viewer/spend", spending=spending(every), suite=query["suite"])


def number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise UsageError(f"`{text}` in the address is not a number.")
    return int(text)


def _outcomes(trials: Sequence[Trial]) -> list[bool]:
    return [trial.passed for trial in trials if trial.passed is not None]


def _report(store: Store, verdict: Verdict) -> str:
    """Without its trials, which the page asks for as it needs them."""
    before, after = (store.get(side.id) if side else None for side in (verdict.baseline, verdict.candidate))
    return html.report_page(verdict, None, "viewer/report", suite=verdict.suite, before=before, after=after)


def _of_suite(store: Store, query: Query) -> list[Experiment]:
    """Newest first."""
    found = distinct(store.experiments(query["suite"])) if "suite" in query else []
    if not found:
        raise UsageError(f"No experiment of the suite `{query.get('suite', '')}` is stored.")
    return found


def _main_line(experiments: Sequence[Experiment]) -> Line:
    return main_line(experiments, Repository.find(Path.cwd()))


def _latest(kept: KeptResults, store: Store, experiments: Sequence[Experiment]) -> list[Results]:
    return [kept.of(store, each) for each in reversed((on_own_model(experiments) or experiments)[:LONG_HISTORY])]


def _whole_runs(kept: KeptResults, store: Store, line: Line) -> list[tuple[Commit, Results]]:
    runs = [(commit, each) for commit, each in line.runs if not each.selection][-LONG_HISTORY:]
    return [(commit, found) for commit, each in runs if (found := kept.of(store, each)).ran.pass_rate is not None]
