"""What a run produces. These values are stored as JSON: a new field needs a default."""

import os
from typing import Any, Literal

from msgspec import Struct


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: Any = None
    result: Any = None
    error: str | None = None
    agent: int | None = None
    """The place in `Trace.agents` of the sub-agent that made it."""
    only_asked: bool = False
    """The gateway saw the model ask for it, but no worker saw it run."""


class AgentCall(Struct, frozen=True, omit_defaults=True):
    name: str
    parent: int | None = None
    """The place in `Trace.agents` of the one that it ran inside."""


Source = Literal["live", "shared", "replayed"]


class ModelCall(Struct, frozen=True, omit_defaults=True, kw_only=True):
    api: str
    model: str
    messages: list[Any] = []
    """Those that the trial's previous call did not already send."""
    text: str = ""
    tools: tuple[str, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float = 0.0
    finish: str | None = None
    truncated: bool = False
    source: Source = "live"

    @property
    def tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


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
    model_calls: tuple[ModelCall, ...] = ()
    agents: tuple[AgentCall, ...] = ()
    files: dict[str, str | None] = {}
    """What a command changed in its workspace; None for a file that it removed."""
    details: Any = None
    """Whatever else the agent reported, for the suite's own evaluators."""
    turns: tuple["Turn", ...] = ()
    """Of a conversation. The other fields then add them up, and `output` is the last reply."""

    @property
    def truncated(self) -> bool:
        return any(call.truncated for call in self.model_calls)


class Turn(Struct, frozen=True):
    message: Any
    reply: Trace
    model_calls: int = 0
    """How many of the conversation's it made. They are kept there, not in `reply`."""


class Score(Struct, frozen=True, omit_defaults=True):
    """One check's opinion of one trial."""

    name: str
    value: float
    passed: bool
    reason: str
    labels: tuple[str, str] | None = None
    """The expected and the predicted class, for a confusion matrix."""
    tools: tuple[str, ...] = ()
    """The tools that a failed check objects to, so that a report can look past the others."""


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
    situation: str | None = None
    """A fingerprint of the files, mocks and further turns that the case gave the agent, if any."""

    @property
    def outcome(self) -> Literal["passed", "failed", "unscored"]:
        return "unscored" if self.passed is None else "passed" if self.passed else "failed"

    @property
    def failed_checks(self) -> tuple[Score, ...]:
        return tuple(score for score in self.scores if not score.passed)

    def measures(self) -> dict[str, float]:
        """The trial's value of each metric but the pass rate."""
        if self.score is None:
            return {}
        trace = self.trace
        used = {
            "steps": trace.steps,
            "tokens": trace.tokens,
            "cost_usd": trace.cost_usd,
            "latency_ms": trace.latency_ms,
        }
        return {
            "score": self.score,
            **{f"score.{score.name}": score.value for score in self.scores},
            **{name: amount for name, amount in used.items() if amount is not None},
        }


class CaseRecord(Struct, frozen=True, omit_defaults=True):
    """What an experiment remembers of a case."""

    id: str
    fingerprint: str | None = None
    """Of its input and expectations. None for results made elsewhere."""
    tags: tuple[str, ...] = ()
    group: str | None = None
    expected_failure: bool = False
    file: str | None = None
    line: int | None = None


class Experiment(Struct, kw_only=True):
    """One side's run of one suite."""

    id: int = 0
    name: str
    suite: str
    role: str = ""
    """`candidate` or `base` in a check, `run`, or `baseline` for a run that was to be marked."""
    created_at: str = ""
    complete: bool = False
    stopped: bool = False
    """Every case may have run, but a budget ended it before the planner did."""
    shard: tuple[int, int] | None = None
    commit: str | None = None
    dirty: bool = False
    changes: str | None = None
    """A fingerprint of the uncommitted changes."""
    suite_path: str | None = None
    """From the top of the repository."""
    directory: str | None = None
    """Where the command ran, from the top of the repository."""
    suite_fingerprint: str | None = None
    selection: bool = False
    """Only some of the suite's cases ran."""
    agent: str | None = None
    model: str | None = None
    model_override: str | None = None
    environment: dict[str, str] = {}
    screening: int | None = None
    rounds: int | None = None
    """The repetitions that every case had, where `check` gave some cases more."""
    paired_with: int | None = None
    """The baseline experiment that ran beside this one."""

    @property
    def suite_as_typed(self) -> str | None:
        """The suite's path from where the command ran."""
        return self.suite_path and os.path.relpath(self.suite_path, self.directory)

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for experiments on the same code and model."""
        return self.commit or self.id, self.changes, self.model
