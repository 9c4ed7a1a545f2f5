"""The cases as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from agentlens.report import view
from agentlens.report.escaping import printable
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, suites_of

_COLUMNS = (
    "baseline",
    "candidate",
    "delta",
    "ci_low",
    "ci_high",
    "baseline_trials",
    "candidate_trials",
    "note",
)
# A spreadsheet that splits at semicolons or tabs finds a cell's start after those too.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def render(verdict: AnyVerdict) -> str:
    first = 0 if isinstance(verdict, CombinedVerdict) else 1
    rows: list[Sequence[object]] = [("suite", "case", "status", *_COLUMNS, "tags", "why")]
    for suite, case in ((each.suite, case) for each in suites_of(verdict) for case in each.cases):
        why = " | ".join(view.problems(case.why)) if case.why else ""
        figures = (getattr(case, column) for column in _COLUMNS)
        rows.append((suite, case.id, view.case_word(case), *figures, " ".join(case.tags), why))
    return sheet(row[first:] for row in rows)


def sheet(rows: Iterable[Iterable[object]]) -> str:
    page = io.StringIO()
    writer = csv.writer(page)
    for cells in rows:
        writer.writerow(_FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell for cell in cells)
    return "\ufeff" + page.getvalue()  # Without the mark, Excel does not read UTF-8.
