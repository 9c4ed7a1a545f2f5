"""Regular expressions, and time limits for them, because an agent's output can make one backtrack for hours."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import UNSET

from agentlens.core.values import as_text, shorten
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample, refusal
from agentlens.evaluators.plain_text import PLAIN_PUNCTUATION, folded, searchable
from agentlens.evaluators.reasons import VALUE_LIMIT, excerpt, show

if TYPE_CHECKING:
    import regex

TIMEOUT_S = 1.0
MAX_REPEATS = 200_000
_ESCAPED_PUNCTUATION = {mark: re.escape(plain) for mark, plain in PLAIN_PUNCTUATION.items()}
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)


def _show_pattern(pattern: str) -> str:
    return f"/{shorten(pattern, VALUE_LIMIT)}/"


@lru_cache(maxsize=1024)
def _compile(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    import regex

    if _unrolled_length(pattern) > len(pattern) + MAX_REPEATS:
        raise ValueError(f"{_show_pattern(pattern)} asks for more than {MAX_REPEATS:,} repeats; lower its counts")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except regex.error as error:
        raise ValueError(f"{_show_pattern(pattern)} is not a regular expression: {error}") from None
    except RecursionError:
        raise ValueError(f"{_show_pattern(pattern)} is nested too deeply; use fewer brackets") from None


def _unrolled_length(pattern: str) -> int:
    """Compiling writes out the least count of each `{n,m}`, and has no time limit."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def search(
    pattern: str, text: str, *, ignore_case: bool = False, timeout_s: float = TIMEOUT_S
) -> "regex.Match[str] | None":
    try:
        return _compile(pattern, ignore_case).search(text, timeout=timeout_s)
    except TimeoutError:
        raise CannotScore(
            f"{_show_pattern(pattern)} ran for more than {timeout_s:g} s; remove nested or overlapping repetition"
        ) from None


class Regex(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "pattern"
    reads_as_text: ClassVar[bool] = True

    pattern: str | None = None
    ignore_case: bool = False
    fold_punctuation: bool = False
    timeout_s: float = TIMEOUT_S

    def __post_init__(self) -> None:
        if not self.timeout_s > 0:
            raise ValueError("`timeout_s` must be above 0")
        if self.pattern is not None:
            self._pattern_for(UNSET)

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._pattern_for, expected)

    def evaluate(self, sample: Sample) -> Outcome:
        pattern = self._pattern_for(sample.expected)
        texts = [folded(text, punctuation=self.fold_punctuation) for text in searchable(sample.output, [pattern])]
        for text in texts:
            if match := search(pattern, text, ignore_case=self.ignore_case, timeout_s=self.timeout_s):
                found = f"{show(match[0])} in {excerpt(text, match.start())}"
                return Outcome(1.0, True, f"{_show_pattern(pattern)} matches {found}")
        return Outcome(0.0, False, f"{_show_pattern(pattern)} matches nothing in {show(texts[0])}")

    def _pattern_for(self, expected: Any) -> str:
        pattern = expected if self.pattern is None else self.pattern
        if pattern is UNSET:
            raise ValueError("there is no pattern: give the case an `expected`, or the evaluator a `pattern`")
        if pattern == "" or isinstance(pattern, dict | list):
            raise ValueError(f"a pattern is text that is not empty, not {show(pattern)}")
        text = folded(as_text(pattern))
        if self.fold_punctuation:
            text = text.translate(_ESCAPED_PUNCTUATION)
        _compile(text, self.ignore_case)
        return text


@contextmanager
def time_limit(seconds: float, message: str) -> Iterator[None]:
    """Only a signal interrupts `re`, and only the main thread gets signals, so other threads have no limit."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(number: int, frame: Any) -> None:
        raise CannotScore(message)

    earlier = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
