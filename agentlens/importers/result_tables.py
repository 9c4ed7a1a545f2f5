"""Results as CSV or JSONL: a row for each trial, or for each case with its `trials` and `passes`."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from agentlens.core.limits import MOST_REPETITIONS
from agentlens.core.records import Trace, Trial
from agentlens.core.text_files import Encoding
from agentlens.core.values import as_text
from agentlens.suite.parsing.documents import read_json_lines
from agentlens.suite.parsing.problems import Place, Reading, quoted
from agentlens.suite.parsing.tables import read_table

_OUTCOMES = ("passed", "score", "passes")
_MEASURES = ("cost_usd", "latency_ms", "latency_s", "steps", "tokens")
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "pass", "passed", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "no", "n", "fail", "failed", "0", "0.0", "0,0"), False),
}
_UNKNOWN = ("", "null", "none", "nan", "n/a", "na", "-")
# 1,234 is one number in London and another in Paris.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")
_POINTED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)\d|^0,")
_SUMMARIES = ("total", "totals", "grand total", "average", "overall")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


class Result(NamedTuple):
    system: str
    trial: Trial
    times: int = 1


class _BadCell(ValueError):
    pass


def outcome(passed: bool | None, score: float | None, pass_at: float) -> dict[str, Any]:
    """The fields of a trial. Either figure stands in for the other."""
    if passed is None and score is None:
        return {"unscored": "the imported results give no outcome"}
    passed = (score or 0) >= pass_at if passed is None else passed
    return {"passed": passed, "score": float(passed) if score is None else score}


def read_rows(path: Path, pass_at: float, encoding: Encoding) -> list[Result]:
    reading, results = Reading(path), list[Result]()
    first_lines: dict[tuple[str, ...], int] = {}
    for row, place in _rows(path, reading, encoding):
        try:
            results += _results(row, pass_at)
        except _BadCell as error:
            place.report(str(error))
        if (trial := _text(row, "trial")) or "passes" in row:
            first = first_lines.setdefault((_text(row, "system"), _text(row, "case"), trial), place.line)
            if first != place.line:
                place.report(f"this repeats the case and trial of line {first}; remove one of them.")
    reading.problems.raise_if_any()
    return results


def _rows(path: Path, reading: Reading, encoding: Encoding) -> Iterator[tuple[Mapping[str, Any], Place]]:
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        for row, place in read_json_lines(path, reading, encoding):
            fields = {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
            if _has_usable_names(fields, place):
                yield fields, place
    elif (table := read_table(path, ["case"], reading.problems, encoding)) and _has_usable_names(
        table.columns, Place.on_line(reading, path, table.header_line)
    ):
        yield from _unambiguous((row.cells, Place.on_line(reading, path, row.line)) for row in table.rows)


def _unambiguous(rows: Iterable[tuple[Mapping[str, str], Place]]) -> Iterator[tuple[Mapping[str, str], Place]]:
    """Reports what a spreadsheet adds that would read as a result: a last row of totals, and points for thousands."""
    has_decimal_comma, pointed, last = False, None, None
    for last in rows:
        row, place = last
        for name in ("score", *_MEASURES):
            cell = row.get(name, "").strip()
            has_decimal_comma = has_decimal_comma or bool(_DECIMAL_COMMA.search(cell))
            if name != "score" and _POINTED.fullmatch(cell):
                problem = (
                    f"`{name}` is {quoted(cell)}, which could be thousands or a decimal; write it without a point."
                )
                if name in ("steps", "tokens"):
                    place.report(problem)
                pointed = pointed or (place, problem)
        yield last
    if pointed and has_decimal_comma:
        pointed[0].report(pointed[1])
    if last and (case := _text(last[0], "case")).casefold().rstrip(":") in _SUMMARIES:
        last[1].report(
            f"{quoted(case)} looks like a summary of the rows above; remove it, or move it up if it is a case."
        )


def _has_usable_names(names: Iterable[str], place: Place) -> bool:
    problem = _problem_with(tuple(names))
    if problem:
        place.report(problem)
    return not problem


@lru_cache(maxsize=64)
def _problem_with(names: tuple[str, ...]) -> str | None:
    if not set(_OUTCOMES).intersection(names):
        return "there is neither `passed` nor `score`; add one of them."
    absent = [name for name in _MEASURES if name not in names]
    for name in set(names) - {*_MEASURES, *_OUTCOMES, "case", "trial", "trials", "system"}:
        if near := get_close_matches(name, absent, n=1, cutoff=0.8) or [
            each for each in absent if each.startswith(f"{name}_")
        ]:
            return f"`{name}` would be ignored. Did you mean `{near[0]}`? If not, call it something else."
    return None


def _text(row: Mapping[str, Any], name: str) -> str:
    return "" if row.get(name) is None else unicodedata.normalize("NFC", as_text(row[name]).strip())


def _number(row: Mapping[str, Any], name: str, most: float = math.inf, whole: bool = False) -> Any:
    given = _text(row, name)
    text = re.sub(r"[\s$]", "", given).removesuffix("%")
    if text.lower() in _UNKNOWN:
        return None
    if _AMBIGUOUS.fullmatch(text) and not whole:
        raise _BadCell(f"`{name}` is {quoted(given)}, which could be thousands or a decimal; write it without a comma.")
    try:
        number = float(text.replace(",", "" if _GROUPED.fullmatch(text) else ".")) / (100 if given.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not (0 <= number <= most and math.isfinite(number)) or (whole and not number.is_integer()):
        limit = "0 or more" if math.isinf(most) else f"from 0 to {most:g}"
        raise _BadCell(f"`{name}` is {quoted(given)}; write a {'whole ' * whole}number, {limit}.")
    return int(number) if whole else number


def _results(row: Mapping[str, Any], pass_at: float) -> list[Result]:
    case, word = _text(row, "case"), _text(row, "passed").lower()
    if not case:
        raise _BadCell("`case` is empty; name the case.")
    if word not in _TRUTHS and word not in _UNKNOWN:
        raise _BadCell(f"`passed` is {quoted(word)}; write true or false.")
    seconds = _number(row, "latency_s")
    trace = Trace(
        output=row.get("output"),
        steps=_number(row, "steps", whole=True),
        tokens=_number(row, "tokens", whole=True),
        cost_usd=_number(row, "cost_usd"),
        latency_ms=_number(row, "latency_ms") if seconds is None else 1000 * seconds,
    )
    outcomes = [(outcome(_TRUTHS.get(word), _number(row, "score", most=1), pass_at), 1)]
    if "passes" in row:
        trials = _number(row, "trials", most=MOST_REPETITIONS, whole=True)
        passes = _number(row, "passes", most=trials or 0, whole=True)
        if not trials or passes is None:
            raise _BadCell("a row with `passes` needs that number, and its `trials`.")
        outcomes = [(outcome(True, None, pass_at), passes), (outcome(False, None, pass_at), trials - passes)]
    system = _text(row, "system")
    return [Result(system, Trial(case, 0, row.get("input"), trace, **each), times) for each, times in outcomes if times]
