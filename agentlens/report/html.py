"""The HTML report: one file that needs no network. The viewer's pages are made from the same templates."""

import base64
import hashlib
from collections.abc import Container
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agentlens.core.media import without_files
from agentlens.core.metrics import check_of
from agentlens.core.values import count, shorten
from agentlens.report import culprits, decision, html_cases, html_plots, ranking, view
from agentlens.report.escaping import printable
from agentlens.report.html_cases import TrialsOf
from agentlens.verdict import phrasing
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict

_STYLES = ("page.css", "case.css", "plots.css")
_SCRIPTS = ("page.js", "diff.js", "texts.js", "steps.js", "marks.js", "case.js", "trials.js", "cases.js")
_MARKS = {"pass": "✓", "fail": "✗", "warn": "!", "skip": "–"}


def render(verdict: AnyVerdict, trials_of: TrialsOf | None = None) -> str:
    """Without `trials_of`, only failures have details."""
    if isinstance(verdict, CombinedVerdict):
        pages = [(each, report_page(each, trials_of, framed=True)) for each in view.troubled_first(verdict)]
        return page("suites", verdict=verdict, pages=pages)
    return report_page(verdict, trials_of)


def report_page(verdict: Verdict, trials_of: TrialsOf | None, template: str = "report", **context: object) -> str:
    return page(template, verdict=verdict, data=html_cases.case_data(verdict, trials_of), **context)


def page(template: str, **context: object) -> str:
    """The templates under `viewer/` link to its other pages, and may ask it for trials."""
    defaults = {"served": template.startswith("viewer/"), "framed": False}
    return _environment().get_template(f"{template}.html.jinja").render(defaults | context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("agentlens.report"),
        undefined=StrictUndefined,
        autoescape=True,
        finalize=lambda value: _readable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = ("\n".join(map(_asset, names)) for names in (_STYLES, _SCRIPTS))
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; base-uri 'none'"
    environment.filters |= {"sentence": _sentence, "shorten": shorten, "number": "{:,}".format}
    environment.tests["of_one_check"] = check_of
    environment.globals |= {"view": view, "count": count, "phrasing": phrasing, "amount": phrasing.amount}
    environment.globals |= {"plots": html_plots, "html_cases": html_cases, "rankings": ranking, "marks": _MARKS}
    environment.globals |= {"decision": decision, "culprits": culprits}
    environment.globals |= {"style": Markup(style), "script": Markup(script), "policy": policy}
    return environment


def _asset(name: str) -> str:
    return (files("agentlens.report") / "templates" / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _readable(text: str) -> str:
    return printable(without_files(text))


def _sentence(text: str, cases: Container[str] = ()) -> Markup:
    """Shows the names between backticks as code. Those that are among `cases` open their case."""

    def shown(name: str) -> Markup:
        link = '<button type="button" class="link" data-case="{0}"><code>{0}</code></button>'
        return Markup(link if name in cases else "<code>{0}</code>").format(name)

    return Markup().join(shown(part) if place % 2 else part for place, part in enumerate(_readable(text).split("`")))
