"""The viewer's pages, served to this machine only. Each reads the store, changes nothing, and returns HTML."""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from agentlens.commands.reports import report_of
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError
from agentlens.core.gates import Gates
from agentlens.core.records import Experiment
from agentlens.report import html
from agentlens.sides.repository import Repository
from agentlens.store import open_store
from agentlens.store.comparisons import against, read_comparison
from agentlens.store.history import HISTORY, CaseHistory, case_histories, distinct
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.metric_rows import MetricTable
from agentlens.verdict.model import MetricRow, Verdict

_MOST_POINTS = 60
_MOST_FLAKY = 50
Query = Mapping[str, str]

_MOST_LISTED = 20
Page = Callable[[Store, Query], str]

DEFAULT_PORT = 7447
_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # The one rule that a page cannot set for itself.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Series(NamedTuple):
    metric: MetricRow
    values: list[float | None]

    @property
    def is_one_check(self) -> bool:
        return "." in self.metric.name


class History(NamedTuple):
    branch: str | None
    """None where `baseline-*` experiments stand in for it."""
    experiments: list[Experiment]
    series: list[Series]


class Flaky(NamedTuple):
    experiments: list[Experiment]
    cases: list[CaseHistory]


def metric_history(store: Store, experiments: Sequence[Experiment], repository: Repository | None) -> History:
    """From a suite's experiments, newest first."""
    clean = [each for each in reversed(experiments) if each.complete and not (each.dirty or each.selection)]
    branch, commits = _default_branch(repository)
    along = sorted((each for each in clean if each.commit in commits), key=lambda each: commits[each.commit])
    if not along:
        branch, along = None, [each for each in clean if each.name.startswith("baseline-")]
    along = along[-_MOST_POINTS:]
    measured = [MetricTable(read_comparison(store, against(store, each, None), Gates())).rows for each in along]
    metrics = {name: row for rows in reversed(measured) for name, row in rows.items() if not row.scope}
    series = [
        Series(row, [rows[name].candidate if name in rows else None for rows in measured])
        for name, row in metrics.items()
    ]
    return History(branch, along, series)


def _default_branch(repository: Repository | None) -> tuple[str | None, dict[str | None, int]]:
    """Its name, and each commit's place from the oldest. Commits that are not pushed yet count too."""
    if repository is None:
        return None, {}
    try:
        branch = repository.default_branch()
        local = branch.partition("/")[2] or branch
        listed = repository.git.text("rev-list", "--ignore-missing", "--topo-order", "--reverse", branch, local, "--")
    except NoVerdict:
        return None, {}
    return local, {commit: place for place, commit in enumerate(listed.split())}


def flakiest(store: Store, experiments: Sequence[Experiment]) -> Flaky:
    """From a suite's experiments, newest first. The cases are those of its latest whole run."""
    latest = list(experiments[:HISTORY])[::-1]
    whole = next((each for each in experiments if not each.selection), experiments[0])
    histories = (history for history in case_histories(store, latest, store.cases(whole)) if history.flakiness)
    return Flaky(latest, sorted(histories, key=lambda history: -history.flakiness)[:_MOST_FLAKY])


class PassRates(NamedTuple):
    cases: int
    mean: float | None


class SuiteListing(NamedTuple):
    name: str
    experiments: list[Experiment]
    listed: list[tuple[Experiment, PassRates]]
    marked: int | None


def experiments(store: Store, query: Query) -> str:
    """The latest of each suite, or all of one."""
    by_suite = defaultdict(list)
    for each in (each for each in store.experiments(query.get("suite")) if each.role != "solo"):
        by_suite[each.suite].append(each)
    marked = {suite: each.id for suite, each in store.baselines().items()}
    most = None if "suite" in query else _MOST_LISTED
    suites = [
        SuiteListing(name, found, [(each, _pass_rates(store, each)) for each in found[:most]], marked.get(name))
        for name, found in by_suite.items()
    ]
    return html.page("experiments", suites=suites)


def experiment(store: Store, query: Query) -> str:
    return _report(store, report_of(store, store.find(query["experiment"])))


def comparison(store: Store, query: Query) -> str:
    if not (query.get("baseline") and query.get("candidate")):
        raise UsageError("Choose a baseline and a candidate from the experiments.")
    after = store.find(query["candidate"], complete=True)
    before = store.find(query["baseline"], after.suite, complete=True)
    return _report(store, decide(read_comparison(store, against(store, after, before), Gates())))


def history(store: Store, query: Query) -> str:
    suite = query.get("suite", "")
    found = distinct(store.experiments(suite))
    if not found:
        raise UsageError(f"No experiment of the suite `{suite}` is stored.")
    along = metric_history(store, found, Repository.find(Path.cwd()))
    return html.page("history", suite=suite, history=along, flaky=flakiest(store, found))


def _report(store: Store, verdict: Verdict) -> str:
    return html.report_page(verdict, store.trials_by_id, served=True)


def _pass_rates(store: Store, experiment: Experiment) -> PassRates:
    return PassRates(len(store.cases(experiment)), store.pass_rate(experiment))


_PAGES: dict[str, Page] = {
    "/": experiments,
    "/experiments/{experiment}": experiment,
    "/compare": comparison,
    "/history": history,
}


def serve(db: str, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Until interrupted. `on_ready` gets the address."""
    with open_store(db):  # A missing or foreign database is better reported now than on every page.
        pass
    app = web.Application(middlewares=[_only_by_local_name])
    app.add_routes(web.get(path, _handler(db, page)) for path, page in _PAGES.items())
    with _listen(port) as listener:
        on_ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
        web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=1)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise UsageError(f"Port {port} is taken or not allowed (error {error.errno}). Pass another --port.") from None


@web.middleware
async def _only_by_local_name(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A website can point its own name at the loopback address, but the Host header then gives it away."""
    if request.headers.get("Host", "").partition(":")[0].lower() not in (_LOOPBACK, "localhost"):
        raise web.HTTPForbidden(text=f"The viewer answers only at {_LOOPBACK} and localhost.")
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _response(html.page("problem", message="There is no such page."), 404)


def _handler(db: str, page: Page) -> Handler:
    def render(query: Query) -> web.Response:
        try:
            with open_store(db) as store:
                return _response(page(store, query), 200)
        except AgentLensError as error:
            return _response(html.page("problem", message=str(error)), 404 if isinstance(error, UsageError) else 409)

    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(render, {**request.query, **request.match_info})

    return handle


def _response(page: str, status: int) -> web.Response:
    body = page.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=_HEADERS)
