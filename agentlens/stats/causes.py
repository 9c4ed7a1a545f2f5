"""Why cases fail on both sides, where no break could show in them."""

import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from agentlens.core.records import Failure
from agentlens.core.values import in_general
from agentlens.stats.arrays import Mask
from agentlens.stats.comparison import Comparison

_STOCK_SHARE = 0.85
"""Of the suite. An agent that gives one wrong reply to so much of it is not answering."""
_LEAST_STOCK_REPLIES = 3
_EXCUSE = re.compile(r"sorry|apolog|unavailable|error|went wrong|try again|not (set|configured)", re.I)


class Cause(NamedTuple):
    kind: Literal["error", "caught", "stock_reply", "checks", "excused"]
    text: str
    cases: list[int]

    @property
    def is_breakdown(self) -> bool:
        """Unlike a wrong answer, it says nothing of what the agent can do."""
        return self.kind in ("error", "caught", "stock_reply")


def never_passing(comparison: Comparison) -> Mask:
    """Cases that fail on both sides, or on the only one."""
    passes, trials = comparison.candidate.tally()
    never: Mask = (passes == 0) & (trials > 0)
    if comparison.base or comparison.stored:
        passes, trials = comparison.baseline_tally()
        never &= (passes == 0) & (trials > 0)
    return never


def causes_of(comparison: Comparison, cases: Mask) -> list[Cause]:
    """The most common first."""
    sides = [side for side in (comparison.candidate, comparison.base, comparison.stored) if side]
    indexes = np.flatnonzero(cases).tolist()
    replies = Counter(comparison.candidate.last_failure(case).reply for case in indexes)
    most_alike = max(_STOCK_SHARE * comparison.counted.sum(), _LEAST_STOCK_REPLIES)

    def cause(case: int) -> Cause:
        failures = [side.last_failure(case) for side in sides if case in side.failures][:2] or [Failure()]
        reply, asked_no_model = failures[0].reply, not comparison.candidate.called_model[case]
        is_repeated = reply is not None and replies[reply] >= _LEAST_STOCK_REPLIES
        if not comparison.counted[case]:
            return Cause("excused", "", [])
        if error := next((each.error for each in failures if each.error), None):
            return Cause("error", error, [])
        if (caught := next((each.caught for each in failures if each.caught), None)) and (
            asked_no_model or is_repeated
        ):
            return Cause("caught", caught, [])
        is_excuse = asked_no_model and is_repeated and _EXCUSE.search(reply or "")
        if reply is not None and (not reply or is_excuse or replies[reply] >= most_alike):
            return Cause("stock_reply", reply, [])
        return Cause("checks", ", ".join(failures[0].checks), [])

    found: dict[tuple[str, str], Cause] = {}
    for case in indexes:
        own = cause(case)
        key = own.kind, own.text if own.kind == "checks" else in_general(own.text)
        found.setdefault(key, own).cases.append(case)
    return sorted(found.values(), key=lambda each: -len(each.cases))


def newly_failing_pairs(comparison: Comparison, suspects: Mask, width: int) -> Mask:
    """Pairs in which the base broke down too, in a way that the screening never showed."""
    base, candidate, screening = comparison.base, comparison.candidate, comparison.screening
    assert base
    pairs = np.zeros((len(suspects), width), dtype=bool)
    later = [
        (case, repetition, failure)
        for case in np.flatnonzero(suspects).tolist()
        for repetition, failure in base.failures.get(case, {}).items()
        if repetition >= screening and (other := candidate.failures.get(case, {}).get(repetition))
        if failure.error or failure.caught or (failure.reply is not None and failure.reply == other.reply)
    ]
    if later:
        errors, replies = set(), set()
        for side in (base, candidate):
            for failure in (each for case in side.failures.values() for at, each in case.items() if at < screening):
                errors.add(side is base and in_general(failure.error or ""))
                replies.add(failure.reply)
        for case, repetition, failure in later:
            is_known = in_general(failure.error) in errors if failure.error else failure.reply in replies
            pairs[case, repetition] = not is_known
    return pairs
