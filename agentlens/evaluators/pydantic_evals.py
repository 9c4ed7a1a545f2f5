"""Evaluators in the datasets of pydantic-evals that none of ours decides alike."""

from typing import Any

from agentlens.core.values import as_text
from agentlens.evaluators.base import Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import show

TYPES = {kind.__name__: kind for kind in (str, int, float, bool, dict, list)}


class OutputType(Evaluator, frozen=True, kw_only=True):
    """Unlike a JSON Schema, it takes a text for a text, whatever that holds."""

    type_name: str

    def evaluate(self, sample: Sample) -> Outcome:
        passed = isinstance(sample.output, TYPES[self.type_name])
        return Outcome(float(passed), passed, f"{show(sample.output)} is {'a' if passed else 'no'} {self.type_name}")


class HasPart(Evaluator, frozen=True, kw_only=True):
    """A piece of a text, an entry of a list, or a key or some items of a mapping."""

    part: Any
    ignore_case: bool = False
    as_strings: bool = False

    def evaluate(self, sample: Sample) -> Outcome:
        passed = self._is_in(sample.output)
        finding = "found" if passed else "did not find"
        return Outcome(float(passed), passed, f"{finding} {show(self.part)} in {show(sample.output)}")

    def _is_in(self, output: Any) -> bool:
        if self.as_strings or (isinstance(output, str) and isinstance(self.part, str)):
            fold = str.lower if self.ignore_case else str
            return fold(as_text(self.part)) in fold(as_text(output))
        if isinstance(output, dict) and isinstance(self.part, dict):
            return all(key in output and output[key] == value for key, value in self.part.items())
        return isinstance(output, dict | list) and self.part in list(output)
