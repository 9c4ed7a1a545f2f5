"""A user's `module:function` as an evaluator."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import asdict

from agentlens.core.values import encode_written
from agentlens.evaluators.base import CannotScore, Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import show

OFFERED = ("input", "output", "expected", "trace", "metadata")
PASSING_SCORE = 0.5


class _Result(Struct, forbid_unknown_fields=True):
    """Unknown keys are refused, or `{"pass": False, "score": 0.9}` would pass."""

    score: float | None = None
    passed: bool | None = None
    reason: str | None = None


class UserFunction(Evaluator, frozen=True):
    function: str
    options: Mapping[str, Any] = {}

    def __post_init__(self) -> None:
        for name in OFFERED:
            if name in self.options:
                raise ValueError(f"`{name}` is already passed to {self.function}; call the option something else")

    def functions(self) -> tuple[str, ...]:
        return (self.function,)

    def reads_expected(self) -> bool:
        """It may. The runner asks once the function is loaded."""
        return True

    async def evaluate(self, sample: Sample) -> Outcome:
        arguments = {
            "input": sample.input,
            "output": sample.output,
            "expected": None if sample.expected is UNSET else sample.expected,
            # `asdict` keeps the keys that have their default, so the function can rely on all of them.
            "trace": asdict(sample.trace) | {"tool_calls": [asdict(call) for call in sample.trace.tool_calls]},
            "metadata": dict(sample.metadata),
            **self.options,
        }
        returned = await sample.services.call(self.function, msgspec.to_builtins(arguments, enc_hook=encode_written))
        outcome = self._interpret(returned, sample.output)
        if outcome is None:
            raise CannotScore(
                f"{self.function} returned {show(returned)}; "
                "return a bool, a number from 0 to 1, or a dict of `score`, `passed` and `reason`"
            )
        return outcome

    def _interpret(self, returned: Any, output: Any) -> Outcome | None:
        if isinstance(returned, Mapping):
            fields = returned
        else:
            fields = {"passed" if isinstance(returned, bool) else "score": returned}
        try:
            result = msgspec.convert(fields, _Result)
        except msgspec.ValidationError:
            return None
        score = result.passed if result.score is None else result.score
        if score is None or not 0 <= score <= 1:
            return None
        passed = score >= PASSING_SCORE if result.passed is None else result.passed
        reason = result.reason or f"{self.function} returned {show(returned)} for {show(output)}"
        return Outcome(float(score), passed, reason)
