"""The HTML report: one file that needs no network. The viewer's pages are made from the same templates."""

import base64
import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import groupby, islice
from statistics import fmean
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import Trial
from agentlens.core.values import as_text, count, shorten
from agentlens.report import html_details, html_plots, view
from agentlens.report.escaping import printable
from agentlens.verdict import phrasing
from agentlens.verdict.model import BROKEN, AnyVerdict, CaseRow, CombinedVerdict, ExperimentRow, Verdict
from agentlens.verdict.phrasing import amount

_SCRIPTS = ("page.js", "case.js", "cases.js")
TrialsOf = Callable[[int], Iterable[Trial]]

_GROUPS = ("broken", "failing", "flaky", "unscored", "improved", "excused", "passing")
_BLOCK = 100
_SEARCHED = 160
# Characters kept of one trial. In a large suite, the cases without an explanation share a fixed amount.
_MOST_ROOM, _LEAST_ROOM, _SHARED_ROOM = 40_000, 1_600, 40_000_000


def render(verdict: AnyVerdict, trials_of: TrialsOf | None = None) -> str:
    """`trials_of` streams an experiment's trials, case by case. Without it, only failures have details."""
    if isinstance(verdict, CombinedVerdict):
        pages = [
            (each, report_page(each, trials_of, served=False, framed=True)) for each in view.troubled_first(verdict)
        ]
        return page("suites", served=False, verdict=verdict, pages=pages)
    return report_page(verdict, trials_of, served=False)


def report_page(verdict: Verdict, trials_of: TrialsOf | None, served: bool, framed: bool = False) -> str:
    return page("report", served, framed, verdict=verdict, tags=tag_rows(verdict), data=case_data(verdict, trials_of))


def page(name: str, served: bool = True, framed: bool = False, **context: object) -> str:
    """A served page links to the viewer's others. A framed one lies inside another page."""
    return _environment().get_template(f"{name}.html.jinja").render(served=served, framed=framed, **context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("agentlens.report"),
        undefined=StrictUndefined,
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; base-uri 'none'"
    environment.filters["sentence"] = _sentence
    environment.globals |= {"view": view, "count": count, "phrasing": phrasing, "plots": html_plots}
    environment.globals |= {"style": Markup(style), "script": Markup(script), "policy": policy}
    return environment


def _asset(name: str) -> str:
    return (files("agentlens.report") / "templates" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _sentence(text: str) -> Markup:
    """Shows the names between backticks as code."""
    parts = enumerate(printable(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in parts)


class CaseData(NamedTuple):
    rows: Markup
    blocks: list[Markup]
    groups: Counter[str]


class TagRow(NamedTuple):
    tag: str
    cases: int
    baseline: float | None
    candidate: float | None
    groups: Counter[str]

    @property
    def delta(self) -> float | None:
        return None if self.baseline is None or self.candidate is None else self.candidate - self.baseline


def case_data(verdict: Verdict, trials_of: TrialsOf | None) -> CaseData:
    found: dict[str, tuple[int, str, str]] = {}

    def details() -> Iterator[html_details.Detail]:
        for place, (case, detail, texts) in enumerate(_details(verdict, trials_of)):
            given, output = (printable(" ".join(shorten(text, _SEARCHED).split())) for text in texts)
            found[case.id] = place, given, output
            source = case.file and printable(f"{case.file}:{case.line}" if case.line else case.file)
            reproduce = case.why and case.why.reproduce and printable(case.why.reproduce)
            yield detail | {"footer": [source, view.case_interval(case)], "reproduce": reproduce}

    stream, blocks = details(), []
    while block := list(islice(stream, _BLOCK)):
        blocks.append(Markup(base64.b64encode(zlib.compress(json.dumps(block).encode())).decode()))
    notable = (*view.broken_cases(verdict), *view.other_changes(verdict))
    failing_first = sorted(verdict.cases, key=lambda case: case.candidate == 1)
    ordered = {case.id: case for case in (*notable, *failing_first)}.values()
    changes = dict.fromkeys(verdict.added_cases, "added") | dict.fromkeys(verdict.changed_cases, "edited")
    rows = [(*_row(case, changes.get(case.id)), *found.get(case.id, (None, "", ""))) for case in ordered]
    table = {"block": _BLOCK, "compared": verdict.baseline is not None, "rows": rows}
    # Without a "<", nothing can end the script element that holds it.
    text = json.dumps(table, separators=(",", ":")).replace("<", "\\u003c")
    return CaseData(Markup(text), blocks, _count_groups(ordered))


def tag_rows(verdict: Verdict) -> list[TagRow]:
    """The most troubled first. Both means are over the same cases."""
    tagged = defaultdict(list)
    for case in verdict.cases:
        for tag in case.tags:
            tagged[tag].append(case)
    rows, rates = [], {row.tag: (row.baseline, row.candidate) for row in verdict.tags}
    for tag, cases in tagged.items():
        # The first release's reports have no figures by tag.
        before, after = rates.get(tag) or (_mean(c.baseline for c in cases), _mean(c.candidate for c in cases))
        rows.append(TagRow(tag, len(cases), before, after, _count_groups(cases)))
    return sorted(rows, key=lambda row: (-row.groups["broken"], row.delta or 0, row.candidate or 0, row.tag))


def _mean(rates: Iterable[float | None]) -> float | None:
    known = [rate for rate in rates if rate is not None]
    return fmean(known) if known else None


def _group(case: CaseRow) -> str:
    """The filter that finds it."""
    if case.excused:
        return "excused"
    if case.status != "unchanged":
        return "broken" if case.status in BROKEN else case.status
    return "unscored" if case.candidate is None else "passing" if case.candidate == 1 else "failing"


def _count_groups(cases: Iterable[CaseRow]) -> Counter[str]:
    counts = Counter(map(_group, cases))
    return Counter({group: counts[group] for group in _GROUPS if counts[group]})


def _row(case: CaseRow, change: str | None) -> tuple[object, ...]:
    group, status = _group(case), view.case_status(case)
    if status == "unchanged":
        status = "still failing" if group == "failing" and case.baseline == 0 else group
    return (
        printable(case.id),
        group,
        f"{status}, {change}" if change else status,
        view.tally(case.baseline, case.baseline_trials),
        view.tally(case.candidate, case.candidate_trials),
        amount(PASS_RATE, case.delta, signed=True) if case.delta else "",
        list(map(printable, case.tags)),
    )


def _details(
    verdict: Verdict, trials_of: TrialsOf | None
) -> Iterator[tuple[CaseRow, html_details.Detail, tuple[str, str]]]:
    """Each with its input and output. The two streams are read in step, so few trials are held at once."""
    waiting = {case.id: case for case in verdict.cases}
    room = max(_LEAST_ROOM, min(_MOST_ROOM, _SHARED_ROOM // max(len(waiting), 1)))
    earlier, ahead = _telling(verdict.baseline, trials_of, waiting, is_baseline=True), dict[str, Trial]()
    for after in _telling(verdict.candidate, trials_of, waiting, is_baseline=False):
        case = waiting[after.case]
        while case.baseline_trials and case.id not in ahead and (trial := next(earlier, None)):
            ahead[trial.case] = trial
        before = ahead.pop(case.id, None)
        if before is None and case.why and case.why.baseline_output is not None:
            continue  # The baseline's trials are gone, but the explanation still has both sides.
        del waiting[case.id]
        divergence = case.why.divergence if case.why else None
        detail = html_details.of_trials(before, after, divergence, _MOST_ROOM if case.why else room)
        yield case, detail, (as_text(after.input), after.trace.error or as_text(after.trace.output))
    for case in waiting.values():
        if why := case.why:
            yield (
                case,
                html_details.of_explanation(why, _MOST_ROOM),
                (why.input, why.error or why.candidate_output or ""),
            )


def _telling(
    side: ExperimentRow | None, trials_of: TrialsOf | None, cases: Mapping[str, CaseRow], is_baseline: bool
) -> Iterator[Trial]:
    """Of each case, the trial that shows the change: a pass before and a failure after, unless it improved."""
    if not (trials_of and side and side.id):
        return
    for name, trials in groupby(trials_of(side.id), key=lambda trial: trial.case):
        if (case := cases.get(name)) and (case.baseline_trials or not is_baseline):
            wanted = is_baseline != (case.status == "improved")
            yield min(trials, key=lambda trial: (trial.passed is None, trial.passed != wanted))
