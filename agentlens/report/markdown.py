"""The pull request comment."""

from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from agentlens.core.values import count, shorten
from agentlens.report import DEFAULT_MARKER, escaping, view
from agentlens.verdict import phrasing
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict

MOST_BYTES = 60_000
"""Under GitHub's 65,535 for a check run and 65,536 for a comment, with room for what the publisher adds."""

# Cases explained, and rows in any one list. Each level is tried until the report fits.
_DETAIL = ((40, 2000), (20, 1000), (10, 500), (5, 250), (3, 100), (1, 30), (0, 10), (0, 0))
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
    return environment.get_template(
        f"{name}.md.jinja", globals={"view": view, "count": count, "phrasing": phrasing, "marks": _MARKS}
    )


def render(verdict: AnyVerdict, marker: str = DEFAULT_MARKER) -> str:
    if isinstance(verdict, CombinedVerdict) and len(verdict.suites) == 1 and not verdict.notes:
        verdict = verdict.suites[0]  # As from the folder that `init` starts.
    if isinstance(verdict, CombinedVerdict):
        versions = _combined(verdict, marker)
    else:
        versions = (_of_suite(verdict, marker, *detail) for detail in _DETAIL)
    for text in versions:
        if len(text.encode()) <= MOST_BYTES:
            break
    return text


def _of_suite(verdict: Verdict, marker: str | None, explained: int, most: int) -> str:
    """Without a marker, it is a section of another comment."""
    broken, others = view.broken_cases(verdict), view.other_changes(verdict)
    template = _template("comment")
    return template.render(verdict=verdict, marker=marker, broken=broken, others=others, explained=explained, most=most)


def _combined(verdict: CombinedVerdict, marker: str) -> Iterator[str]:
    """Ever shorter. The sections of quiet suites go before the last explanations of broken cases do."""
    suites = view.troubled_first(verdict)
    notable = [each for each in suites if view.tone(each) != "pass" or each.notes]
    levels = [(suites, detail) for detail in _DETAIL[:4]] + [(notable, detail) for detail in _DETAIL[3:]]
    levels += [(notable[:shown], _DETAIL[-2]) for shown in (10, 3, 1)] + [([], _DETAIL[-1])]
    for shown, (explained, most) in levels:
        sections = [(each, each in notable, _of_suite(each, None, explained, most)) for each in shown]
        yield _template("suites").render(
            verdict=verdict, marker=marker, suites=suites, sections=sections, most=most + 20
        )
