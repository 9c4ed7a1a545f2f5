"""Which tools the agent called, in what order and with what arguments."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import UNSET, Struct

from agentlens.core.records import ToolCall
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample, refusal
from agentlens.evaluators.budgets import require_tool_calls
from agentlens.evaluators.json_data import as_data
from agentlens.evaluators.matching import match_in_any_order, match_in_order, mismatches, validate_rules
from agentlens.evaluators.reasons import listing, show


class ExpectedCall(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        validate_rules(self.arguments)


ExpectedCalls = tuple[str | ExpectedCall, ...]

NumberedCall = tuple[int, ToolCall]
"""Numbered from 1 within the whole trace, ignored calls included, so that a reader can find it there."""


class ToolSequence(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "tools"

    tools: ExpectedCalls | None = None
    mode: Literal["strict", "ordered", "any_order"] = "strict"
    allow_extra: bool = True
    """Whether `ordered` and `any_order` accept calls beyond those listed; `strict` never does."""
    exact_arguments: bool = False
    forbidden: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    ignore_failed: bool = False

    def __post_init__(self) -> None:
        if self.tools is None:
            return
        if not (self.tools or self.forbidden or self._rejects_extra):
            raise ValueError("an empty `tools` passes every trial in this mode; `mode: strict` requires no calls")
        listed = [ExpectedCall(tool) if isinstance(tool, str) else tool for tool in self.tools]
        dropped = [call for call in listed if not self._considers(call.name)]
        if unused := [call for call in dropped if call.arguments is not None or len(dropped) == len(listed)]:
            raise ValueError(f"`{unused[0].name}` is in `tools`, but `ignore` or `only` leaves it out")
        if self.exact_arguments and all(call.arguments is None for call in listed):
            raise ValueError("`exact_arguments` needs an entry of `tools` that has `arguments`")
        for call in self._expected_calls(UNSET) or ():
            if _named(call.name, self.forbidden):
                raise ValueError(f"`{call.name}` is both in `tools` and `forbidden`")

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._expected_calls, expected)

    def evaluate(self, sample: Sample) -> Outcome:
        calls = [(number, _with_parsed_arguments(call)) for number, call in enumerate(sample.trace.tool_calls, 1)]
        wanted = self._expected_calls(sample.expected)
        if banned := [f"call {n} is {_signature(call)}" for n, call in calls if _named(call.name, self.forbidden)]:
            return Outcome(0.0, False, f"called a forbidden tool: {listing(banned)}")
        if self.forbidden or self._rejects_extra:  # Only these depend on calls that are absent.
            require_tool_calls(sample.trace, self.forbidden)
        if wanted is None:
            return Outcome(1.0, True, f"called none of {listing(self.forbidden, 6)}")

        plumbing = set(sample.trace.plumbing) - {want.name for want in wanted} - set(self.only)
        considered = [
            (number, call)
            for number, call in calls
            if self._considers(call.name) and call.name not in plumbing
            if not (self.ignore_failed and call.error is not None)
        ]
        fits = [[self._fits(want, call) for _, call in considered] for want in wanted]
        pairs = match_in_any_order(fits) if self.mode == "any_order" else match_in_order(fits)
        missing = [want for index, want in enumerate(wanted) if index not in pairs]
        used = set(pairs.values())
        spare = [call for index, call in enumerate(considered) if index not in used]
        if not missing and not (spare and self._rejects_extra):
            return Outcome(1.0, True, _summary(considered, calls))

        require_tool_calls(sample.trace)
        problems = listing(self._problems(missing, spare), separator="; ")
        if any(self._fits(want, call) for want in missing for _, call in spare):
            problems += f"; the listed order is {listing([want.name for want in wanted], 8)}"
        # Near misses say it all; otherwise the reader needs to see what the agent did instead.
        if not {want.name for want in missing} <= {call.name for _, call in spare}:
            problems += f"; {_summary(calls, calls)}"
        score = len(pairs) / max(len(wanted), len(considered) if self._rejects_extra else 0)
        at_fault = {want.name for want in missing} | {call.name for _, call in spare if self._rejects_extra}
        return Outcome(score, False, problems, tools=tuple(sorted(at_fault)))

    @property
    def _rejects_extra(self) -> bool:
        return self.mode == "strict" or not self.allow_extra

    def _considers(self, name: str) -> bool:
        return not _named(name, self.ignore) and (not self.only or _named(name, self.only))

    def _expected_calls(self, expected: Any) -> list[ExpectedCall] | None:
        """None when the check only forbids tools."""
        tools = self.tools
        if tools is None:
            if self.forbidden and not isinstance(expected, list | tuple):
                return None
            try:
                tools = msgspec.convert(expected, ExpectedCalls)
            except msgspec.ValidationError as error:
                raise CannotScore(
                    "list the calls in `tools`, or in the case's `expected`, each as a name or {name, arguments}"
                    + ("" if expected is UNSET else f" ({error})")
                ) from None
        calls = (ExpectedCall(tool) if isinstance(tool, str) else tool for tool in tools)
        return [call for call in calls if self._considers(call.name)]

    def _fits(self, want: ExpectedCall, call: ToolCall) -> bool:
        return want.name == call.name and not self._mismatches(want, call)

    def _mismatches(self, want: ExpectedCall, call: ToolCall) -> list[str]:
        if want.arguments is None:
            return []
        arguments = {} if call.arguments is None else call.arguments
        return list(mismatches(arguments, want.arguments, extra_keys=not self.exact_arguments))

    def _problems(self, missing: Sequence[ExpectedCall], spare: Sequence[NumberedCall]) -> list[str]:
        """Explains each missing call by the closest spare call of that tool, where there is one."""
        unexplained, unexpected = dict(enumerate(missing)), dict(spare)
        near_misses = [
            (self._mismatches(want, call), index, number)
            for index, want in unexplained.items()
            for number, call in spare
            if call.name == want.name
        ]
        problems = []
        # On a tie the later call is shown: an agent's last attempt is the one that it stood by.
        for wrong, index, number in sorted(near_misses, key=lambda miss: (len(miss[0]), miss[1], -miss[2])):
            if index in unexplained and number in unexpected:
                del unexplained[index]
                subject = f"call {number} to {unexpected.pop(number).name}"
                problems.append(f"{subject}: {listing(wrong)}" if wrong else f"{subject} is out of order")
        problems += [f"missing {_signature(want)}" for want in unexplained.values()]
        if self._rejects_extra:
            problems += [f"call {number} is extra: {_signature(call)}" for number, call in unexpected.items()]
        return problems


def _named(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _with_parsed_arguments(call: ToolCall) -> ToolCall:
    """Model APIs hand over arguments as JSON text."""
    arguments = as_data(call.arguments)
    return call if arguments is UNSET else msgspec.structs.replace(call, arguments=arguments)


def _signature(call: ToolCall | ExpectedCall) -> str:
    if not call.arguments:
        return call.name
    if not isinstance(call.arguments, dict):
        return f"{call.name}({show(call.arguments)})"
    arguments = [f"{name}={_brief(value)}" for name, value in call.arguments.items()]
    return f"{call.name}({listing(arguments, 4)})"


def _brief(argument: Any) -> str:
    """The start of a long list or object says nothing, and takes the room of the other arguments."""
    shown = show(argument, 40)
    if shown.endswith("…") and isinstance(argument, list | tuple | dict):
        return "{…}" if isinstance(argument, dict) else "[…]"
    return shown


def _summary(calls: Sequence[NumberedCall], all_calls: Sequence[NumberedCall]) -> str:
    if not calls:
        return "called only ignored tools" if all_calls else "called no tools"
    runs = [(name, len(list(run))) for name, run in groupby(call.name for _, call in calls)]
    return "called " + listing([name if count == 1 else f"{name} ×{count}" for name, count in runs], 8)
