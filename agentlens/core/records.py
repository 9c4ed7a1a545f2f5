"""What a run produces. These values are stored as JSON: a new field needs a default."""

import os
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field
from msgspec.structs import replace

from agentlens.core.gates import Acceptance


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
    """The answer alone."""
    reasoning: str = ""
    tools: tuple[str, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float = 0.0
    finish: str | None = None
    truncated: bool = False
    source: Source = "live"
    swapped: bool = False
    """The gateway put the model of --model in place of the agent's own."""

    @property
    def tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class Document(Struct, frozen=True, omit_defaults=True):
    """One that the agent retrieved."""

    text: str | None = None
    id: str | None = None
    source: str | None = None
    """The file or address that it is a part of."""


class StateChange(Struct, frozen=True, omit_defaults=True):
    path: tuple[str | int, ...]
    before: Any = UNSET
    after: Any = UNSET


class StateReading(Struct, frozen=True, omit_defaults=True):
    """What the suite's `state` function returned after the agent."""

    value: Any = None
    changes: tuple[StateChange, ...] | None = None
    """Since `setup`. None if the state was not read then."""
    before: Any = None
    """What the base's function read after `setup`, until it has been compared with the base's own start."""
    other_start: tuple[StateChange, ...] = ()
    """How the state after `setup` differed from that on the base."""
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
    timed_out: bool = False
    fault: str | None = None
    """Something other than the agent went wrong, which leaves the trial unscored."""
    caught: str | None = None
    """The last exception that the agent's own code caught. Only a second look and a confirmation watch for one."""
    unset: str | None = None
    """A credential that the agent's own code looked for in the environment, in vain."""
    traceback: str = ""
    printed: str = ""
    model_calls: tuple[ModelCall, ...] = ()
    agents: tuple[AgentCall, ...] = ()
    plumbing: tuple[str, ...] = ()
    """The names of the tools with which a framework ends a run or hands it over. They are not the agent's work."""
    tools_recorded: bool = False
    """The agent or its framework gave an account of all its tool calls, so they are known without the model's."""
    unseen: str | None = None
    """Why some of its model calls may be missing, and with them the tools that those asked for."""
    watched_tools: tuple[str, ...] = ()
    """With `unseen`: the tools whose calls were recorded where they ran, and so are known all the same."""
    unpriced: str | None = None
    """Why the cost is unknown, though the calls are not."""
    messages: tuple[Any, ...] = ()
    """The dialogue, if the agent or its framework returned one."""
    trajectory: str | None = None
    """Names its model's answers. A trial that replays all of another's has the same name: it is no new draw."""
    replays_left: int = 0
    """How many more stored trajectories of its case begin as it did, and have not been replayed on its side."""
    files: dict[str, str | None] = {}
    """What a command changed in its workspace; None for a file that it removed."""
    details: Any = None
    """Whatever else the agent reported, for the suite's own evaluators."""
    metrics: dict[str, float] = {}
    """The values of the suite's own metrics."""
    is_mixed: bool = False
    """The output is a mapping that may hold what the agent only read, such as documents, beside its reply."""
    context: tuple[Document, ...] | None = None
    """What the agent retrieved, in order. None if that could not be seen."""
    context_from_tools: bool = False
    """It is what the suite's `retrievers` returned, not what the agent reported."""
    state: StateReading | None = None
    former_state: StateReading | None = None
    """The same state as the base's `state` function reads it, where the change has edited it or `setup`."""
    turns: tuple["Turn", ...] = ()
    """Of a conversation. The other fields then add them up, and `output` is the last reply."""

    @property
    def truncated(self) -> bool:
        return any(call.truncated for call in self.model_calls)

    @property
    def asked_a_model(self) -> bool:
        """For an answer, not only for embeddings."""
        return any(call.api != "embeddings" for call in self.model_calls)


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
    judged: bool = False
    """A judge gave it, so a person may mark it right or wrong."""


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


class Failure(Struct, frozen=True, omit_defaults=True, gc=False):
    """How a trial failed. Texts are shortened."""

    checks: tuple[str, ...] = ()
    error: str | None = None
    caught: str | None = None
    reply: str | None = None
    """With the case's input taken out, so that one stock phrase looks the same in every case."""


class Summary(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a comparison reads of a trial. It is stored apart, so that comparing never loads every trace."""

    measures: dict[str, float] = {}
    labels: tuple[tuple[str, str, str], ...] = ()
    """Of each `label` check: its name, the expected class and the predicted one."""
    failure: Failure | None = None
    unscored: str | None = None
    called_model: bool = False
    replayed: bool = False
    """All its model answers came from a recording."""
    truncated: bool = False
    gap: str | None = None
    """Why its tokens or its cost are unknown, if they are."""
    model: str | None = None
    """The one that answered first."""
    trajectory: str | None = None
    replays_left: int = 0
    tools: tuple[str, ...] | None = None
    """The names of those that it called, if it passed and they are known."""


Finished = tuple[int, Trial, Summary]
"""A trial to store, with the id of its experiment."""


class OwnMetric(Struct, frozen=True, kw_only=True):
    """A number that the agent returns under `metrics`."""

    better: Literal["higher", "lower"]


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
    code: str | None = None
    """A fingerprint of the project's own code that its checks run, if that is known."""

    def is_same(self, other: "CaseRecord") -> bool:
        """Whether their trials can be compared. What either does not know counts as the same."""
        pairs = (self.fingerprint, other.fingerprint), (self.code, other.code)
        return all(ours == theirs or ours is None or theirs is None for ours, theirs in pairs)


class CodeChange(Struct, frozen=True):
    """An edit to the code that a check runs."""

    file: str
    diff: str


class CaseChanges(Struct, frozen=True, omit_defaults=True):
    added: tuple[str, ...] = ()
    removed: tuple[CaseRecord, ...] = ()
    changed: tuple[str, ...] = ()
    code: tuple[CodeChange, ...] = ()

    @classmethod
    def between(cls, before: Sequence[CaseRecord], after: Sequence[CaseRecord]) -> "CaseChanges":
        then, now = {case.id: case for case in before}, {case.id for case in after}
        return cls(
            added=tuple(case.id for case in after if case.id not in then),
            removed=tuple(case for case in before if case.id not in now),
            changed=tuple(case.id for case in after if case.id in then and not case.is_same(then[case.id])),
        )


class ModelCalls(Struct, frozen=True, kw_only=True):
    """The calls of agents, judges and simulated users, by who answered."""

    live: int = 0
    shared: int = 0
    replayed: int = 0
    saved_usd: Annotated[float, Meta(description="What the shared and replayed ones would have cost.")] = 0.0


class FirstDifference(Struct, frozen=True, kw_only=True):
    """Where a request left those that were stored. Texts are short, and secrets are masked."""

    after: str
    """What both have just before."""
    stored: str
    sent: str
    cases: int = 1


class Spend(Struct, frozen=True):
    trials: int = 0
    usd: float | None = None
    calls: ModelCalls = ModelCalls()
    replayed_trials: int = 0
    """Those of `trials` that replayed a trajectory wholly."""
    oldest_answer: str | None = None
    """When the oldest answer that a trajectory supplied was given."""
    first_difference: FirstDifference | None = None
    """The commonest, over the candidate's cases."""

    def __add__(self, other: "Spend") -> "Spend":
        usd = None if self.usd is None and other.usd is None else (self.usd or 0) + (other.usd or 0)
        calls = {name: getattr(self.calls, name) + getattr(other.calls, name) for name in ModelCalls.__struct_fields__}
        oldest = min(filter(None, (self.oldest_answer, other.oldest_answer)), default=None)
        difference = commonest(filter(None, (self.first_difference, other.first_difference)))
        replayed = self.replayed_trials + other.replayed_trials
        return Spend(self.trials + other.trials, usd, ModelCalls(**calls), replayed, oldest, difference)


def commonest(differences: Iterable[FirstDifference]) -> FirstDifference | None:
    alike: dict[tuple[str, str], FirstDifference] = {}
    for each in differences:
        known = alike.get((each.stored, each.sent))
        alike[each.stored, each.sent] = replace(known, cases=known.cases + each.cases) if known else each
    return max(alike.values(), key=lambda each: each.cases, default=None)


NoteKind = Literal[
    "first_commit",
    "new_suite",
    "base_cases_unknown",
    "base_accepted_as_broken",
    "base_out_of_reach",
    "gates_edited",
    "gates_of_other_suites",
    "no_stored_baseline",
    "stored_code_out_of_reach",
    "pairwise_ran_base",
    "pairwise_left_out",
    "scored_again",
    "not_in_stored_baseline",
    "not_scored_again",
    "not_run_again",
    "suite_borrowed",
    "ran_alone",
    "pairs_of_last_push",
    "shared_file",
    "started_without",
    "carried_from_change",
    "dependency_untested",
    "dependency_shared",
]


class Note(Struct, frozen=True, omit_defaults=True):
    """Something that a command met, and the reader should know. `verdict.notes` words it."""

    kind: NoteKind
    cases: tuple[str, ...] = ()
    cause: str = ""


class Mode(StrEnum):
    """What a candidate is compared with."""

    ALONE = "alone"
    PAIRED = "paired"
    """The base ran beside it."""
    SCREENED = "screened"
    """Stored trials pointed out the suspects, and the base ran to confirm them."""
    STORED = "stored"
    """It ran against stored trials, whose code could not be run again."""
    APART = "apart"
    """Another experiment, and neither ran with the other in mind."""


class Facts(Struct, kw_only=True, omit_defaults=True):
    """All that a comparison needs besides the trials and the gates. Numbers are ids of experiments."""

    mode: Mode = Mode.ALONE
    base_commit: str | None = None
    stored: int | None = None
    rescored: int | None = None
    """Holds the stored baseline's trials, scored again, of the cases whose checks have changed since."""
    remembered: tuple[int, ...] = ()
    """Those that memory was read from, where no stored baseline was named. The newest is first."""
    base_tree: str | None = None
    solo: int | None = None
    """Holds the candidate's further trials alone."""
    copied_from: int | None = None
    """An earlier check of the same code, whose trials this one began with."""
    first_checked: str | None = None
    """With `copied_from`: when those trials ran."""
    previous: int | None = None
    """The branch's last check."""
    broke_before: tuple[str, ...] = ()
    """The cases that broke in it."""
    broken: tuple[str, ...] = ()
    """The cases that this check confirmed, for the branch's next."""
    is_clear: bool = False
    """It looked into every failure, and found no break or fall."""
    rechecked: int | None = None
    """Ran the open cases of two separate experiments again, in pairs."""
    other_cases: int = 0
    """How many the other shards have."""
    suites: int = 1
    """How many were checked together, this one included. They share the chance of a false alarm equally."""
    changes: CaseChanges = CaseChanges()
    accepted_before: tuple[Acceptance, ...] = ()
    """The `accept` entries that the base had already, and that therefore no longer count."""
    notes: list[Note] = []
    written: tuple[str, ...] = ()
    """Files that its trials wrote where a later run could read them."""
    command: tuple[str, ...] = ()
    """With `--case ID`, it runs one case again."""
    spend: Spend = Spend()
    stopped: str | None = None
    """Why the planned trials did not all run."""


_SAME_RUN = {
    "commit": "the commit",
    "changes": "the uncommitted code",
    "suite_fingerprint": "the suite",
    "choice": "the choice of cases",
    "settings": "an env file, or --install,",
    "model": "the model",
    "screening": "the number of repetitions",
}


class Experiment(Struct, kw_only=True):
    """One side's run of one suite."""

    id: int = 0
    name: str
    suite: str
    role: str = ""
    """`candidate` or `base` in a check, `solo` beside one, `run`, or `baseline` for a run that was to be marked."""
    created_at: str = ""
    complete: bool = False
    shard: tuple[int, int] | None = None
    commit: str | None = None
    branch: str | None = None
    subject: str | None = None
    """Of the commit, or the title of its pull request."""
    dirty: bool = False
    changes: str | None = None
    """A fingerprint of the uncommitted changes."""
    tree: str | None = None
    """Git's name for its files, committed or not. A squash merge or a rebase can leave it the same."""
    carried: str | None = None
    """A fingerprint of the ignored files that the suite carries or leaves out, if any."""
    identity: str | None = None
    """Of a check: a fingerprint of all that could change its trials, on either side."""
    sound: bool = True
    """False if it ended without a verdict, so that later checks learn nothing from it."""
    expendable: bool = False
    """A check or `drift` stored it under a default name, so the store may remove it once it is of no more use."""
    suite_path: str | None = None
    """From the top of the repository."""
    directory: str | None = None
    """Where the command ran, from the top of the repository."""
    suite_fingerprint: str | None = None
    selection: bool = False
    """Only some of the suite's cases ran."""
    choice: str | None = None
    """A fingerprint of the cases that --case and --tag chose, if any."""
    settings: str | None = None
    """A fingerprint of what the agent was given from outside git, if anything."""
    agent: str | None = None
    model: str | None = None
    model_override: str | None = None
    environment: dict[str, str] = {}
    metrics: dict[str, OwnMetric] = {}
    screening: int | None = None
    """The repetitions that every case was due."""
    rounds: int | None = None
    """The repetitions that every case had. Later ones went to suspects."""
    paired_with: int | None = None
    """The base's experiment, which ran beside this one."""
    facts: Facts = field(default_factory=Facts)

    @property
    def suite_as_typed(self) -> str | None:
        """The suite's path from where the command ran."""
        return self.suite_path and os.path.relpath(self.suite_path, self.directory)

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for experiments on the same code and model."""
        return self.commit or self.id, self.changes, self.model

    def difference(self, other: "Experiment") -> str | None:
        """What keeps the two from being parts of one run, as shards are, or a run and its resumption."""
        return next((what for name, what in _SAME_RUN.items() if getattr(self, name) != getattr(other, name)), None)
