"""promptfoo's assertions, as one evaluator, for those that no other decides in the same way."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from agentlens.evaluators.base import Evaluator, Outcome, Sample

JUDGED_TYPES = ("llm-rubric", "factuality", "model-graded-factuality", "model-graded-closedqa", "g-eval")
SCRIPT_TYPES = ("python", "javascript")
WITHOUT_VALUE = ("is-json", "contains-json", "latency", "cost", "is-refusal", "assert-set")


class Script(Struct, frozen=True, kw_only=True):
    file: Path
    function: str | None = None


class Service(Struct, frozen=True, kw_only=True):
    request: Annotated[Mapping[str, Any], Meta(description="Its `url`, `method`, `headers` and `body`.")]
    transform: str | Script | None = None
    validate_status: str | Script | None = None


class Assertion(Evaluator, frozen=True, kw_only=True):
    type: str
    value: Any = None
    threshold: float | None = None
    transform: str | Script | None = None
    script: Annotated[Script, Meta(description="The assertion's code, or the provider that judges.")] | None = None
    config: Mapping[str, Any] = {}
    model: Annotated[str, Meta(description="The one that judges or embeds.")] | None = None
    params: Mapping[str, Any] = {}
    service: Annotated[Service, Meta(description="The HTTP service that judges.")] | None = None
    rubric_prompt: Annotated[Any, Meta(description="What an `llm-rubric` asks: a template, or messages.")] = None

    def __post_init__(self) -> None:
        from agentlens.evaluators.promptfoo.assertions import TYPES

        if self.kind not in TYPES:
            raise ValueError(f"`{self.type}` is not one of promptfoo's assertions that AgentLens knows")
        needed = {
            "value": not (
                self.kind in WITHOUT_VALUE or self.rubric_prompt or (self.script and self.kind in SCRIPT_TYPES)
            ),
            "threshold": self.kind in ("latency", "cost"),
            "model": self.kind == "similar",
        }
        for option in filter(needed.get, needed):
            if getattr(self, option) is None:
                raise ValueError(f"`{self.type}` needs a `{option}`")

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")


class Member(Assertion, frozen=True, kw_only=True):
    weight: Annotated[float, Meta(ge=0)] = 1.0


class Promptfoo(Assertion, frozen=True, kw_only=True):
    """One of promptfoo's assertions, as `import promptfoo` writes it."""

    members: Annotated[tuple[Member, ...], Meta(description="Of an `assert-set`.")] = ()
    decides_by_score: Annotated[bool, Meta(description="Its score counts towards the case's `min_score`.")] = False

    def functions(self) -> tuple[str, ...]:
        from agentlens.worker.scripts import ATTEMPT

        parts = (self, *self.members)
        return (ATTEMPT,) * any(
            each.transform or each.script or each.service or each.kind in SCRIPT_TYPES for each in parts
        )

    def models(self) -> tuple[str | None, ...]:
        parts = (self, *self.members)
        asking = (each for each in parts if each.kind in (*JUDGED_TYPES, "similar"))
        return tuple(each.model for each in asking if not (each.script or each.service))

    async def evaluate(self, sample: Sample) -> Outcome:
        from agentlens.evaluators.promptfoo.assertions import outcome_of

        return await outcome_of(self, sample)
