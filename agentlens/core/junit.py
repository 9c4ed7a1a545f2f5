"""JUnit XML, as test runners write it."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from agentlens.core.errors import UsageError
from agentlens.core.records import Trace
from agentlens.core.values import shorten

PASSED = "passed"
"""The output of a test that passed. Any other says why it did not."""
MOST_BYTES = 64 * 2**20
MOST_DEPTH = 100
MOST_ELEMENTS = 1_000_000
_LONGEST_TEXT = 16_000
_LONGEST_NAME = 1000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Only some runners tell an exception from a failed assertion by the element. Node names it as the `cause`.
_EXCEPTION = re.compile(r"(?:\A|\n  cause: )((?![\w.]*Assert)[\w.]{1,200}(?:Error|Exception)\b.*)")


class Result(NamedTuple):
    id: str
    name: str
    trace: Trace
    is_failure: bool
    """As the runner counts them, so a skip is none."""
    is_unloaded: bool
    """It stands for a whole file, whose tests never ran."""


class Report(NamedTuple):
    results: list[Result]
    unlisted_failures: int
    """Node counts, in a comment, the failure of a test that has subtests, but gives it no element."""


def read_junit(paths: list[Path], tree: Path | None = None) -> Report:
    """Paths in `tree` lose that beginning. Tests of one name are numbered, so that none hides another."""
    results: list[Result] = []
    seen, counted = Counter[str](), 0
    for path in paths:
        root, comments = _parse(path)
        _refuse_hidden_todos(path, root)
        counted += sum(int(found[1]) for each in comments if (found := re.fullmatch(r" fail (\d{1,9}) ", each)))
        for result in _results(root, (), f"{tree}/" if tree else ""):
            if results and results[-1].id == result.id and "failed on teardown" in (result.trace.error or ""):
                continue  # pytest lists a failed test again if its teardown fails too.
            name = result.id
            while seen[name]:
                seen[name] += 1
                name = f"{name} ({seen[name]})"
            seen[name] = 1
            results.append(result._replace(id=name))
    return Report(results, max(counted - sum(result.is_failure for result in results), 0))


def _refuse_hidden_todos(path: Path, root: Element) -> None:
    """jest-junit writes a `test.todo` as passed, in no time, but leaves it out of its file's count."""
    for suite in root.iterfind("testsuite"):
        counts = [suite.get(key, "") for key in ("tests", "failures", "skipped")]
        if not all(re.fullmatch(r"\d{1,9}", each) for each in counts):
            continue
        passed = [each for each in suite.iterfind("testcase") if _result(each, (), "").trace.output == PASSED]
        if len(passed) > int(counts[0]) - int(counts[1]) - int(counts[2]) and any(
            it.get("time") == "0" for it in passed
        ):
            raise UsageError(
                f"{path}: `{shorten(suite.get('name', ''), 60)}` shows more tests as passed than it counts, as "
                "jest-junit does for `test.todo`, and does not say which. Use `test.skip` for those, or let AgentLens "
                "run the latest jest-junit, with `agent: {junit: ...}`."
            )


def _is_todo(case: Element) -> bool:
    return case.find("properties/property[@name='status'][@value='todo']") is not None


def _parse(path: Path) -> tuple[Element, list[str]]:
    parser, builder, comments = expat.ParserCreate(), TreeBuilder(), list[str]()
    depth = elements = 0

    def refusal(problem: str) -> UsageError:
        return UsageError(f"{path}:{parser.CurrentLineNumber}: {problem}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if elements == 1 and tag not in ("testsuites", "testsuite"):
            raise refusal(f"JUnit XML starts with <testsuites> or <testsuite>, not <{shorten(tag, 60)}>.")
        if depth > MOST_DEPTH or elements > MOST_ELEMENTS:
            raise refusal(f"the limit is {MOST_ELEMENTS:,} elements, nested {MOST_DEPTH} deep.")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def doctype(*_: object) -> None:
        raise refusal("a DOCTYPE can expand without end or read other files, and JUnit XML needs none; remove it.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, doctype
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, comments.append
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise UsageError(f"{path}: the limit is {MOST_BYTES >> 20} MiB; leave the tests' output out of it.")
        # XML allows no escape character, but runners pass on the colours of a message.
        parser.Parse(re.sub(_COLOUR.pattern.encode(), b"", data), True)
    except expat.ExpatError as error:
        raise UsageError(f"{path}:{error.lineno}: this is not whole XML ({expat.ErrorString(error.code)}).") from None
    except (OSError, LookupError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    return builder.close(), comments


def _results(element: Element, suites: tuple[str, ...], tree: str) -> list[Result]:
    if element.tag == "testcase":
        return [_result(element, suites, tree)]
    inside = (*suites, element.get("name", "")[:_LONGEST_NAME]) if element.tag == "testsuite" else suites
    return [result for child in element for result in _results(child, inside, tree)]


def _result(case: Element, suites: tuple[str, ...], tree: str) -> Result:
    name, holder = (case.get(key, "").replace(tree, "")[:_LONGEST_NAME] for key in ("name", "classname"))
    # Node calls every class `test`, and jest repeats the name there.
    parts = (*suites, name) if holder in ("test", "") else (holder, name)
    # Surefire and nextest keep the failed tries of a test that passed in the end.
    problem = next((each for each in case if each.tag in ("failure", "error", "flakyFailure", "flakyError")), None)
    skipped = case.find("skipped")
    printed = "".join(each.text or "" for each in case if each.tag in ("system-out", "system-err"))
    message, text = "", ""
    output, error = PASSED, None
    if skipped is not None or _is_todo(case) or case.get("status") in ("notrun", "disabled", "skipped"):
        reason = "" if skipped is None else skipped.get("message", "")
        error = f"skipped: {'' if reason == 'true' else reason}".removesuffix(": ")
    elif problem is not None:
        text = (problem.text or "").replace(tree, "").strip()[:_LONGEST_TEXT]
        message = problem.get("message", "").replace(tree, "")[:_LONGEST_TEXT] or text.partition("\n    at ")[0]
        exception = _EXCEPTION.match(message) or _EXCEPTION.search(text)
        output = f"failed: {message}"
        error = exception[1] if exception else (message or "error") if problem.tag.endswith("rror") else None
    trace = Trace(
        output=None if error else output,
        error=error and shorten(error, 2000),
        traceback=text,
        printed=printed[-_LONGEST_TEXT:],
        latency_ms=_milliseconds(case.get("time", "")),
    )
    is_failure = problem is not None and skipped is None
    is_file = holder == "Test suite failed to run" or re.fullmatch(r"\S+\.[cm]?[jt]sx?", name)
    is_unloaded = is_failure and bool(is_file or message == "collection failure")
    return Result("::".join(dict.fromkeys(filter(None, parts))) or "(unnamed)", name, trace, is_failure, is_unloaded)


def _milliseconds(seconds: str) -> float | None:
    try:
        amount = 1000 * float(seconds)
    except ValueError:
        return None
    return amount if 0 <= amount < math.inf else None
