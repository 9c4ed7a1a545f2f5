"""The table of metrics. Gates, statistics and reports all follow from it, so a new metric is one more row."""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from agentlens.core.gates import AmountBounds, Bounds, Margin, RateBounds, RateMargin
from agentlens.core.records import Failure, OwnMetric, Summary, Trace, Trial
from agentlens.core.values import as_text, shorten


class Metric(NamedTuple):
    name: str
    unit: Literal["share", "score", "count", "tokens", "usd", "ms", "own"]
    of_trial: Callable[[Trial], float | None] | None = None
    """None for a metric that is no mean of the trials' values."""
    better: Literal["higher", "lower"] = "higher"
    margin: Margin | None = None
    tail_of: str | None = None
    """The metric whose 95th percentile this is."""

    @property
    def is_rate(self) -> bool:
        """Whether it runs from 0 to 1."""
        return self.unit in ("share", "score")

    @property
    def is_effort(self) -> bool:
        """Whether it counts the agent's work, which unlike its time does not depend on the machine."""
        return self.better == "lower" and self.unit in ("count", "tokens", "usd")

    @property
    def formats(self) -> tuple[type[Bounds], type[Margin]]:
        """Of its gates and its margin."""
        return (RateBounds, RateMargin) if self.is_rate else (Bounds if self.unit == "own" else AmountBounds, Margin)


PASS_RATE, SCORE, F1, COST, LATENCY = "pass_rate", "score", "f1", "cost_usd", "latency_ms"
PER_CHECK = {SCORE: Metric(SCORE, "score"), F1: Metric(F1, "score")}
"""These are written `score.<check>`."""

BUILT_IN = {
    metric.name: metric
    for metric in (
        Metric(PASS_RATE, "share"),
        Metric(SCORE, "score", lambda trial: trial.score),
        Metric("steps", "count", lambda trial: trial.trace.steps, "lower", Margin(pct=10)),
        Metric("tokens", "tokens", lambda trial: trial.trace.tokens, "lower", Margin(pct=10)),
        Metric(COST, "usd", lambda trial: trial.trace.cost_usd, "lower", Margin(pct=10)),
        Metric(LATENCY, "ms", lambda trial: trial.trace.latency_ms, "lower", Margin(pct=10, absolute=50)),
        Metric("latency_p95_ms", "ms", better="lower", tail_of=LATENCY),
    )
}
_MEASURED = [(name, metric.of_trial) for name, metric in BUILT_IN.items() if metric.of_trial]


def check_of(name: str) -> str | None:
    family, _, check = name.partition(".")
    return check if check and family in PER_CHECK else None


def find_metric(name: str, own: Mapping[str, OwnMetric]) -> Metric | None:
    """`own` are those that the suite declares."""
    if name in own:
        return Metric(name, "own", better=own[name].better)
    return PER_CHECK[name.partition(".")[0]]._replace(name=name) if check_of(name) else BUILT_IN.get(name)


def measures(trial: Trial) -> dict[str, float]:
    """The trial's value of each metric that it has one for."""
    if trial.score is None:
        return {}
    found = {name: value for name, read in _MEASURED if (value := read(trial)) is not None and math.isfinite(value)}
    for score in trial.scores:
        found[f"{SCORE}.{score.name}"] = score.value
    found.update(trial.trace.metrics)
    return found


def summarize(trial: Trial) -> Summary:
    trace = trial.trace
    return Summary(
        measures(trial),
        labels=tuple([(score.name, *score.labels) for score in trial.scores if score.labels]),
        failure=_failure(trial) if trial.passed is False else None,
        unscored=trial.unscored and shorten(trial.unscored, 4000),
        called_model=bool(trace.model_calls),
        replayed=bool(trace.model_calls) and all(call.source == "replayed" for call in trace.model_calls),
        truncated=bool(trace.model_calls) and trace.truncated,
        gap=(trace.unseen or trace.unpriced) if trace.cost_usd is None or trace.tokens is None else None,
        model=trace.model_calls[0].model if trace.model_calls else None,
        trajectory=trace.trajectory,
        replays_left=trace.replays_left,
        tools=_tools(trace) if trial.passed else None,
    )


def _tools(trace: Trace) -> tuple[str, ...] | None:
    if trace.unseen and not trace.tools_recorded:
        return None
    return (
        tuple(sorted({call.name for call in trace.tool_calls}.difference(trace.plumbing))) if trace.tool_calls else ()
    )


def _failure(trial: Trial) -> Failure:
    trace, checks = trial.trace, tuple(score.name for score in trial.failed_checks)
    if trace.error:
        return Failure(checks, error=shorten(trace.error, 300))
    # An agent that works through files, or returns nothing, says nothing by its reply.
    reply = None if trace.output is None or trace.files else as_text(trace.output).strip()
    if reply and isinstance(trial.input, str) and len(trial.input) > 1:
        reply = reply.replace(trial.input, "…")
    caught = trace.caught or (f"{trace.unset} is not set" if trace.unset and not trace.model_calls else None)
    return Failure(checks, caught=caught and shorten(caught, 300), reply=reply and shorten(reply, 160))
