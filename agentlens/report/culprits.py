"""The words for what `blame` found, which the terminal, the comment and the check run share."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from agentlens.core.culprits import Culprit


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


def as_text(finding: Finding) -> list[str]:
    cases, together = ", ".join(f"`{case}`" for case in finding.cases), " together" * bool(finding.culprits[1:])
    lines = [f"What broke {cases}{together}:"]
    for each in finding.culprits:
        lines += [f"  {place(each)}", *(f"    {line}" for line in each.diff.split("\n"))]
    return [*lines, f"  {finding.evidence}"]
