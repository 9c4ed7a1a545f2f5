"""CSV and TSV files, as people and spreadsheets save them, to rows of text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from agentlens.core.limits import MAX_VALUES
from agentlens.core.text_files import MAX_FILE_BYTES, UTF8, Encoding
from agentlens.suite.parsing.documents import lines_of, read_source
from agentlens.suite.parsing.problems import TOO_MANY_VALUES, Problems, quoted, suggestion

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50


class Row(Struct, frozen=True):
    line: int
    cells: dict[str, str]
    """By column name. A row that ends early lacks the last columns."""


class Table(Struct, frozen=True):
    header_line: int
    columns: tuple[str, ...]
    """In lower case with underscores. What follows a dot, as in `input.orderId`, is kept as written."""
    rows: Iterator[Row]
    """Reports its problems as it is read."""


class _Header(Struct, frozen=True):
    lines_above: int
    delimiter: str
    cells: list[str]
    missing: list[str]


def read_table(
    path: Path,
    required: Sequence[str],
    problems: Problems,
    encoding: Encoding = UTF8,
    counts_as: Callable[[str], str] = str,
    if_missing: str = "",
) -> Table | None:
    """The header is the first row that has the `required` columns; `input.x` counts as `input`."""
    text = read_source(path, problems, encoding)
    if text is None:
        return None
    if not text.strip():
        problems.add(path, 1, f"the file is empty; start it with the header `{','.join(required)}`.")
        return None
    allow_long_cells()
    header = _find_header(text, required, counts_as)
    line = header.lines_above + 1
    columns = [column_name(cell) for cell in header.cells]
    named = tuple(filter(None, columns))
    before = problems.count
    for name in header.missing:
        remedy = f"the header must name {', '.join(map(quoted, required))}, and has {quoted(', '.join(named))}"
        problems.add(path, line, f"no column {quoted(name)}{_misspelt(name, named, remedy)}{if_missing}")
    for name in (name for name, times in Counter(named).items() if times > 1):
        problems.add(path, line, f"two columns are named {quoted(name)}; rename or remove one.")
    return Table(line, named, _rows(text, header, path, problems)) if problems.count == before else None


def allow_long_cells() -> None:
    """The default limit of 128 kB is less than a long prompt."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))


def _misspelt(wanted: str, present: Sequence[str], remedy: str) -> str:
    for name in present:
        if (hint := suggestion(name, [wanted])).endswith("?"):
            return f", but there is {quoted(name)}{hint}"
    return f"; {remedy}."


def column_name(cell: str) -> str:
    name, dot, rest = cell.strip().partition(".")
    return re.sub(r"[\s-]+", "_", name.casefold()) + dot + rest


def _find_header(text: str, required: Sequence[str], counts_as: Callable[[str], str]) -> _Header:
    """Trying each delimiter on the known names is certain where sniffing the data would guess."""
    top = list(islice(lines_of(text), _MAX_LINES_ABOVE_HEADER + 1))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', top[0], re.IGNORECASE)
    candidates = []
    for index in range(len(top)):
        for delimiter in declared[1] if declared and declared[1] not in '" ' else _DELIMITERS:
            cells = next(csv.reader(top[index:], delimiter=delimiter, skipinitialspace=True))
            names = {counts_as(column_name(cell).partition(".")[0]) for cell in cells}
            header = _Header(index, delimiter, cells, [name for name in required if name not in names])
            # One cell alone may be a title, or a whole header that was split at the wrong delimiter.
            if not header.missing and len(list(filter(str.strip, cells))) > 1:
                return header
            candidates.append(header)
    return min(candidates, key=lambda header: (len(header.missing), bool(header.missing) and len(header.cells) < 2))


def _rows(text: str, header: _Header, path: Path, problems: Problems) -> Iterator[Row]:
    columns = [column_name(cell) for cell in header.cells]
    width = len(columns)
    header_text = next(islice(lines_of(text), header.lines_above, None))
    # Spaces belong to the cell, unless the header shows that the writer puts one after every delimiter.
    spaced = header_text.count(header.delimiter + " ") >= max(width - 1, 1)
    lines = islice(lines_of(text), header.lines_above, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=spaced, strict=True)
    header_cells, values = None, 0
    while True:
        line = header.lines_above + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            remedy = 'put the whole cell in quotes, and double each quote inside it ("")'
            problems.add(path, line, f"a quoted cell does not end where its quote closes; {remedy}.")
            continue
        values += len(cells)
        if values > MAX_VALUES:
            problems.add(path, line, TOO_MANY_VALUES)
            raise problems.as_error()
        if not "".join(cells).strip():
            continue
        # Files that were joined repeat their header, and their byte-order mark.
        as_header = [cells[0].strip('\ufeff"'), *cells[1:]]
        header_cells = header_cells or as_header
        if as_header == header_cells:
            continue
        named = dict(zip(columns, cells, strict=False))
        if len(cells) > width or "" in named:
            if any(cell.strip() for at, cell in enumerate(cells) if at >= width or not columns[at]):
                remedy = f"name its column, or put quotes around text that contains {header.delimiter!r}"
                problems.add(path, line, f"the row has a cell under no column name; {remedy}.")
            named.pop("", None)
        yield Row(line, named)
