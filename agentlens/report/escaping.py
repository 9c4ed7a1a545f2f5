"""Makes users' and models' text stay text, wherever it is written."""

import html
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LOG_COMMAND = re.compile(r"^((?:\s|\x1b\[[\d;]*m)*):(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """With escape sequences, and characters that move or reorder text, spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def for_log(text: str) -> str:
    """CI runners obey `::` at the start of a line, and `##[` or `##vso[` anywhere."""
    return _LOG_COMMAND.sub(r"\1: ", text).replace("##[", "## [").replace("##vso[", "## vso[")


def columns(rows: Iterable[Sequence[str]]) -> str:
    """A plain table, in which no cell can begin a line."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    """A Markdown code span, in which GitHub neither mentions, links nor loads anything."""
    text = " ".join(printable(text).split()) or " "
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def cell(markdown: str) -> str:
    """A table ends a cell at a bar, even inside a code span."""
    return printable(markdown).replace("|", "\\|").replace("\n", " ")


def figure(text: str) -> str:
    """A number or a short phrase that stays on one line, with no dollar sign taken for mathematics."""
    return text.replace("$", "\\$").replace(" ", "\u00a0").replace("\u00a0to\u00a0", " to ")


def html_code(text: str) -> str:
    """A code span for where Markdown is not read, as in <summary>."""
    return f"<code>{html.escape(' '.join(printable(text).split()))}</code>"


def fenced(text: str, language: str = "text") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"
