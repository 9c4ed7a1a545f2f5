"""What an evaluator is: options, and a function from a sample to an outcome."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from msgspec import UNSET, Struct

from agentlens.core.records import Trace

Read = TypeVar("Read")


class CannotScore(Exception):
    """No opinion is possible, so the trial is neither a pass nor a fail."""


class Question(NamedTuple):
    """For a judge."""

    messages: list[dict[str, Any]]
    schema: Mapping[str, Any]
    model: str | None
    params: Mapping[str, Any]


class Finished(NamedTuple):
    failure: str | None
    printed: str


class Services(Protocol):
    """What the runner does for evaluators that reach outside this process."""

    async def call(self, function: str, arguments: Mapping[str, Any]) -> Any:
        """Call `module:function` in the candidate's environment with those of `arguments` that it names.

        Returns its result as JSON data. Raises CannotScore when it raises, crashes or hangs.
        """

    async def judge(self, question: Question, read: Callable[[str], Read]) -> Read:
        """`read` turns the reply into a verdict, or raises CannotScore."""

    async def embed(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text. Raises CannotScore."""

    async def ask_service(self, request: Mapping[str, Any], variables: Mapping[str, Any]) -> tuple[int, str]:
        """The status and body with which an HTTP judge answers. The variables fill in the request's templates."""

    async def run(self, argv: Sequence[str]) -> Finished:
        """Run a command in the trial's workspace."""

    @property
    def rival(self) -> Trace | None:
        """The other side's run of the same case, for an evaluator that `needs_rival`."""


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
    files: Mapping[str, str] = {}
    """What the workspace started with."""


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

    reads_as_text: ClassVar[bool] = False
    """Whether it takes all of the output for what the agent said."""
    asks_a_judge: ClassVar[bool] = False
    needs_rival: ClassVar[bool] = False
    needs_usual_output: ClassVar[bool] = False
    reads_state: ClassVar[bool] = False

    def evaluate(self, sample: Sample) -> Outcome | Awaitable[Outcome]:
        raise NotImplementedError

    def functions(self) -> tuple[str, ...]:
        """Those that it may give to `Services.call`."""
        return ()

    def models(self) -> tuple[str | None, ...]:
        """Those that it may ask. None stands for the suite's judge."""
        return (getattr(self, "model", None),) if self.asks_a_judge else ()

    def problem_with(self, expected: Any) -> str | None:
        """Why a case with this `expected` (UNSET when it has none) could never be scored."""
        return None

    def problem_in(self, check: "Check") -> str | None:
        """Why it cannot honour the options that every check has."""
        return None

    def reads_changes(self) -> bool:
        """Whether the state must be read before the agent runs, too."""
        return False

    def reads_context(self) -> bool:
        """Whether it may look at the retrieved context. A user's own code is taken to."""
        return bool(self.functions()) or not type(self).__module__.startswith("agentlens.")

    def reads_expected(self) -> bool:
        """Whether it looks at a case's `expected`. A plugin is taken to, unless it overrides this."""
        return not type(self).__module__.startswith("agentlens.") or self.problem_with(UNSET) is not None


def overruled(option: str, is_set: bool, check: "Check") -> str | None:
    if is_set and check.min_score is not None:
        return f"`min_score` decides in place of `{option}`; keep only one of them"
    return None


def refusal(read: Callable[[Any], object], expected: Any) -> str | None:
    try:
        read(expected)
    except (ValueError, CannotScore) as error:
        return str(error)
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
    in_file: str | None = None
    turn: int | str | None = None
    unfence: bool = False
    any_expected: bool = False
    """The case's `expected` lists several right answers, of which one is enough."""
