"""Whether any check of a case holds the agent to the case's `expected`."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET

from agentlens.evaluators.base import Check
from agentlens.evaluators.json_data import narrow_expected
from agentlens.evaluators.state import State
from agentlens.evaluators.tool_sequence import ToolSequence

UNREAD = (
    "no evaluator reads this case's `expected`; add one that does, such as `exact_match`, `contains` or a `judge`, "
    "or move it to `metadata`."
)


def always_reads(checks: Iterable[Check]) -> bool:
    return any(check.evaluator.reads_expected() for check in checks)


def is_read(expected: Any, checks: Sequence[Check]) -> bool:
    return always_reads(checks) or any(_takes(check, narrow_expected(expected, check.field)) for check in checks)


def _takes(check: Check, expected: Any) -> bool:
    """A check that could do without `expected` may still take this one, or have the same as its own value."""
    evaluator = check.evaluator
    if isinstance(evaluator, ToolSequence):
        return evaluator.tools is None and isinstance(expected, list)
    if isinstance(evaluator, State) and evaluator.value is UNSET:
        return isinstance(expected, dict)
    return (value := getattr(evaluator, "value", UNSET)) is not None and bool(value == expected)
