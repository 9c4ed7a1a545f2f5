"""What a run produces. These values are stored as JSON: a new field needs a default."""

from typing import Any

from msgspec import Struct


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: Any = None
    result: Any = None
    error: str | None = None


class Trace(Struct, frozen=True, omit_defaults=True):
    """What one run of the agent did. A measure that is None is unknown, not zero."""

    output: Any = None
    tool_calls: tuple[ToolCall, ...] = ()
    steps: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    error: str | None = None
    """The agent raised, crashed or timed out, which fails the trial."""
    fault: str | None = None
    """Something other than the agent went wrong, which leaves the trial unscored."""
    traceback: str = ""
    printed: str = ""


class Score(Struct, frozen=True, omit_defaults=True):
    """One check's opinion of one trial."""

    name: str
    value: float
    passed: bool
    reason: str
    labels: tuple[str, str] | None = None
    """The expected and the predicted class, for a confusion matrix."""


class Trial(Struct, frozen=True, omit_defaults=True):
    """One scored run of one case on one side."""

    case: str
    repetition: int
    input: Any
    trace: Trace
    passed: bool | None = None
    score: float | None = None
    scores: tuple[Score, ...] = ()
    unscored: str | None = None
    """Why `passed` and `score` are None."""
