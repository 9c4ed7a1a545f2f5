"""The cases as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re

from agentlens.report import view
from agentlens.report.escaping import printable
from agentlens.verdict.model import Verdict

_COLUMNS = (
    "status",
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


def render(verdict: Verdict) -> str:
    page = io.StringIO()
    writer = csv.writer(page)
    writer.writerow(("case", *_COLUMNS, "tags", "why"))
    for case in verdict.cases:
        why = " | ".join(view.problems(case.why)) if case.why else ""
        cells = (case.id, *(getattr(case, column) for column in _COLUMNS), " ".join(case.tags), why)
        writer.writerow(_FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell for cell in cells)
    return "\ufeff" + page.getvalue()  # Without the mark, Excel does not read UTF-8.
