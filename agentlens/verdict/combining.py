"""Several suites' verdicts to one."""

from collections.abc import Sequence
from typing import NamedTuple

from agentlens.core.gates import Acceptance
from agentlens.core.values import count
from agentlens.verdict.model import CombinedVerdict, Verdict
from agentlens.verdict.phrasing import listed, name, were_fixed

_BY_WEIGHT = (0, 3, 1, 2)
"""Exit codes. A break that was found stands, whatever another suite could not tell."""
_OPENINGS = {0: "Passed", 1: "Failed", 2: "Could not finish", 3: "No verdict"}
_FINDINGS = {1: "{} failed", 2: "{} could not start", 3: "{} got no verdict"}


class Removal(NamedTuple):
    """A suite that the base's folder has, and the candidate's lacks."""

    suite: str
    file: str
    is_gated: bool
    reason: str | None
    """None unless it is accepted."""

    @property
    def blocks(self) -> bool:
        return self.is_gated and self.reason is None

    @property
    def sentence(self) -> str:
        said = f"This change removes the suite {name(self.suite)}, {name(self.file)}."
        if self.blocks:
            return f"{said} If that is meant, add `accept: [{{suite: NAME, reason: TEXT}}]` to the gates file."
        because = f", because {name(self.reason)}" if self.reason else ""
        return said if self.reason is None else f"{said} Accepted{because}."


def combine(suites: Sequence[Verdict], removals: Sequence[Removal] = (), unread: Sequence[str] = ()) -> CombinedVerdict:
    """`unread` are files with cases that nothing ran."""
    blocking = [removal for removal in removals if removal.blocks]
    codes = [each.exit_code for each in suites]
    exit_code = max([*codes, 3] if blocking else codes, key=_BY_WEIGHT.index)
    findings = [
        finding.format(listed(names, 3))
        for code, finding in _FINDINGS.items()
        if (names := [each.suite for each in suites if each.exit_code == code])
    ]
    if fixed := sum(case.is_fixed for each in suites for case in each.cases):
        broken = sum(case.status == "regressed" and not case.excused for each in suites for case in each.cases)
        findings.append(f"{count(broken, 'case')} broke and {were_fixed(fixed)}" if broken else were_fixed(fixed))
    findings += [f"this change removes {listed([each.suite for each in removals], 3)}"] * bool(removals)
    passed = [each for each in suites if each.passed]
    gated = sum(any(gate.status != "skip" for gate in each.gates) for each in passed)
    findings += [f"{gated:,} of {count(len(suites), 'suite')} passed"] * bool(gated)
    findings += [f"{count(len(passed) - gated, 'suite')} ran, with no gate that applies"] * (gated < len(passed))
    sentence = "; ".join(findings)
    causes = [f"{name(each.suite)}: {each.error.strip().splitlines()[0]}" for each in suites if each.error]
    notes = [removal.sentence for removal in removals]
    notes += [f"The cases in {listed(unread)} did not run: no `agent` is named there, and no suite reads them."] * bool(
        unread
    )
    costs = [each.spent_usd for each in suites if each.spent_usd is not None]
    return CombinedVerdict(
        passed=exit_code == 0,
        exit_code=exit_code,
        summary=f"{_OPENINGS[exit_code] if exit_code or gated else 'Done'}: {sentence}.",
        error="\n".join(causes + [each.sentence for each in blocking]) if exit_code > 1 else None,
        trials=sum(each.trials for each in suites),
        spent_usd=sum(costs) if costs else None,
        notes=tuple(notes),
        removed_suites=tuple(removal.suite for removal in removals),
        to_accept=tuple(Acceptance(suite=removal.suite) for removal in blocking),
        suites=tuple(suites),
    )


def without_suites(verdict: Verdict) -> CombinedVerdict:
    """The report of a command on several suites that ran none."""
    fields = ("passed", "exit_code", "summary", "error", "skipped")
    return CombinedVerdict(**{field: getattr(verdict, field) for field in fields}, suites=())
