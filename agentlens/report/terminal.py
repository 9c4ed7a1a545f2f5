"""The terminal view: coloured on a terminal, plain in a pipe."""

import io
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from agentlens.core.values import count, shorten
from agentlens.report import view
from agentlens.report.escaping import for_log, printable
from agentlens.verdict.model import AnyVerdict, CaseRow, CombinedVerdict, Explanation, Verdict

_MOST_EXPLAINED = 10
_MOST_LISTED = 200
_MOST_OTHERS = 15
_PIPE_WIDTH = 160
_COLOURS = {"regression": "red", "improvement": "green", "fail": "red", "pass": "green", "skip": "yellow"}
_DIFF_COLOURS = {"-": "red", "+": "green"}


def render(verdict: AnyVerdict, width: int | None = None, colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(file=page, width=width or _PIPE_WIDTH, force_terminal=colour, highlight=False, emoji=False)
    width = console.width
    for part in _combined(verdict, width) if isinstance(verdict, CombinedVerdict) else _parts(verdict, width):
        console.print(part, soft_wrap=isinstance(part, Text))
    return for_log("".join(f"{line.rstrip()}\n" for line in page.getvalue().splitlines()))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]], right: Iterable[int] = ()) -> Table:
    made, numeric = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings)), set(right)
    for index, heading in enumerate(headings):
        made.add_column(_text(heading), justify="right" if index in numeric else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    return made


def _parts(verdict: Verdict, width: int) -> Iterator[RenderableType]:
    """Details first and the verdict last, where the eye lands when a command ends."""
    broken = view.broken_cases(verdict)
    for case in broken[:_MOST_EXPLAINED]:
        yield from _case(case)
    listed = [*broken[_MOST_EXPLAINED:][:_MOST_LISTED], *view.other_changes(verdict)[:_MOST_OTHERS]]
    if listed:
        yield table(("", "", ""), ((case.id, view.case_status(case), view.case_record(case)) for case in listed))
        if unlisted := len(broken[_MOST_EXPLAINED:]) + len(view.other_changes(verdict)) - len(listed):
            yield _text(f"… and {count(unlisted, 'more case')}; --json lists them all.", "dim")
        yield ""
    for found in (each for each in verdict.classifications if each.accuracy < 1):
        predicted, *rows = view.confusion_table(found.confusion)
        yield _text(f"{found.name}: accuracy {found.accuracy:.3f}, macro F1 {found.f1:.3f}", "bold")
        yield table(("expected \\ got", *predicted), rows, right=range(1, len(predicted) + 1))
        yield ""
    for change in verdict.changed_code[:_MOST_EXPLAINED]:
        yield from (_text(f"Edited checks in {change.file}", "bold"), _diff(change.diff.splitlines()), "")
    if verdict.metrics:
        yield _metrics(verdict, width)
        yield ""
    if verdict.gates:
        gates = ((_text(g.status, _COLOURS[g.status]), f"{g.name} {g.rule}", g.reason) for g in verdict.gates)
        yield table(("", "", ""), gates)
        yield ""
    for note in filter(None, (*verdict.notes, view.reliability(verdict))):
        yield _text(note, "yellow")
    if footer := " · ".join(view.footer(verdict)):
        yield _text(footer.replace("`", ""), "dim")
    yield _text(verdict.summary, f"bold {_colour(verdict)}")


def _combined(verdict: CombinedVerdict, width: int) -> Iterator[RenderableType]:
    ordered = view.troubled_first(verdict)[::-1]
    for each in ordered:
        yield from (_text(f"── {each.suite} ──", "bold"), *_parts(each, width))
        yield from (_text(each.error), "") if each.error else ("",)
    if ordered:
        yield table(("", ""), ((_text(each.suite, _colour(each)), each.summary) for each in ordered))
        yield ""
    yield from (_text(note, "yellow") for note in verdict.notes)
    yield _text(" · ".join(view.totals(verdict)), "dim")
    yield _text(verdict.summary, f"bold {_colour(verdict)}")


def _colour(verdict: AnyVerdict) -> str:
    return _COLOURS.get(view.tone(verdict), "yellow")


def _metrics(verdict: Verdict, width: int) -> Table:
    shown = view.split_metrics(verdict)[0]
    columns = [1] if verdict.baseline is None else [0, 1, 2, 3, 4, 5] if width >= 110 else [0, 1, 4, 5]
    rows = (
        [
            _text(f"{row.name} {view.arrow(row)}"),
            *(_text(view.metric_cells(row, verdict)[i], _COLOURS.get(row.status, "")) for i in columns),
        ]
        for row in shown
    )
    headings = ["Metric (↑↓ is better)", *(view.METRIC_HEADINGS[index] for index in columns)]
    return table(headings, rows, right=[place for place, index in enumerate(columns, 1) if index < 5])


def _case(case: CaseRow) -> Iterator[RenderableType]:
    where = f"  {case.file}:{case.line}" if case.file else ""
    yield Text.assemble(
        _text(f"✗ {case.id}", "bold red"), f"  {view.case_status(case)}, {view.case_record(case)}", _text(where, "dim")
    )
    if case.why:
        yield Padding(table(("", ""), ((_text(label, "dim"), text) for label, text in _why(case.why))), (0, 0, 0, 2))
        if case.why.reproduce:  # Outside the table, so that it is never folded.
            yield _text(f"  $ {case.why.reproduce}", "cyan")
    yield ""


def _diff(lines: list[str]) -> Text:
    return Text("\n").join(_text(line, _DIFF_COLOURS.get(line[:1], "")) for line in lines)


def _why(why: Explanation) -> Iterator[tuple[str, Text]]:
    yield "input", _text(shorten(" ".join(why.input.split()), 300))
    yield "failed", _text("\n".join(view.problems(why)))
    if why.traceback:
        yield "trace", _text("\n".join(why.traceback.splitlines()[-12:]), "dim")
    if lines := view.output_diff(why):
        yield "output", _diff(lines)
    if why.divergence:
        yield f"call {why.divergence.position}", _diff(view.call_diff(why.divergence))
