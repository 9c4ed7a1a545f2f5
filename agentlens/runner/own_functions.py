"""What a suite gives its own evaluators in vain, which shows only once they are loaded."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from agentlens.core.values import meaning
from agentlens.evaluators.base import Check
from agentlens.evaluators.custom import UserFunction
from agentlens.evaluators.expectations import UNREAD, is_read
from agentlens.suite.model import Case, Suite
from agentlens.suite.parsing.problems import Problems, quoted

TAKEN_BY = "agentlens.worker.signatures:taken_by"


async def refuse_unused(
    suite: Suite, cases: Sequence[Case], call: Callable[[str, Mapping[str, Any]], Awaitable[Any]]
) -> None:
    """Raises UsageError for an option that a function does not take, and for an `expected` that none reads."""
    groups = [(suite.properties, suite.path, 0), *((case.checks, case.file, case.line) for case in cases)]
    uses = [
        (check.evaluator, file, line)
        for checks, file, line in groups
        for check in checks
        if isinstance(check.evaluator, UserFunction)
    ]
    offered: dict[str, set[str]] = {}
    for each, _, _ in uses:
        offered.setdefault(each.function, {"expected"}).update(each.options)
    taken = {name: await call(TAKEN_BY, {"function": name, "names": sorted(names)}) for name, names in offered.items()}

    def may_read(check: Check) -> bool:
        return not isinstance(check.evaluator, UserFunction) or "expected" in taken[check.evaluator.function]

    problems = Problems()
    for each, file, line in uses:
        for option in (option for option in each.options if option not in taken[each.function]):
            problems.add(file, line, f"`{each.function}` has no parameter {quoted(option)}; rename or remove it.")
    for case in cases:
        has_expected = case.has_own_expected and meaning(case.expected) is not None and case.expected is not UNSET
        if has_expected and not is_read(case.expected, [*filter(may_read, case.checks)]):
            problems.add(case.file, case.line, f"{UNREAD} A function of your own gets it by naming `expected`.")
    problems.raise_if_any()
