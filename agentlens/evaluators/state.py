"""The state that the agent has left, as the suite's `state` function read it."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, ClassVar

from msgspec import UNSET

from agentlens.core.records import StateChange, StateReading
from agentlens.evaluators.base import CannotScore, Check, Evaluator, Outcome, Sample, refusal
from agentlens.evaluators.json_data import Step, format_path, parse_path
from agentlens.evaluators.matching import is_rule, mismatches, validate_rules
from agentlens.evaluators.reasons import findings, show

_IF_MEANT = "If that is meant, add `accept: [{state: changed}]` to the gates file"


class State(Evaluator, frozen=True, kw_only=True):
    """The state holds the value. A mapping may have further keys, at any depth."""

    shorthand: ClassVar[str | None] = "value"
    reads_state: ClassVar[bool] = True

    value: Any = UNSET
    may_change: tuple[str, ...] | None = None
    """If given, all that `value` and these paths do not name must be as it was after `setup`."""

    def __post_init__(self) -> None:
        for path in self.may_change or ():
            parse_path(path)
        if self.value is not UNSET:
            self._wanted(UNSET)

    def problem_with(self, expected: Any) -> str | None:
        return refusal(self._wanted, expected)

    def problem_in(self, check: Check) -> str | None:
        if check.field or check.in_file or check.turn or check.unfence:
            return (
                "it looks at the end state, so `field`, `in_file`, `turn` and `unfence` do not apply; "
                "if the state has such a key, put the state under `value`"
            )
        return None

    def reads_changes(self) -> bool:
        return self.may_change is not None

    def evaluate(self, sample: Sample) -> Outcome:
        state, former, wanted = sample.trace.state, sample.trace.former_state, self._wanted(sample.expected)
        if state is None:
            raise CannotScore("the state is unknown, since no `state` function read it in this trial")
        if problems := self._problems(state, wanted):
            return Outcome(0.0, False, problems)
        if former and former.error:
            raise CannotScore(f"this change edits the hooks, and the base's `state` raises {former.error}. {_IF_MEANT}")
        if former and (problems := self._problems(former, wanted)):
            return Outcome(0.0, False, f"{problems} (read by the base's `state` function, which this change edits)")
        if former and (moved := [each for each in former.other_start if self._could_help(each, wanted)]):
            raise CannotScore(
                f"this change edits the hooks so that the case starts from another state than on the base: "
                f"{findings(map(_describe, moved))}. {_IF_MEANT}"
            )
        found = [] if wanted is UNSET else [f"the state holds {show(wanted)}"]
        return Outcome(1.0, True, ", and ".join(found + ["nothing else changed"] * self.reads_changes()))

    def _could_help(self, change: StateChange, wanted: Any) -> bool:
        """Whether starting with this difference could let a broken agent pass. A further row or column cannot."""
        if wanted is not UNSET and _named_at(wanted, change.path) is not UNSET:
            return True
        allowed = [parse_path(path) for path in self.may_change or ()]
        return self.reads_changes() and change.before is not UNSET and any(_unasked(change, UNSET, allowed))

    def _wanted(self, expected: Any) -> Any:
        """UNSET when the check is only about changes."""
        wanted = expected if self.value is UNSET else self.value
        if self.reads_changes() and self.value is UNSET and not isinstance(expected, Mapping):
            return UNSET
        if wanted is UNSET:
            raise ValueError("there is no state to look for: give the case an `expected`, or the evaluator a `value`")
        if wanted == {} and not self.reads_changes():
            raise ValueError("every mapping holds `{}`; to require that nothing changed, write `may_change: []`")
        validate_rules(wanted)
        return wanted

    def _problems(self, reading: StateReading, wanted: Any) -> str:
        wrong = () if wanted is UNSET else mismatches(reading.value, wanted, extra_keys=True)
        if self.may_change is None:
            return findings(wrong)
        if reading.changes is None:
            raise CannotScore("the changes are unknown, since the `state` function gave no result before the agent ran")
        allowed = [parse_path(path) for path in self.may_change]
        unasked = (part for change in reading.changes for part in _unasked(change, wanted, allowed))
        return findings(chain(wrong, map(_describe, unasked)))


def _unasked(change: StateChange, wanted: Any, allowed: list[tuple[Step, ...]]) -> Iterator[StateChange]:
    """The parts of a change that neither the wanted value nor an allowed path names."""
    path = change.path
    along = [each for each in allowed if all(a == "*" or str(a) == str(b) for a, b in zip(each, path, strict=False))]
    named = _named_at(wanted, path)
    if any(len(each) <= len(path) for each in along) or (named is not UNSET and _parts(named) is None):
        return
    added = _parts(change.after)
    if added is None or (named is UNSET and not (along and added)):
        if named is UNSET:  # Otherwise the value itself is reported as wrong.
            yield change
        return
    for step, part in added.items():
        yield from _unasked(StateChange((*path, step), after=part), wanted, allowed)


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) and not is_rule(value) else None


def _named_at(wanted: Any, path: tuple[Step, ...]) -> Any:
    """What is wanted there. A rule speaks for all that lies beneath it, and a list for its own length."""
    for step in path:
        if (parts := _parts(wanted)) is None:
            break
        wanted = parts.get(step, UNSET if isinstance(wanted, Mapping) else None)
    return wanted


def _describe(change: StateChange) -> str:
    place = format_path(change.path) or "the state"
    if change.before is UNSET:
        return f"{place} was added ({show(change.after)})"
    if change.after is UNSET:
        return f"{place} was removed ({show(change.before)})"
    return f"{place} changed from {show(change.before)} to {show(change.after)}"
