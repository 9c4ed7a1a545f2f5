"""What an evaluator is: options, and a function from a sample to an outcome."""

from collections.abc import Awaitable, Mapping
from typing import Any, ClassVar, Protocol

from msgspec import UNSET, Struct

from agentlens.records import Trace


class CannotScore(Exception):
    """No opinion is possible, so the trial is neither a pass nor a fail."""


class Services(Protocol):
    """What the runner does for evaluators that reach outside this process."""

    async def call(self, function: str, arguments: Mapping[str, Any]) -> Any:
        """Call `module:function` in the candidate's environment with those of `arguments` that it names.

        Returns its result as JSON data. Raises CannotScore when it raises, crashes or hangs.
        """


class Sample(Struct, frozen=True):
    """What an evaluator looks at. `output` is already narrowed to the check's `field`."""

    input: Any
    output: Any
    trace: Trace
    services: Services
    expected: Any = UNSET
    metadata: Mapping[str, Any] = {}
    field: str | None = None
    """The path that `output` was picked by. A picked string is JSON data, not the agent's text."""


class Outcome(Struct, frozen=True):
    score: float
    passed: bool
    reason: str
    labels: tuple[str, str] | None = None
    tools: tuple[str, ...] = ()


class Evaluator(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A subclass's fields are its options in a suite. `__post_init__` may raise ValueError to refuse them."""

    shorthand: ClassVar[str | None] = None
    """The option that a bare value sets, as in `{contains: "1234"}`."""

    def evaluate(self, sample: Sample) -> Outcome | Awaitable[Outcome]:
        raise NotImplementedError

    def problem_with(self, expected: Any) -> str | None:
        """Why a case with this `expected` (UNSET when it has none) could never be scored."""
        return None


class Check(Struct, frozen=True):
    """An evaluator as one case uses it."""

    name: str
    """Unique within a case; its metric is `score.<name>`."""
    evaluator: Evaluator
    negate: bool = False
    field: str | None = None
    weight: float = 1.0
    min_score: float | None = None
