"""The verdict. Encoded as JSON, this is the report, so a new field needs a default."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentlens.core.culprits import Culprit
from agentlens.core.gates import Acceptance
from agentlens.core.metrics import find_metric
from agentlens.core.records import CodeChange, ModelCalls, Score, ToolCall

SCHEMA_VERSION = 1

MetricStatus = Literal["regression", "improvement", "unchanged"]
CaseStatus = Literal["regressed", "improved", "flaky", "unconfirmed", "unchanged"]
Topic = Literal["unprotected", "checks", "behaviour", "accepted", "routine"]
BROKEN: tuple[CaseStatus, ...] = ("regressed", "unconfirmed")


class MetricNote(StrEnum):
    """Why a visible change is not a regression, or that it was accepted."""

    NONE = ""
    ACCEPTED = "accepted"
    NOT_CONFIRMED = "not confirmed"
    WITHIN_MARGIN = "within margin"


class CaseNote(StrEnum):
    NONE = ""
    ACCEPTED = "accepted"
    EXPECTED_FAILURE = "expected to fail"
    UNEXPECTED_PASS = "expected to fail, but passed"
    NEVER_SCORED = "never scored on the candidate"
    CANNOT_TELL = "noise or an outage would look the same"
    UNPROTECTED = "fails on both sides"
    CHECK_BROKE = "a check that held on the base now fails"
    OBSERVED_ONLY = "observed only, not confirmed"
    DRIFTED = "passed in the stored baseline, but now fails on the base too"


class ExperimentRow(Struct, frozen=True, kw_only=True):
    """One of the two experiments."""

    name: str
    commit: str | None
    id: int | None = None
    dirty: bool = False
    model: str | None = None
    trials: int = 0
    unscored: int = 0


class MetricRow(Struct, frozen=True, kw_only=True):
    """A mean per trial on each side, and the change with its 95% interval."""

    name: Annotated[str, Meta(description="The metric, with its scope in brackets if that is a part of the suite.")]
    scope: str = ""
    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    delta_pct: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    status: MetricStatus = "unchanged"
    better: Literal["higher", "lower"] = "higher"
    cases: int = 0
    note: MetricNote = MetricNote.NONE

    @property
    def metric(self) -> str:
        return self.name.removesuffix(f"[{self.scope}]") if self.scope else self.name

    @property
    def possible_interval(self) -> tuple[float | None, float | None]:
        """The interval as far as the baseline can move: a built-in metric stays above 0, and a rate below 1."""
        known = find_metric(self.metric, {})
        if not known or self.baseline is None or self.ci_low is None or self.ci_high is None:
            return self.ci_low, self.ci_high
        return max(self.ci_low, -self.baseline), min(self.ci_high, 1 - self.baseline) if known.is_rate else self.ci_high


class Divergence(Struct, frozen=True, kw_only=True):
    """The first tool call that differs; null on a side that made no such call."""

    position: Annotated[int, Meta(description="Among the candidate's calls, from 1.")]
    baseline: ToolCall | None
    candidate: ToolCall | None


class Explanation(Struct, frozen=True, kw_only=True):
    """A failing trial of the candidate, beside a passing one of the baseline. Long values are shortened."""

    input: str
    failed_checks: tuple[Score, ...]
    error: str | None
    traceback: str
    baseline_output: str | None
    candidate_output: str | None
    baseline_tools: tuple[str, ...]
    candidate_tools: tuple[str, ...]
    divergence: Divergence | None
    lead_up: Annotated[Divergence | None, Meta(description="An earlier call whose result is of another kind.")] = None
    reproduce: str | None
    truncated: Annotated[bool, Meta(description="A token limit cut the model's answer short.")] = False


class CaseRow(Struct, frozen=True, kw_only=True, gc=False):
    """A case's pass rate on each side, over all of its scored trials, and the change with its 95% interval."""

    id: str
    baseline: float | None
    candidate: float | None
    delta: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    status: CaseStatus = "unchanged"
    baseline_trials: int = 0
    candidate_trials: int = 0
    basis: Annotated[
        Literal["rounds", "confirmation", "stored"],
        Meta(description="The trials behind the figures: full rounds, those plus confirmation runs, or stored ones."),
    ] = "rounds"
    note: CaseNote = CaseNote.NONE
    excused: Annotated[bool, Meta(description="Accepted or expected to fail, so no gate counts it.")] = False
    tags: tuple[str, ...] = ()
    file: str | None = None
    line: int | None = None
    why: Explanation | None = None

    @property
    def is_doubtful(self) -> bool:
        """It may have broken, but the evidence cannot block."""
        return self.note in (CaseNote.NEVER_SCORED, CaseNote.CANNOT_TELL)

    @property
    def is_fixed(self) -> bool:
        """Proven, as a break must be."""
        return self.status == "improved" and self.note is CaseNote.NONE


class GateRow(Struct, frozen=True, kw_only=True):
    name: str
    rule: str
    actual: float | None
    status: Literal["pass", "fail", "skip"]
    reason: str
    kind: Literal["counter", "level", "change"] = "level"
    metric: Annotated[str, Meta(description="The metric or counter, without its scope.")] = ""


class UnprotectedGroup(Struct, frozen=True, kw_only=True):
    """Cases that fail on both sides in the same way."""

    kind: Literal["error", "caught", "stock_reply", "checks", "excused"]
    cause: Annotated[str, Meta(description="The error, the caught exception, the reply, or the failed checks.")]
    cases: tuple[str, ...]


class ToolChange(Struct, frozen=True, kw_only=True):
    """A tool that only one side calls, in cases that pass on both. It blocks nothing."""

    tool: str
    called_by: Literal["baseline", "candidate"]
    cases: tuple[str, ...]


class TagRow(Struct, frozen=True, kw_only=True):
    """The pass rate of the cases with a tag, as a gate on it reads it."""

    tag: str
    baseline: float | None
    candidate: float | None


class Classification(Struct, frozen=True, kw_only=True):
    """How a `label` check fared on the candidate."""

    name: str
    accuracy: float
    f1: Annotated[float, Meta(description="The mean of each expected label's F1.")]
    confusion: Annotated[dict[str, dict[str, int]], Meta(description="Trials by expected, then predicted label.")]


class Reliability(Struct, frozen=True, kw_only=True):
    """The candidate's chance to pass a case in at least one of k tries (pass@k), and in all of them (pass^k)."""

    k: int
    pass_at_k: float
    pass_all_k: float


class RunRow(Struct, frozen=True):
    """One of the runs that `drift` looked at."""

    experiment: int
    commit: str | None
    dirty: bool
    created_at: str


class FallRow(Struct, frozen=True):
    """A pass rate that `drift` found to have fallen, and the two runs between which it most likely did."""

    case: Annotated[str | None, Meta(description="Null for the suite, without the cases that are named.")]
    before: float
    after: float
    last_before: RunRow
    first_after: RunRow


class Reused(Struct, frozen=True, kw_only=True):
    stored_trials: Annotated[int, Meta(description="The base's and its ancestors', which steered the runs.")] = 0
    replayed_trials: Annotated[int, Meta(description="Of `trials`: those that got only stored answers.")] = 0
    oldest: Annotated[str | None, Meta(description="When the oldest of all that was reused ran.")] = None
    same_as: Annotated[int | None, Meta(description="An earlier check of the same code, whose trials stand.")] = None


class Verdict(Struct, frozen=True, kw_only=True):
    """AgentLens's JSON report."""

    schema_version: int = SCHEMA_VERSION
    passed: bool
    exit_code: Literal[0, 1, 2, 3]
    summary: str
    error: Annotated[str | None, Meta(description="With exit code 2 or 3: the cause and the ways out.")] = None
    skipped: Annotated[bool, Meta(description="The change touched no watched path, so nothing ran.")] = False
    suite: str = ""
    trials: Annotated[int, Meta(description="Agent runs executed for this report.")] = 0
    spent_usd: Annotated[float | None, Meta(description="What those runs cost, where it is known.")] = None
    model_calls: ModelCalls = ModelCalls()
    reused: Reused = Reused()
    baseline: ExperimentRow | None = None
    candidate: ExperimentRow | None = None
    notes: tuple[str, ...] = ()
    notes_by_topic: Annotated[dict[Topic, tuple[str, ...]], Meta(description="Those of `notes` that have one.")] = {}
    metrics: tuple[MetricRow, ...] = ()
    gates: tuple[GateRow, ...] = ()
    cases: tuple[CaseRow, ...] = ()
    protected_cases: Annotated[int | None, Meta(description="In how many cases a break could show.")] = None
    unprotected_cases: Annotated[tuple[str, ...], Meta(description="Those that fail on both sides.")] = ()
    unprotected_groups: tuple[UnprotectedGroup, ...] = ()
    added_cases: tuple[str, ...] = ()
    removed_cases: tuple[str, ...] = ()
    changed_cases: tuple[str, ...] = ()
    changed_code: tuple[CodeChange, ...] = ()
    tags: tuple[TagRow, ...] = ()
    classifications: tuple[Classification, ...] = ()
    reliability: tuple[Reliability, ...] = ()
    falls: tuple[FallRow, ...] = ()
    tool_changes: tuple[ToolChange, ...] = ()
    directory: Annotated[str | None, Meta(description="Where the command ran, from the top of the repository.")] = None
    gates_file: Annotated[str | None, Meta(description="From `directory`.")] = None
    to_accept: Annotated[tuple[Acceptance, ...], Meta(description="The entries for what blocked.")] = ()
    failing_after_accept: Annotated[tuple[str, ...], Meta(description="The gates that fail even with those.")] = ()
    culprits: Annotated[tuple[Culprit, ...], Meta(description="With --blame: the lines that broke each case.")] = ()


class CombinedVerdict(Struct, frozen=True, kw_only=True):
    """AgentLens's JSON report on a list or a folder of suites."""

    schema_version: int = SCHEMA_VERSION
    passed: bool
    exit_code: Literal[0, 1, 2, 3]
    summary: str
    error: Annotated[str | None, Meta(description="With exit code 2 or 3: the causes, in short.")] = None
    skipped: Annotated[bool, Meta(description="The change touched no watched path, so nothing ran.")] = False
    trials: Annotated[int, Meta(description="Agent runs executed for this report.")] = 0
    spent_usd: Annotated[float | None, Meta(description="What those runs cost, where it is known.")] = None
    notes: tuple[str, ...] = ()
    removed_suites: Annotated[tuple[str, ...], Meta(description="Those that only the base's folder has.")] = ()
    to_accept: Annotated[tuple[Acceptance, ...], Meta(description="The entries for the removals that block.")] = ()
    suites: tuple[Verdict, ...]


AnyVerdict = Verdict | CombinedVerdict


def suites_of(verdict: AnyVerdict) -> tuple[Verdict, ...]:
    return verdict.suites if isinstance(verdict, CombinedVerdict) else (verdict,)


def no_verdict(message: str, exit_code: Any, suite: str = "") -> Verdict:
    """The report of a command that stopped before it could compare anything."""
    summary = "The check could not start." if exit_code == 2 else "No verdict."
    return Verdict(passed=False, exit_code=exit_code, summary=summary, error=message, suite=suite)
