"""The HTML report: one file that needs no network. The viewer's pages are made from the same templates."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agentlens.report import html_plots, view
from agentlens.report.escaping import printable
from agentlens.report.html_cases import TrialsOf, case_data, tag_rows
from agentlens.verdict import phrasing
from agentlens.verdict.model import Verdict

_SCRIPTS = ("page.js", "case.js", "cases.js")


def render(verdict: Verdict, trials_of: TrialsOf | None = None) -> str:
    """`trials_of` streams an experiment's trials, case by case. Without it, only failures have details."""
    return report_page(verdict, trials_of, served=False)


def report_page(verdict: Verdict, trials_of: TrialsOf | None, served: bool) -> str:
    return page("report", served=served, verdict=verdict, tags=tag_rows(verdict), data=case_data(verdict, trials_of))


def page(name: str, served: bool = True, **context: object) -> str:
    """A served page links to the viewer's others."""
    return _environment().get_template(f"{name}.html.jinja").render(served=served, **context)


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
    environment.globals |= {"view": view, "phrasing": phrasing, "plots": html_plots}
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
