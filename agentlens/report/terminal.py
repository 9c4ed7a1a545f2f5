"""The terminal view: coloured on a terminal, plain in a pipe."""

import io
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from agentlens.core.values import count, shorten
from agentlens.report import culprits, decision, view
from agentlens.report.escaping import for_log, printable
from agentlens.verdict.model import AnyVerdict, CaseRow, CombinedVerdict, Explanation, MetricRow, Verdict
from agentlens.verdict.phrasing import listed

_MOST_EXPLAINED = 10
_MOST_LISTED = 200
_MOST_ALIKE = 15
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


def _parts(verdict: Verdict, width: int, is_section: bool = False) -> Iterator[RenderableType]:
    """Details first and the verdict last, where the eye lands when a command ends."""
    causes = decision.causes(verdict)
    for cause in causes[:_MOST_EXPLAINED]:
        yield from _cause(cause)
    if rest := [case for cause in causes[_MOST_EXPLAINED:] for case in cause.cases]:
        yield from (*_listing(rest, _MOST_LISTED), "")
    for finding in culprits.findings(verdict.culprits)[:_MOST_EXPLAINED]:
        heading, *lines = culprits.as_text(finding)
        yield from (_text(heading, "bold red"), _text("\n".join(lines)), "")
    for found in (each for each in verdict.classifications if each.accuracy < 1):
        predicted, *rows = view.confusion_table(found.confusion)
        yield _text(f"{found.name}: accuracy {found.accuracy:.3f}, macro F1 {found.f1:.3f}", "bold")
        yield table(("expected \\ got", *predicted), rows, right=range(1, len(predicted) + 1))
        yield ""
    for change in verdict.changed_code[:_MOST_EXPLAINED]:
        yield from (_text(f"Edited checks in {change.file}", "bold"), _diff(change.diff.splitlines()), "")
    moved, steady = decision.moved_metrics(verdict)
    if moved:
        yield from (_metrics(moved, verdict, width), "")
    for label, sentences in decision.findings(verdict):
        colour = "green" if label == "Fixed" else "yellow"
        yield Text.assemble(_text(f"{label}: ", f"bold {colour}"), _text("\n  ".join(sentences), colour))
    if not is_section:
        yield from _way_out(verdict)
    yield from (_text(line, "dim") for line in _small_print(verdict, steady) if line)
    yield _text(verdict.summary, f"bold {_colour(verdict)}")


def _small_print(verdict: Verdict, steady: Sequence[MetricRow]) -> Iterator[str]:
    yield from decision.routine_notes(verdict)
    yield from (f"Skipped {gate.name} {gate.rule}: {gate.reason}" for gate in verdict.gates if gate.status == "skip")
    figures = [
        f"{row.name} {' → '.join(view.metric_cells(row, verdict)[row.baseline is None : 2])}"
        + f" ({row.note})" * bool(row.note)
        for row in steady
        if "." not in row.name
    ]
    held = (gate for gate in verdict.gates if gate.status == "pass")
    figures += [f"{gate.name} {gate.rule} holds" + f": {gate.reason}" * (gate.kind != "counter") for gate in held]
    flaky = [case.id for case in verdict.cases if case.status == "flaky" and verdict.baseline]
    yield " · ".join(filter(None, [*figures, view.reliability(verdict), f"flaky: {listed(flaky, 3)}" * bool(flaky)]))
    yield " · ".join(view.footer(verdict)).replace("`", "")


def _way_out(verdict: AnyVerdict) -> Iterator[RenderableType]:
    if advice := decision.way_out(verdict):
        yield _text(advice.sentence)
        yield from (_text(f"  $ {line}", "cyan") for line in advice.command.splitlines())


def _combined(verdict: CombinedVerdict, width: int) -> Iterator[RenderableType]:
    ordered = view.troubled_first(verdict)[::-1]
    for each in ordered:
        yield from (_text(f"── {each.suite} ──", "bold"), *_parts(each, width, is_section=True))
        yield from (_text(each.error), "") if each.error else ("",)
    if ordered:
        yield table(("", ""), ((_text(each.suite, _colour(each)), each.summary) for each in ordered))
        yield ""
    yield from (_text(note, "yellow") for note in verdict.notes)
    yield from _way_out(verdict)
    yield _text(" · ".join(view.totals(verdict)), "dim")
    yield _text(verdict.summary, f"bold {_colour(verdict)}")


def _colour(verdict: AnyVerdict) -> str:
    return _COLOURS.get(view.tone(verdict), "yellow")


def _metrics(shown: Sequence[MetricRow], verdict: Verdict, width: int) -> Table:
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


def _cause(cause: decision.Cause) -> Iterator[RenderableType]:
    first, *alike = cause.cases
    yield _text(cause.sentence, "bold")
    yield from _case(first)
    if alike:
        yield from _listing(alike, _MOST_ALIKE)
    yield ""


def _listing(cases: Sequence[CaseRow], most: int) -> Iterator[RenderableType]:
    for case in cases[:most]:
        record = f"  {view.case_status(case)}, {view.case_record(case)}  "
        label = " ".join(case.id.split())
        yield Text.assemble(_text(f"✗ {label}", "red"), record, _text(decision.first_problem(case), "dim"))
    if cases[most:]:
        yield _text(f"… and {count(len(cases) - most, 'more case')}; --json lists them all.", "dim")


def _case(case: CaseRow) -> Iterator[RenderableType]:
    where = f"  {case.file}:{case.line}" if case.file else ""
    yield Text.assemble(
        _text(f"✗ {case.id}", "bold red"), f"  {view.case_status(case)}, {view.case_record(case)}", _text(where, "dim")
    )
    if case.why:
        yield Padding(table(("", ""), ((_text(label, "dim"), text) for label, text in _why(case.why))), (0, 0, 0, 2))
        if case.why.reproduce:  # Outside the table, so that it is never folded.
            yield _text(f"  $ {case.why.reproduce}", "cyan")


def _diff(lines: list[str]) -> Text:
    return Text("\n").join(_text(line, _DIFF_COLOURS.get(line[:1], "")) for line in lines)


def _why(why: Explanation) -> Iterator[tuple[str, Text]]:
    yield "input", _text(shorten(" ".join(why.input.split()), 300))
    yield "failed", _text("\n".join(view.problems(why)))
    if why.traceback:
        yield "trace", _text("\n".join(why.traceback.splitlines()[-12:]), "dim")
    if lines := view.output_diff(why):
        yield "output", _diff(lines)
    for divergence in filter(None, (why.lead_up, why.divergence)):
        yield f"call {divergence.position}", _diff(view.call_diff(divergence))
