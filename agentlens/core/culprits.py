"""What `blame` finds. These values are part of the JSON reports: a new field needs a default."""

from typing import Annotated

from msgspec import Meta, Struct

from agentlens.core.records import ModelCalls, Spend


class Culprit(Struct, frozen=True, kw_only=True):
    """Changed lines that break a case, alone or with the others of their cause."""

    case: str
    file: Annotated[str, Meta(description="From the top of the repository.")]
    line: Annotated[int, Meta(description="Its first changed line in the candidate; for a removal, the next line.")]
    last_line: int
    diff: Annotated[str, Meta(description="Its lines after `-` and `+`, shortened and with secrets masked.")]
    is_deleted: Annotated[bool, Meta(description="The candidate has no such file.")] = False
    cause: Annotated[int, Meta(description="From 1. The culprits of one cause break the case only together.")] = 1
    certainty: Annotated[float, Meta(description="The chance, going by the runs, that its cause is right.")]
    passes: Annotated[int, Meta(description="Of the runs of the base with only its cause applied.")]
    runs: int


class Blame(Struct, frozen=True, kw_only=True):
    """The JSON report of `blame`."""

    schema_version: int = 1
    culprits: tuple[Culprit, ...] = ()
    case: str
    summary: str
    is_complete: Annotated[bool, Meta(description="Without the culprits, the change was shown to pass.")] = False
    base: str | None = None
    hunks: int = 0
    trials: Annotated[int, Meta(description="Agent runs.")] = 0
    replayed_trials: Annotated[int, Meta(description="Those that cost no model call, though they made some.")] = 0
    spent_usd: float | None = None
    model_calls: ModelCalls = ModelCalls()

    @property
    def spend(self) -> Spend:
        return Spend(self.trials, self.spent_usd, self.model_calls, self.replayed_trials)
