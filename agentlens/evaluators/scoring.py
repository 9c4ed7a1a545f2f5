"""A case's checks and one trace, to a scored trial."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from agentlens.core.records import Score, Trial, Turn
from agentlens.core.values import shorten
from agentlens.evaluators.base import CannotScore, Check, Outcome, Sample
from agentlens.evaluators.json_data import as_data, narrow_expected, not_json, pick, unfenced
from agentlens.evaluators.reasons import one_line, show
from agentlens.evaluators.text import Label

ATTEMPTS = 2


async def score_trial(
    checks: Sequence[Check],
    sample: Sample,
    case_id: str,
    repetition: int,
    min_score: float | None = None,
    known: Sequence[Score] = (),
) -> Trial:
    """Checks that have a score in `known` are not run again."""
    trace = sample.trace
    # A fault comes first, because an agent whose provider is down usually raises as well.
    if trace.fault is not None:
        return Trial(case_id, repetition, sample.input, trace, unscored=trace.fault)
    if trace.error is not None:
        reason = f"the agent failed: {' '.join(trace.error.split())}"
        zeros = tuple(_unanswered(check, sample.expected, reason) for check in checks)
        return Trial(case_id, repetition, sample.input, trace, False, 0.0, zeros)

    scores: list[Score] = []
    causes: list[str] = []
    by_name = {score.name: score for score in known}
    passed, earned, possible = True, 0.0, 0.0
    for check in checks:
        for _ in range(ATTEMPTS):
            try:
                score = by_name.get(check.name) or await _score_check(check, sample)
                break
            except CannotScore as error:
                cause = f"{check.name}: {error}"
            except (Exception, SystemExit) as error:
                cause = f"{check.name} crashed: {type(error).__name__}: {error}"
        else:
            causes.append(cause)
            continue
        scores.append(score)
        passed = passed and score.passed
        earned += check.weight * score.value
        possible += check.weight

    if causes and (passed or min_score is not None):
        unscored = shorten("; ".join(causes), 4000)
        return Trial(case_id, repetition, sample.input, trace, scores=tuple(scores), unscored=unscored)
    mean = earned / possible if possible else float(passed)
    passed = passed if min_score is None else round(mean, 12) >= min_score
    return Trial(case_id, repetition, sample.input, trace, passed, mean, tuple(scores))


async def _score_check(check: Check, sample: Sample) -> Score:
    if check.any_expected:
        return await _score_any_expected(check, sample)
    if check.turn is not None:
        return await _score_turns(check, sample)
    if check.in_file is not None:
        content = sample.trace.files.get(check.in_file, sample.files.get(check.in_file))
        if content is None:
            return _unanswered(check, sample.expected, f"there is no file {check.in_file}")
        sample = replace(sample, output=content)
    elif sample.trace.is_mixed and check.field is None and check.evaluator.reads_as_text:
        is_list = isinstance(sample.output, list)
        parts = "several messages or events" if is_list else f"the fields {show(list(sample.output))}"
        raise CannotScore(
            f"the output has {parts}, and not all of them need be the reply; name the one to check with `field:`"
        )
    if check.unfence:
        sample = replace(sample, output=unfenced(sample.output))
    if check.field is not None:
        data = as_data(sample.output)
        part = pick(data, check.field)
        if part is UNSET:
            found = not_json(sample.output) if data is UNSET else f"got {show(data)}"
            return _unanswered(check, sample.expected, f"no field {check.field}: {found}")
        sample = replace(sample, output=part, expected=narrow_expected(sample.expected, check.field), field=check.field)

    outcome = check.evaluator.evaluate(sample)
    if not isinstance(outcome, Outcome) and hasattr(outcome, "__await__"):
        outcome = await outcome
    if not isinstance(outcome, Outcome) or not 0 <= outcome.score <= 1:
        raise CannotScore(f"the evaluator returned {outcome!r}, not an Outcome with a score from 0 to 1")
    return _apply_options(check, outcome)


async def _score_any_expected(check: Check, sample: Sample) -> Score:
    """A negated check has to hold for every answer."""
    scores = []
    for answer in sample.expected:
        scores.append(await _score_check(replace(check, any_expected=False), replace(sample, expected=answer)))
        if scores[-1].passed != check.negate:
            return scores[-1]
    return (min if check.negate else max)(scores, key=lambda score: score.value)


async def _score_turns(check: Check, sample: Sample) -> Score:
    turns = list(enumerate(sample.trace.turns or [Turn(sample.input, sample.trace)], 1))
    if check.turn != "each" and not (turns := [(number, turn) for number, turn in turns if number == check.turn]):
        return _unanswered(check, sample.expected, f"the conversation ended before turn {check.turn}")
    scores = {}
    for number, turn in turns:
        narrowed = replace(sample, input=turn.message, output=turn.reply.output, trace=turn.reply)
        scores[number] = await _score_check(replace(check, turn=None), narrowed)
    number, worst = min(scores.items(), key=lambda each: (each[1].passed, each[1].value))
    mean = sum(score.value for score in scores.values()) / len(scores)
    return replace(worst, value=mean, reason=one_line(f"turn {number}: {worst.reason}"))


def _apply_options(check: Check, outcome: Outcome) -> Score:
    # Plugins may hand back numpy scalars, which cannot be stored.
    value, passed, reason, labels = float(outcome.score), bool(outcome.passed), outcome.reason, outcome.labels
    if check.negate:
        # Rounded so that 1 - 0.9 reaches a minimum of 0.1.
        value, passed, labels = round(1 - value, 12), not passed, None
    if check.min_score is not None:
        passed = value >= check.min_score
        reason = f"score {value:.3g} {'reaches' if passed else 'is below'} the minimum of {check.min_score:g}: {reason}"
    elif check.negate:
        reason = f"as required: {reason}" if passed else f"not allowed: {reason}"
    if check.field is not None:
        reason = f"{check.field}: {reason}"
    judged = check.evaluator.asks_a_judge and not check.evaluator.needs_rival
    return Score(check.name, value, passed, one_line(reason), labels, outcome.tools, judged)


def _unanswered(check: Check, expected: Any, reason: str) -> Score:
    """There was nothing to look at, which fails a negated check too."""
    labels = None
    if isinstance(check.evaluator, Label) and not check.negate:
        expected = expected[0] if check.any_expected else expected
        labels = check.evaluator.labels_without_answer(narrow_expected(expected, check.field))
    return Score(check.name, 0.0, False, one_line(reason), labels)
