"""Whether any check of a case holds the agent to the case's `expected`."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from agentlens.evaluators.base import Check
from agentlens.evaluators.json_data import narrow_expected
from agentlens.evaluators.tool_sequence import ToolSequence

UNREAD = (
    "no evaluator reads this case's `expected`; add one that does, such as `exact_match`, `contains` or a `judge`, "
    "or move it to `metadata`."
)


def is_read(expected: Any, checks: Iterable[Check]) -> bool:
    return any(_reads(check, narrow_expected(expected, check.field)) for check in checks)


def _reads(check: Check, expected: Any) -> bool:
    evaluator = check.evaluator
    if isinstance(evaluator, ToolSequence):
        return evaluator.tools is None and (isinstance(expected, list) or not evaluator.forbidden)
    repeats_it = (value := getattr(evaluator, "value", UNSET)) is not None and value == expected
    return repeats_it or evaluator.reads(expected)
