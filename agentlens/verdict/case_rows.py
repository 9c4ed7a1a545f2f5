"""Each case's status, and why it broke: a failing trial beside a passing one."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from msgspec.json import encode
from msgspec.structs import replace

from agentlens.core.media import without_files
from agentlens.core.records import CaseRecord, Mode, ToolCall, Trial
from agentlens.core.values import as_text, encode_written, shorten
from agentlens.stats.cases import examine_cases, lost_ground
from agentlens.stats.causes import never_passing
from agentlens.stats.comparison import Comparison
from agentlens.stats.intervals import Interval, paired_case_interval, unpaired_case_interval
from agentlens.stats.observations import FAILED, PASSED, Observations
from agentlens.verdict.model import BROKEN, CaseNote, CaseRow, CaseStatus, Divergence, Explanation

_LONGEST_TEXT = 4000
_NOTES = tuple(CaseNote)


def case_rows(comparison: Comparison) -> tuple[CaseRow, ...]:
    alone = comparison.mode is Mode.ALONE
    rows = list(_one_sided(comparison.cases, comparison.candidate) if alone else _compared(comparison))
    if comparison.recheck:
        fresh = {row.id: _rechecked(row) for row in _compared(comparison.recheck) if row.baseline_trials}
        rows = [fresh.get(row.id, row) for row in rows]
    for index in np.flatnonzero(~comparison.counted & ~comparison.fails_on_recheck).tolist():
        note = CaseNote.UNEXPECTED_PASS if rows[index].candidate == 1 else CaseNote.EXPECTED_FAILURE
        note = CaseNote.ACCEPTED if comparison.accepts_case(rows[index].id) else note
        rows[index] = replace(rows[index], excused=True, note=note)
    for index, row in enumerate(rows):
        if row.id in comparison.examples and (alone or row.status in BROKEN):
            command = comparison.facts.command
            reproduce = shlex.join([*command, "--case", row.id]) if command else None
            rows[index] = replace(row, why=_explanation(*comparison.examples[row.id], reproduce))
    return tuple(rows)


def _one_sided(cases: Sequence[CaseRecord], side: Observations) -> Iterator[CaseRow]:
    for case, (passes, trials) in zip(cases, np.column_stack(side.tally()).tolist(), strict=True):
        yield CaseRow(
            id=case.id,
            baseline=None,
            candidate=passes / trials if trials else None,
            status="flaky" if 0 < passes < trials else "unchanged",
            candidate_trials=trials,
            tags=case.tags,
            file=case.file,
            line=case.line,
        )


def _compared(comparison: Comparison) -> Iterator[CaseRow]:
    cases, found = comparison.cases, examine_cases(comparison)
    nothing = Observations(comparison.candidate.experiment, len(cases))
    base, stored = comparison.base or nothing, comparison.stored or nothing
    width = comparison.candidate.outcomes().shape[1]
    before, after = base.outcomes(width), comparison.candidate.outcomes(width)
    live = (base.tally()[1] > 0) | (comparison.stored is None)
    base_passes, base_trials = comparison.baseline_tally()
    passes, trials = comparison.candidate.tally()
    pairs = [
        ((before == PASSED) & (after == FAILED)).sum(axis=1),
        ((before == FAILED) & (after == PASSED)).sum(axis=1),
        ((before == after) & (after >= FAILED)).sum(axis=1),
    ]
    all_paired = (sum(pairs) == trials) & (trials == base_trials)

    rose = (base_trials > 0) & (base_passes == 0) & (trials > 0) & (passes == trials)
    noisy = ((base_passes > 0) & (base_passes < base_trials)) | ((passes > 0) & (passes < trials))
    noisy |= (trials > 0) & lost_ground(base, comparison.candidate, None, None)
    noisy |= (trials > 0) & lost_ground(stored, comparison.candidate, None, None) & ~comparison.drifted()
    noisy |= rose & comparison.among(comparison.known_flaky)
    statuses = np.select(
        [found.regressed, found.undecided, found.improved | (rose & ~noisy), noisy],
        ["regressed", "unconfirmed", "improved", "flaky"],
        "unchanged",
    )
    noted = {
        CaseNote.NEVER_SCORED: (trials == 0) & found.undecided,
        CaseNote.CANNOT_TELL: found.doubtful,
        CaseNote.CHECK_BROKE: (found.regressed | found.undecided) & (base_passes == 0),
        CaseNote.OBSERVED_ONLY: (statuses == "improved") & ~found.improved,
        CaseNote.DRIFTED: comparison.drifted() & (passes == 0),
        CaseNote.UNPROTECTED: never_passing(comparison),
    }
    notes = np.select(list(noted.values()), list(map(_NOTES.index, noted)), _NOTES.index(CaseNote.NONE))
    deeper = comparison.candidate.depth() > (comparison.rounds() or width)
    columns = np.column_stack((base_passes, base_trials, passes, trials, *pairs, all_paired, live, deeper, notes))
    for case, status, numbers in zip(cases, statuses.tolist(), columns.tolist(), strict=True):
        yield _row(case, status, *numbers)


def _row(case: CaseRecord, status: CaseStatus, *numbers: int) -> CaseRow:
    base_passes, base_trials, passes, trials, worse, better, same, all_paired, live, deeper, note = numbers
    before, after = base_passes / base_trials if base_trials else None, passes / trials if trials else None
    interval: Interval | None = None
    if base_trials and trials:
        interval = paired_case_interval(worse, better, same) if all_paired else unpaired_case_interval(*numbers[:4])
    return CaseRow(
        id=case.id,
        baseline=before,
        candidate=after,
        delta=None if before is None or after is None else after - before,
        ci_low=interval and interval.low,
        ci_high=interval and interval.high,
        status=status,
        baseline_trials=base_trials,
        candidate_trials=trials,
        basis="stored" if not live else "confirmation" if deeper else "rounds",
        note=_NOTES[note],
        tags=case.tags,
        file=case.file,
        line=case.line,
    )


def _rechecked(row: CaseRow) -> CaseRow:
    """The stored trials showed a fall. Short of a confirmed one, it was the base's own, or noise."""
    row = replace(row, basis="confirmation")
    if row.baseline == row.candidate == 0 and row.status not in BROKEN:
        return replace(row, note=CaseNote.DRIFTED)
    return row if row.status in BROKEN else replace(row, status="flaky", note=CaseNote.NONE)


def _explanation(passing: Trial | None, failing: Trial, reproduce: str | None) -> Explanation:
    error = failing.trace.error or (failing.unscored and f"unscored: {failing.unscored}")
    crashed = failing.trace.error or failing.trace.fault
    divergence = _first_divergence(passing, failing) if passing else None
    return Explanation(
        input=_excerpt(failing.input),
        failed_checks=() if crashed else failing.failed_checks,
        error=error,
        traceback=(failing.trace.traceback or failing.trace.printed)[-_LONGEST_TEXT:] if crashed else "",
        baseline_output=_excerpt(passing.trace.output) if passing else None,
        candidate_output=None if crashed else _excerpt(failing.trace.output),
        baseline_tools=tuple(call.name for call in passing.trace.tool_calls[:100]) if passing else (),
        candidate_tools=tuple(call.name for call in failing.trace.tool_calls[:100]),
        divergence=divergence,
        lead_up=_lead_up(passing, failing, divergence.position) if passing and divergence else None,
        truncated=failing.trace.truncated,
        reproduce=reproduce,
    )


def _first_divergence(before: Trial, after: Trial) -> Divergence | None:
    """The first call with another name or arguments; failing that, the first with another result.

    Where a check names the tools at fault, only their calls count: a model's harmless detours differ in every run.
    """
    at_fault = {tool for score in after.failed_checks for tool in score.tools}
    for tools in (at_fault, None) if at_fault else (None,):
        old, new = (
            [(place, call) for place, call in enumerate(trial.trace.tool_calls, 1) if not tools or call.name in tools]
            for trial in (before, after)
        )
        for with_result in (False, True):
            for (_, was), (place, now) in zip_longest(old, new, fillvalue=(len(after.trace.tool_calls) + 1, None)):
                if _request(was) != _request(now) or (with_result and _answer(was) != _answer(now)):
                    return Divergence(position=place, baseline=_short(was), candidate=_short(now))
    return None


def _lead_up(before: Trial, after: Trial, position: int) -> Divergence | None:
    """Before `position`, the first call that both sides made alike, and that gave another kind of result."""
    for place, was, now in zip(range(1, position), before.trace.tool_calls, after.trace.tool_calls, strict=False):
        if _request(was) != _request(now):
            break
        if (bool(was.error), _kind(was.result)) != (bool(now.error), _kind(now.result)):
            return Divergence(position=place, baseline=_short(was), candidate=_short(now))
    return None


def _kind(result: Any) -> object:
    """Without texts and numbers, since ids and times differ in every run."""
    if isinstance(result, dict):
        return {key: value if isinstance(value, bool) else None for key, value in result.items()}
    return bool(result) if isinstance(result, bool | list) else result is None


def _request(call: ToolCall | None) -> bytes | None:
    """As JSON, since Python takes `true` for 1."""
    return encode((call.name, call.arguments), enc_hook=encode_written, order="sorted") if call else None


def _answer(call: ToolCall | None) -> bytes | None:
    return encode((call.result, call.error), enc_hook=encode_written, order="sorted") if call else None


def _short(call: ToolCall | None) -> ToolCall | None:
    if call is None:
        return None
    arguments, result = (v if len(as_text(v)) <= _LONGEST_TEXT else _excerpt(v) for v in (call.arguments, call.result))
    return replace(call, arguments=arguments, result=result)


def _excerpt(value: Any) -> str:
    return shorten(without_files(as_text(value, indent=1)), _LONGEST_TEXT)
