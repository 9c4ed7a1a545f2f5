"""The HTML report's cases: their groups, their tags, and the data that `cases.js` makes the table from."""

import base64
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import msgspec

from agentlens.core.metrics import PASS_RATE
from agentlens.report import html_details, view
from agentlens.report.escaping import printable
from agentlens.report.html_details import Detail, Stored
from agentlens.verdict.model import BROKEN, CaseNote, CaseRow, Verdict
from agentlens.verdict.phrasing import amount

TrialsOf = Callable[[int, int | None, Sequence[str]], Iterable[tuple[Stored, Stored]]]
"""Given the ids of a candidate and its baseline, and cases: each case's trials on the baseline and the candidate."""

_GROUPS = ("broken", "improved", "flaky", "failing", "unscored", "excused", "passing")
_BLOCK = 25
_MOST_NOTABLE = 300
_ROOM = 30_000_000
"""The characters of trials that the notable cases share. The others share as many."""


class CaseData(NamedTuple):
    table: str
    blocks: list[str]
    """The trials, in the order of the table. A browser unpacks only those that it needs."""
    groups: Counter[str]
    ids: set[str]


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
    groups = list(map(_group, verdict.cases))
    order = sorted(range(len(groups)), key=lambda at: (_GROUPS.index(groups[at]), verdict.cases[at].is_doubtful))
    changes = dict.fromkeys(verdict.added_cases, "added") | dict.fromkeys(verdict.changed_cases, "edited")
    rows = [_row(verdict.cases[at], groups[at], changes.get(verdict.cases[at].id)) | {"at": at} for at in order]
    candidate, baseline = (side.id if side else None for side in (verdict.candidate, verdict.baseline))
    blocks = []
    if trials_of and candidate:
        notable = min(len(groups) - groups.count("passing"), _MOST_NOTABLE)
        details = _details(trials_of(candidate, baseline, [verdict.cases[at].id for at in order]), notable, len(rows))
        while block := list(islice(details, _BLOCK)):
            blocks.append(_packed(block))
    ids = {case.id for case in verdict.cases}
    sides = {"suite": verdict.suite, "candidate": candidate, "baseline": baseline, "compared": bool(verdict.baseline)}
    return CaseData(_packed({**sides, "blockSize": _BLOCK, "rows": rows}), blocks, _count(groups), ids)


def _details(trials: Iterable[tuple[Stored, Stored]], notable: int, cases: int) -> Iterator[Detail]:
    for place, sides in enumerate(trials):
        yield html_details.of_trials(sides, _ROOM / (notable if place < notable else cases - notable), place < notable)


def _packed(data: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(data), 4)).decode()


def _group(case: CaseRow) -> str:
    """The filter that finds it."""
    if case.excused:
        return "excused"
    if case.status != "unchanged":
        return "broken" if case.status in BROKEN else case.status
    return "unscored" if case.candidate is None else "passing" if case.candidate == 1 else "failing"


def _count(groups: Iterable[str]) -> Counter[str]:
    counts = Counter(groups)
    return Counter({name: counts[name] for name in _GROUPS if counts[name]})


def _row(case: CaseRow, group: str, change: str | None) -> Detail:
    word, why = view.case_word(case), case.why
    if word == "unchanged":
        word = "unprotected" if case.note is CaseNote.UNPROTECTED else group
    source = case.file and printable(f"{case.file}:{case.line}" if case.line else case.file)
    row: Detail = {
        "id": case.id,
        "name": printable(case.id),
        "group": group,
        "status": word,
        "note": ", ".join(filter(None, (case.note, change))),
        "before": view.tally(case.baseline, case.baseline_trials),
        "after": view.tally(case.candidate, case.candidate_trials),
        "change": amount(PASS_RATE, case.delta, signed=True) if case.delta else "",
        "tags": list(map(printable, case.tags)),
        "footer": " · ".join(filter(None, (source, view.case_interval(case)))),
    }
    if case.status == "flaky":
        row["reason"] = view.why_flaky(case)
    if why:
        row |= {"explained": html_details.of_explanation(why), "reproduce": printable(why.reproduce or "")}
    if why and (divergence := why.divergence):
        was, now = (call and printable(call.name) for call in (divergence.baseline, divergence.candidate))
        row["divergence"] = {"position": divergence.position, "before": was, "after": now}
    return row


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
        rows.append(TagRow(tag, len(cases), before, after, _count(map(_group, cases))))
    return sorted(rows, key=lambda row: (-row.groups["broken"], row.delta or 0, row.candidate or 0, row.tag))


def _mean(rates: Iterable[float | None]) -> float | None:
    known = [rate for rate in rates if rate is not None]
    return fmean(known) if known else None
