"""Evaluators of how a trial ran, whatever it said."""

from typing import ClassVar

from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import listing, show


class NoError(Evaluator, frozen=True, kw_only=True):
    tools: bool = False
    """Also fail when a tool raised, even if the agent recovered."""

    def evaluate(self, sample: Sample) -> Outcome:
        trace = sample.trace
        if trace.error is not None:
            return Outcome(0.0, False, f"the agent failed: {trace.error}")
        if self.tools and (failed := [call for call in trace.tool_calls if call.error is not None]):
            return Outcome(0.0, False, listing([f"{call.name} raised {show(call.error)}" for call in failed]))
        return Outcome(1.0, True, "finished without an error")


class Budget(Evaluator, frozen=True, kw_only=True):
    shorthand: ClassVar[str | None] = "limit"
    measure: ClassVar[str]
    """The attribute of the trace."""
    wording: ClassVar[str]

    limit: float

    def __post_init__(self) -> None:
        if not self.limit >= 0:
            raise ValueError("`limit` must be 0 or more")

    def evaluate(self, sample: Sample) -> Outcome:
        used = getattr(sample.trace, self.measure)
        if used is None:
            raise CannotScore(
                f'`{self.measure}` is unknown; have the agent return {{"output": ..., "{self.measure}": ...}}, '
                "or remove this check"
            )
        # A sum of prices such as 0.1 + 0.2 must not exceed 0.3.
        passed = round(used, 12) <= self.limit
        relation = "within" if passed else "over"
        return Outcome(float(passed), passed, f"{self.wording.format(used)}, {relation} the limit of {self.limit:.10g}")


class MaxSteps(Budget, frozen=True, kw_only=True):
    measure = "steps"
    wording = "step count is {}"


class MaxLatency(Budget, frozen=True, kw_only=True):
    measure = "latency_ms"
    wording = "took {:.1f} ms"


class MaxCost(Budget, frozen=True, kw_only=True):
    measure = "cost_usd"
    wording = "cost {:.6g} USD"
