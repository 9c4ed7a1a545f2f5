"""Why a case broke: a failing trial beside a passing one."""

from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from agentlens.core.records import ToolCall, Trial
from agentlens.core.values import as_text, shorten
from agentlens.verdict.evidence import Evidence
from agentlens.verdict.model import Divergence, Explanation

_LONGEST_TEXT = 4000


def explain(evidence: Evidence, case: str) -> Explanation | None:
    study = evidence.study
    attempts = [trial for trial in evidence.trials_of(study.candidate, case) if not trial.passed]
    if not attempts:
        return None
    failing = next((trial for trial in attempts if trial.passed is False), attempts[0])
    earlier = (trial for side in (study.base, study.stored) if side for trial in evidence.trials_of(side, case))
    passing = next((trial for trial in earlier if trial.passed), None)
    error = failing.trace.error or (failing.unscored and f"unscored: {failing.unscored}")
    crashed = failing.trace.error or failing.trace.fault
    return Explanation(
        input=_excerpt(failing.input),
        failed_checks=() if crashed else failing.failed_checks,
        error=error,
        traceback=(failing.trace.traceback or failing.trace.printed)[-_LONGEST_TEXT:] if crashed else "",
        baseline_output=_excerpt(passing.trace.output) if passing else None,
        candidate_output=None if crashed else _excerpt(failing.trace.output),
        baseline_tools=tuple(call.name for call in passing.trace.tool_calls[:100]) if passing else (),
        candidate_tools=tuple(call.name for call in failing.trace.tool_calls[:100]),
        divergence=_first_divergence(passing, failing) if passing else None,
        truncated=failing.trace.truncated,
        reproduce=evidence.reproduce(case) if evidence.reproduce else None,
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
                if _request(was) != _request(now) or (with_result and was != now):
                    return Divergence(position=place, baseline=_short(was), candidate=_short(now))
    return None


def _request(call: ToolCall | None) -> tuple[str, Any] | None:
    return (call.name, call.arguments) if call else None


def _short(call: ToolCall | None) -> ToolCall | None:
    if call is None:
        return None
    arguments, result = (v if len(as_text(v)) <= _LONGEST_TEXT else _excerpt(v) for v in (call.arguments, call.result))
    return replace(call, arguments=arguments, result=result)


def _excerpt(value: Any) -> str:
    return shorten(as_text(value, indent=1), _LONGEST_TEXT)
