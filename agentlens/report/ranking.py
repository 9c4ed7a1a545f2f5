"""A ranking, in each of the report formats."""

from collections.abc import Callable
from contextlib import suppress
from xml.etree import ElementTree

import msgspec

from agentlens.core.metrics import COST, LATENCY, PASS_RATE, SCORE
from agentlens.core.values import count, shorten
from agentlens.report import escaping, junit, spreadsheet
from agentlens.verdict.phrasing import amount, interval, name
from agentlens.verdict.ranking import Ranking, Standing

HEADINGS = ("Pass rate", "Against the first", "Score", "Cost", "Against the first", "Latency")
FOOTNOTE = "Cost and latency are per trial. Each column's 95% intervals hold together, over every pair of variants."


def render(format_: str, ranking: Ranking) -> str:
    return _RENDERERS[format_](ranking)


def parse(text: str) -> Ranking | None:
    """None for any other report."""
    with suppress(msgspec.DecodeError, RecursionError):
        if (found := msgspec.json.decode(text, type=Ranking)).ranking:
            return found
    return None


def figures(each: Standing) -> tuple[str, ...]:
    return (
        amount(PASS_RATE, each.pass_rate),
        interval(PASS_RATE, *(each.pass_rate_gap or (None, None))),
        amount(SCORE, each.score),
        amount(COST, each.cost_usd),
        interval(COST, *(each.cost_gap or (None, None))),
        amount(LATENCY, each.latency_ms),
    )


def remark(each: Standing) -> str:
    quality = each.pass_rate_gap and ("clearly worse" if each.is_clearly_worse else "not clearly worse")
    return "; ".join(filter(None, (quality, each.beaten_by and f"{name(each.beaten_by)} did as well for less")))


def footer(ranking: Ranking) -> str:
    return f"{count(len(ranking.ranking), 'variant')} · {count(ranking.cases, 'case')}"


def _text(ranking: Ranking) -> str:
    rows = [("ID", "VARIANT", *map(str.upper, HEADINGS), "")]
    rows += [(str(each.experiment), each.name, *figures(each), remark(each)) for each in ranking.ranking]
    lines = escaping.columns(rows), "", FOOTNOTE, footer(ranking), ranking.summary, ""
    return escaping.for_log(escaping.printable("\n".join(lines)))


def _markdown(ranking: Ranking) -> str:
    rows = [("Variant", *HEADINGS, ""), (":--", *["--:"] * len(HEADINGS), ":--")]
    for each in ranking.ranking:
        rows.append((escaping.code(shorten(each.name, 120)), *map(escaping.figure, figures(each)), remark(each)))
    table = "\n".join(f"| {' | '.join(map(escaping.cell, row))} |" for row in rows)
    heading = "<!-- agentlens-ranking -->\n### 🏁 AgentLens ranking"
    return "\n\n".join((heading, escaping.printable(ranking.summary), table, f"{footer(ranking)}. {FOOTNOTE}\n"))


def _json(ranking: Ranking) -> str:
    return msgspec.json.format(msgspec.json.encode(ranking)).decode() + "\n"


def _html(ranking: Ranking) -> str:
    from agentlens.report import html

    return html.page("ranking", ranking=ranking)


def _junit(ranking: Ranking) -> str:
    """A test for each variant, which fails if that is clearly worse than the first."""
    root = ElementTree.Element("testsuites", name="AgentLens")
    suite = junit.element(root, "testsuite", name=f"{ranking.suite} ranking".strip())
    for each in ranking.ranking:
        message = f"passed {amount(PASS_RATE, each.pass_rate)}; {remark(each)}"
        junit.test(suite, each.name, "failure" if each.is_clearly_worse else None, message)
    return junit.document(root)


def _csv(ranking: Ranking) -> str:
    fields = ("experiment", "pass_rate", "score", "cost_usd", "latency_ms", "beaten_by")
    gaps = ("pass_rate_gap", "cost_gap")
    rows: list[list[object]] = [
        ["rank", "variant", *fields, *(f"{gap}_{end}" for gap in gaps for end in ("low", "high"))]
    ]
    for place, each in enumerate(ranking.ranking, 1):
        ends = (end for gap in gaps for end in getattr(each, gap) or (None, None))
        rows.append([place, each.name, *(getattr(each, field) for field in fields), *ends])
    return spreadsheet.sheet(rows)


_RENDERERS: dict[str, Callable[[Ranking], str]] = {
    "text": _text,
    "markdown": _markdown,
    "json": _json,
    "html": _html,
    "junit": _junit,
    "csv": _csv,
}
