"""What an opened case shows, as the data that `case.js` lays out. Lists of two are the baseline and the candidate."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from rapidfuzz.distance import Indel, Prefix

from agentlens.core.records import Score, Trial
from agentlens.core.values import as_text
from agentlens.report import view
from agentlens.report.escaping import printable
from agentlens.report.steps import Step, steps_of, tool_step
from agentlens.verdict.model import Divergence, Explanation

Detail = dict[str, Any]

_MOST_STEPS = 200
_MOST_CHECKS = 30
_SHORTEST_TEXT = 100
_LONGEST_NAME = 120
Marked = list[str]
"""A text in pieces, of which the second, fourth and so on are not on the other side."""
Pair = tuple[Step | None, Step | None]

_WORDS = re.compile(r"\w+|\s+|.")


def of_trials(before: Trial | None, after: Trial, divergence: Divergence | None, room: int) -> Detail:
    """`room` is about how many characters of each trial to keep."""
    old, new = steps_of(before.trace) if before else [], steps_of(after.trace)
    pairs = list(aligned(old, new))
    first = _first_difference(pairs) if before else None
    blamed = _place_of(pairs, divergence) if before and divergence else None
    most = min(_MOST_STEPS, room // _SHORTEST_TEXT)
    start = max(0, min((first or 0) - most // 2, len(pairs) - most))
    shown = pairs[start : start + most]
    limit = max(_SHORTEST_TEXT, room // (2 * len(shown) + 4))
    return {
        "input": excerpt(as_text(after.input, 1), room // 4),
        "sides": [before and _side(before, room // 4), _side(after, room // 4)],
        "outputs": marked(before and before.trace.output, after.trace.output, room // 4, indent=1),
        "steps": [_row(pair, limit) for pair in shown],
        "first": None if first is None else first - start,
        "blamed": None if blamed is None else blamed - start,
        "skipped": [start, len(pairs) - start - len(shown)],
    }


def of_explanation(why: Explanation, room: int) -> Detail:
    """A verdict alone has the tools' names, and the whole of only the call that differs."""
    compared = why.baseline_output is not None
    pairs = list(
        aligned(*([Step("tool", name) for name in side] for side in (why.baseline_tools, why.candidate_tools)))
    )
    blamed = None
    if (divergence := why.divergence) and (blamed := _place_of(pairs, divergence, by_name=True)) is not None:
        was, now = (call and tool_step(call) for call in (divergence.baseline, divergence.candidate))
        old, new = pairs[blamed]
        pairs[blamed] = (
            was if old and was and old.name == was.name else old,
            now if new and now and new.name == now.name else new,
        )
    failing = {
        "outcome": "failed",
        "problems": [excerpt(problem, room // 4) for problem in view.problems(why)],
        "log": excerpt(why.traceback, room),
    }
    return {
        "input": excerpt(why.input, room),
        "sides": [{"outcome": "passed"} if compared else None, failing],
        "outputs": marked(why.baseline_output, why.candidate_output, room),
        "steps": [_row(pair, room // 4) for pair in pairs],
        "first": _first_difference(pairs) if compared else None,
        "blamed": blamed,
        "skipped": [0, 0],
    }


def _side(trial: Trial, limit: int) -> Detail:
    trace = trial.trace
    checks = sorted(trial.scores, key=lambda score: score.passed)[:_MOST_CHECKS]
    log = "\n".join(filter(None, (trace.printed, trace.traceback)))
    return {
        "outcome": trial.outcome,
        "facts": " · ".join([f"trial {trial.repetition + 1}", *view.measured(trial)]),
        "problems": [excerpt(problem, limit) for problem in (trace.error or trial.unscored,) if problem],
        "checks": [] if trace.error else [_check(score, max(_SHORTEST_TEXT, limit // len(checks))) for score in checks],
        "log": excerpt("…" * (len(log) > limit) + log[-limit:], limit + 1),
    }


def _check(score: Score, limit: int) -> tuple[str, bool, str]:
    return excerpt(score.name, _LONGEST_NAME), score.passed, excerpt(score.reason, limit)


def _same(pair: Pair) -> bool:
    old, new = pair
    return old is not None and new is not None and old.substance == new.substance


def _first_difference(pairs: Sequence[Pair]) -> int | None:
    return next((place for place, pair in enumerate(pairs) if not _same(pair)), None)


def _place_of(pairs: Sequence[Pair], divergence: Divergence, by_name: bool = False) -> int | None:
    """The row of the call that the verdict names, which looks past differences that no check objects to."""
    if divergence.candidate:
        calls = [place for place, (_, new) in enumerate(pairs) if new and new.kind == "tool"]
        # Lined up, that call may prove to be one that both made, after one that the candidate left out.
        if (found := calls[divergence.position - 1 : divergence.position]) and not _same(pairs[found[0]]):
            return found[0]
        if by_name and divergence.baseline and divergence.baseline.name == divergence.candidate.name:
            return next(iter(found), None)
    missed = divergence.baseline and tool_step(divergence.baseline).identity
    differing = ((place, pair[0]) for place, pair in enumerate(pairs) if not _same(pair))
    return next((place for place, old in differing if old and old.identity == missed), None)


def _row(pair: Pair, limit: int) -> Detail:
    old, new = pair
    texts: list[Sequence[Marked | None]]
    if old and new and old.identity == new.identity:
        texts = [marked(old.request, new.request, limit), marked(old.result, new.result, limit)]
    else:
        texts = [[step and plain(getattr(step, part), limit) for step in pair] for part in ("request", "result")]
    cells = [step and _cell(step, request, result, limit) for step, request, result in zip(pair, *texts, strict=True)]
    return {"same": _same(pair), "cells": cells}


def _cell(step: Step, request: Marked | None, result: Marked | None, limit: int) -> Detail:
    error = step.error and excerpt(step.error, limit)
    shown = step._replace(
        name=excerpt(step.name, _LONGEST_NAME), request=request, result=result, error=error, system=()
    )
    return {field: value for field, value in shown._asdict().items() if value}


def excerpt(text: str, limit: int, start: int = 0) -> str:
    left_off = len(text) - start - limit
    before = f"[{start:,} equal characters] …" if start else ""
    return before + printable(text[start : start + limit]) + (f"… [{left_off:,} more characters]" * (left_off > 0))


def plain(value: Any, limit: int, indent: int | None = None) -> Marked | None:
    return None if value is None else [excerpt(as_text(value, indent), limit)]


def marked(before: Any, after: Any, limit: int, indent: int | None = None) -> tuple[Marked | None, Marked | None]:
    if before is None or after is None or before == after:
        return plain(before, limit, indent), plain(after, limit, indent)
    texts = as_text(before, indent), as_text(after, indent)
    # Where the limit would cut off the first difference, skip to it.
    equal = Prefix.similarity(*texts)
    start = equal - limit // 4 if equal > limit * 3 // 4 and max(map(len, texts)) > limit else 0
    old, new = (_WORDS.findall(excerpt(text, limit, start)) for text in texts)
    pieces: tuple[Marked, Marked] = [], []
    ends = [0, 0]
    for block in Indel.opcodes(old, new).as_matching_blocks():
        same = "".join(old[block.a : block.a + block.size])
        is_edge = block.a == block.b == 0 or (block.a + block.size, block.b + block.size) == (len(old), len(new))
        if is_edge or any(map(str.isalnum, same)):  # A shared space between changed words only makes confetti.
            for side, (words, place) in enumerate(((old, block.a), (new, block.b))):
                pieces[side].extend(("".join(words[ends[side] : place]), same))
                ends[side] = place + block.size
    return ["", *pieces[0]], ["", *pieces[1]]


def aligned(before: Sequence[Step], after: Sequence[Step]) -> Iterator[Pair]:
    """Equal steps are paired first, so that one extra call of a tool does not shift all its later calls."""
    for old, new, equal in _stretches(before, after, [[repr(s.substance) for s in side] for side in (before, after)]):
        if equal:
            yield from zip(old, new, strict=True)
            continue
        for was, now, _ in _stretches(old, new, [[step.identity for step in side] for side in (old, new)]):
            yield from zip_longest(was, now)


def _stretches(
    before: Sequence[Step], after: Sequence[Step], keys: list[list[str]]
) -> Iterator[tuple[Sequence[Step], Sequence[Step], bool]]:
    """Runs of steps that match, and those between them."""
    old = new = 0
    for block in Indel.opcodes(*keys).as_matching_blocks():
        yield before[old : block.a], after[new : block.b], False
        old, new = block.a + block.size, block.b + block.size
        yield before[block.a : old], after[block.b : new], True
