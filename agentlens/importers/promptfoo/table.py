"""Tests from a CSV file."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentlens.core.text_files import read_text
from agentlens.evaluators.promptfoo.assertions import TYPES
from agentlens.importers.promptfoo.project import Project, Refused, is_file, reporting
from agentlens.suite.parsing.documents import Entry, lines_of
from agentlens.suite.parsing.problems import Place, quoted
from agentlens.suite.parsing.tables import allow_long_cells

_ASSERTION = re.compile(r"(?P<type>[a-z][a-z0-9-]*)(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLDS = {"similar": 0.8, **dict.fromkeys(("levenshtein", "cost", "latency", "rouge-n"), 0.75)}
# Other assertions of promptfoo, which must be refused rather than read as text to equal.
_OTHER_TYPES = re.compile(
    r"(is|contains)-(xml|sql|html)|is-valid-.*|model-graded-.*|context-.*|(answer|conversation)-relevance|trace-.*"
    r"|bleu|gleu|meteor|rouge-[ls]|perplexity(-score)?|classifier|moderation|webhook|ruby|guardrails"
    r"|select-best|max-score|search-rubric|skill-used"
)


def split_list(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) if item.strip()]


def read_table(path: Path, project: Project) -> Iterator[Entry]:
    allow_long_cells()
    text = read_text(path)
    # A variable's name holds none of these, so the header shows which one the spreadsheet wrote.
    delimiter = next((each for each in ",;\t" if each in next(lines_of(text), "")), ",")
    rows = csv.DictReader(lines_of(text), delimiter=delimiter)
    try:
        for row in rows:
            place = Place.on_line(project.reading, path, rows.line_num)
            test = None
            with reporting(place):
                if None in row or None in row.values():
                    raise Refused("the row and the header have different numbers of cells")
                test = _test({column.strip(): cell for column, cell in row.items()})
            if test:
                yield test, place
    except csv.Error as error:
        raise Refused(f"{path.name} is not CSV: {error}") from None


def _test(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}}
    filled = {column: cell for column, cell in row.items() if cell.strip()}
    checks = {column: _assertion(cell.strip()) for column, cell in filled.items() if column.startswith("__expected")}
    for column, cell in row.items():
        name, _, rest = column.removeprefix("__").partition(":")
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif column in checks or column not in filled:
            continue
        elif name in ("description", "providerOutput"):
            test[name] = cell
        elif name in ("prefix", "suffix"):
            test["options"][name] = cell
        elif name == "threshold":
            test[name] = _number(cell)
        elif name == "metric":
            for check in checks.values():
                check["metric"] = cell
        elif name == "metadata" and rest.endswith("[]"):
            test[name][rest[:-2]] = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
        elif name == "metadata" and rest:
            test[name][rest] = cell
        elif name == "config" and (target := rest.removesuffix(":threshold")) != rest and target in row:
            checks.get(target, {})["threshold"] = _number(cell)
        else:
            raise Refused(f"the column {quoted(column)} cannot be carried over")
    return test | {"assert": list(checks.values())}


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise Refused(f"the threshold {quoted(cell)} is not a number") from None


def _assertion(cell: str) -> dict[str, Any]:
    if is_file(cell) and (script := re.search(r"\.(py|[cm]?[jt]s)(:[\w.]+)?$", cell)):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    found = _ASSERTION.fullmatch(cell)
    written = found["type"] if found else ""
    written = _ALIASES.get(written, written) if found and found["value"] is not None else written
    kind = written.removeprefix("not-")
    if not found or not (kind in TYPES or _OTHER_TYPES.fullmatch(kind)):
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": written}
    if value := (found["value"] or "").strip():
        assertion["value"] = split_list(value) if kind.endswith(("-any", "-all")) else value
    if found["threshold"] or kind in _THRESHOLDS:
        assertion["threshold"] = _number(found["threshold"]) if found["threshold"] else _THRESHOLDS[kind]
    return assertion
