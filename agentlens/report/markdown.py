"""The pull request comment."""

from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from agentlens.core.values import count, shorten
from agentlens.report import DEFAULT_MARKER, culprits, decision, escaping, view
from agentlens.verdict import phrasing
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict

MOST_BYTES = 60_000
"""Under GitHub's 65,535 for a check run and 65,536 for a comment, with room for what the publisher adds."""

# Causes explained, and rows in any one list. Each level is tried until the report fits.
_DETAIL = ((20, 300), (10, 200), (5, 100), (3, 60), (2, 30), (1, 15), (0, 10), (0, 0))
_OPEN_CAUSES = 5
"""Any further ones are folded, so that the decision stays on one screen."""
_MARKS = {"pass": "✅", "fail": "❌", "warn": "⚠️", "skip": "⏭️"}


@cache
def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("agentlens.report"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters = (
        escaping.code,
        escaping.cell,
        escaping.fenced,
        escaping.figure,
        escaping.html_code,
        escaping.printable,
        shorten,
    )
    environment.filters |= {function.__name__: function for function in filters}
    modules = {"view": view, "decision": decision, "culprits": culprits, "phrasing": phrasing}
    return environment.get_template(f"{name}.md.jinja", globals={**modules, "count": count, "marks": _MARKS})


def render(verdict: AnyVerdict, marker: str = DEFAULT_MARKER) -> str:
    if isinstance(verdict, CombinedVerdict) and len(verdict.suites) == 1 and not verdict.notes:
        verdict = verdict.suites[0]  # As from the folder that `init` starts.
    if isinstance(verdict, CombinedVerdict):
        versions = _combined(verdict, marker)
    else:
        suite = _Suite(verdict)
        versions = (suite.render(marker, *detail) for detail in _DETAIL)
    for text in versions:
        if len(text.encode()) <= MOST_BYTES:
            break
    return text


class _Suite:
    """What is the same at every level of detail."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict, self.causes, self.findings = verdict, decision.causes(verdict), decision.findings(verdict)
        self.moved, self.steady = decision.moved_metrics(verdict)
        self.others = [case for case in view.broken_cases(verdict) if case.excused] + view.other_changes(verdict)

    @property
    def is_quiet(self) -> bool:
        has_moved = self.moved and self.verdict.baseline
        return view.tone(self.verdict) == "pass" and not (self.causes or self.findings or has_moved)

    def render(self, marker: str | None, explained: int, most: int) -> str:
        """Without a marker, it is a section of another comment."""
        detail = {"explained": explained, "most": most, "open_causes": _OPEN_CAUSES}
        return _template("comment").render(**vars(self), **detail, marker=marker)


def _combined(verdict: CombinedVerdict, marker: str) -> Iterator[str]:
    """Ever shorter. The sections of quiet suites go before the last explanations of broken cases do."""
    suites = list(map(_Suite, view.troubled_first(verdict)))
    notable, quiet = ([each for each in suites if each.is_quiet == is_quiet] for is_quiet in (False, True))
    levels = [(notable, quiet, detail) for detail in _DETAIL[:3]] + [(notable, [], detail) for detail in _DETAIL[2:]]
    levels += [(notable[:shown], [], _DETAIL[-2]) for shown in (10, 3, 1)] + [([], [], _DETAIL[-1])]
    for shown, folded, (explained, most) in levels:
        sections = [[(each.verdict, each.render(None, explained, most)) for each in part] for part in (shown, folded)]
        yield _template("suites").render(
            verdict=verdict,
            marker=marker,
            suites=[each.verdict for each in suites],
            notable=sections[0],
            quiet=sections[1],
            most=most + 20,
        )
