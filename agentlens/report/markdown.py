"""The pull request comment."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from agentlens.core.values import count, shorten
from agentlens.report import DEFAULT_MARKER, escaping, view
from agentlens.verdict import phrasing
from agentlens.verdict.model import Verdict

MOST_BYTES = 60_000
"""Under GitHub's 65,535 for a check run and 65,536 for a comment, with room for what the publisher adds."""

# Cases explained, and rows in any one list. Each level is tried until the report fits.
_DETAIL = ((40, 2000), (20, 1000), (10, 500), (5, 250), (3, 100), (1, 30), (0, 10), (0, 0))


@cache
def _template() -> Template:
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
    return environment.get_template("comment.md.jinja", globals={"view": view, "count": count, "phrasing": phrasing})


def render(verdict: Verdict, marker: str = DEFAULT_MARKER) -> str:
    broken, others = view.broken_cases(verdict), view.other_changes(verdict)
    for explained, most in _DETAIL:
        text = _template().render(
            verdict=verdict, marker=marker, broken=broken, others=others, explained=explained, most=most
        )
        if len(text.encode()) <= MOST_BYTES:
            break
    return text
