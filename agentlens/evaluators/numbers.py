"""An evaluator of the number that an output gives."""

import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from agentlens.core.media import without_files
from agentlens.core.values import count, shorten
from agentlens.evaluators.base import Check, Evaluator, Outcome, Sample, refusal
from agentlens.evaluators.reasons import listing, show

# Dates, times, versions and fractions are taken whole, so that no piece of one passes for the answer.
_DIGITS = re.compile(
    r"(?<![A-Za-z\d_])(?P<minus>[-−–][$€£¥₹]?)?"
    r"(?P<digits>(?:(?<![\w.])\.)?\d++(?:(?:[.,:/'\u00a0\u202f]|\{,\})\d++)*+(?:[eE][-+]?\d++)?)"
)
_MOST_DIGITS = 1000
_GROUP_MARKS = str.maketrans(dict.fromkeys("'\u00a0\u202f", ","))
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_NUMBER = re.compile(r"(?:\d*|(?!0)\d{1,3}(?:,\d{2,3})*,\d{3})(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")


class Number(Evaluator, frozen=True, kw_only=True):
    """The output is the number, or a text that gives it."""

    shorthand: ClassVar[str | None] = "value"
    reads_as_text: ClassVar[bool] = True

    value: Any = UNSET
    tolerance: Annotated[float, Meta(ge=0)] = 0.0
    tolerance_pct: Annotated[float, Meta(ge=0)] = 0.0
    pick: Literal["only", "first", "last"] = "only"
    """Which number of a text is the answer."""
    decimal_comma: bool = False
    """Texts write 1.234,5 for 1,234.5."""

    def __post_init__(self) -> None:
        if self.value is not UNSET:
            self._wanted(UNSET)

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._wanted, expected)

    def problem_in(self, check: Check) -> str | None:
        if check.negate and self.pick == "only":
            return "any text with two numbers would pass; add `pick: first` or `pick: last`"
        return None

    def evaluate(self, sample: Sample) -> Outcome:
        wanted, found = self._wanted(sample.expected), self._numbers_in(sample.output)
        if not found:
            return Outcome(0.0, False, f"got {show(sample.output)}, which is not a number and gives none")
        different = [shorten(str(each), 30) for each in dict.fromkeys(found)]
        if self.pick == "only" and len(different) > 1:
            numbers = f"{count(len(different), 'number')} ({listing(different, 5)})"
            return Outcome(0.0, False, f"got {numbers}, and no `pick: first` or `last`: {show(sample.output)}")
        got = found[0 if self.pick == "first" else -1]
        if isinstance(got, str):
            return Outcome(0.0, False, f"got {show(got)}, which is not a plain number")
        allowed = max(exact(self.tolerance), abs(wanted) * exact(self.tolerance_pct) / 100)
        target = f"{wanted} ± {allowed.normalize():f}" if allowed else str(wanted)
        passed = abs(got - wanted) <= allowed
        return Outcome(float(passed), passed, f"got {got}{', which is' if passed else ' instead of'} {target}")

    def _wanted(self, expected: Any) -> Decimal:
        wanted = expected if self.value is UNSET else self.value
        if wanted is UNSET:
            raise ValueError("there is no number: give the case an `expected`, or the evaluator a `value`")
        found = self._numbers_in(wanted)
        if len(found) != 1 or isinstance(found[0], str):
            raise ValueError(f"{show(wanted)} is not one number; write it as in 1234.5, or set `decimal_comma`")
        return found[0]

    def _numbers_in(self, value: Any) -> list[Decimal | str]:
        """Digits that are no number stay text."""
        if isinstance(value, int | float) and not isinstance(value, bool):
            return [number] if (number := exact(value)).is_finite() else []
        return [self._read(each) for each in _DIGITS.finditer(without_files(value))] if isinstance(value, str) else []

    def _read(self, written: re.Match[str]) -> Decimal | str:
        digits = written["digits"].replace("{,}", ",")  # LaTeX's comma.
        digits = (digits.translate(_SWAPPED_MARKS) if self.decimal_comma else digits).translate(_GROUP_MARKS)
        if len(digits) > _MOST_DIGITS or not _NUMBER.fullmatch(digits):
            return written[0]
        return Decimal(("-" if written["minus"] else "") + digits.replace(",", ""))


def exact(number: float) -> Decimal:
    """A float's last two digits are the noise of arithmetic, as in 0.1 + 0.2."""
    return Decimal(number if isinstance(number, int) else f"{number:.15g}")
