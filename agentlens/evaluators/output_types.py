"""The type of an output, which a dataset's own evaluators may ask for."""

from agentlens.evaluators.base import Evaluator, Outcome, Sample
from agentlens.evaluators.reasons import show

TYPES = {kind.__name__: kind for kind in (str, int, float, bool, dict, list)}


class OutputType(Evaluator, frozen=True, kw_only=True):
    """Unlike a JSON Schema, it takes a text for a text, whatever that holds."""

    type_name: str

    def evaluate(self, sample: Sample) -> Outcome:
        passed = isinstance(sample.output, TYPES[self.type_name])
        return Outcome(float(passed), passed, f"{show(sample.output)} is {'a' if passed else 'no'} {self.type_name}")
