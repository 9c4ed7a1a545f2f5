"""The words for what `blame` found, which the terminal, the comment and the check run share."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from agentlens.core.culprits import Culprit
from agentlens.core.values import shorten
from agentlens.report.escaping import code, fenced

_MOST_CASES_NAMED, _MOST_QUOTED = 5, 6


class Finding(NamedTuple):
    """One cause, with every case that it broke."""

    cases: list[str]
    culprits: list[Culprit]

    @property
    def evidence(self) -> str:
        """Of its first case."""
        first, lines = self.culprits[0], "these changes" if self.culprits[1:] else "this change"
        return f"With only {lines}, the base passed {first.passes}/{first.runs} runs. Certainty: {first.certainty:.1%}."


def findings(culprits: Iterable[Culprit]) -> list[Finding]:
    by_lines: dict[object, Finding] = {}
    for (case, _), group in groupby(culprits, key=attrgetter("case", "cause")):
        together = list(group)
        lines = tuple((each.file, each.line, each.diff) for each in together)
        by_lines.setdefault(lines, Finding([], together)).cases.append(case)
    return list(by_lines.values())


def place(culprit: Culprit) -> str:
    return f"{culprit.file}:{culprit.line}"


def heading(finding: Finding) -> str:
    cases = ", ".join(code(shorten(case, 120)) for case in finding.cases[:_MOST_CASES_NAMED])
    more = len(finding.cases[_MOST_CASES_NAMED:])
    what = "These changes together" if finding.culprits[1:] else "This change"
    return f"{what} broke {cases}{f' and {more:,} more' * bool(more)}"


def as_markdown(finding: Finding) -> str:
    quoted = (f"{code(place(each))}\n{fenced(each.diff, 'diff')}" for each in finding.culprits[:_MOST_QUOTED])
    more = (
        [f"… and {len(rest):,} more, which the JSON report lists."] if (rest := finding.culprits[_MOST_QUOTED:]) else []
    )
    return "\n\n".join([f"**{heading(finding)}**", *quoted, *more, f"<sub>{finding.evidence}</sub>"])


def as_text(finding: Finding) -> list[str]:
    lines = [f"{heading(finding)}:"]
    for each in finding.culprits:
        lines += [f"  {place(each)}", *(f"    {line}" for line in each.diff.split("\n"))]
    return [*lines, f"  {finding.evidence}"]
