"""The one check of a case that is a test of the project's own."""

from agentlens.core.junit import PASSED
from agentlens.evaluators.base import Check, Evaluator, Outcome, Sample


class Passes(Evaluator, frozen=True):
    def evaluate(self, sample: Sample) -> Outcome:
        passed = sample.output == PASSED
        return Outcome(float(passed), passed, " ".join(str(sample.output).removeprefix("failed: ").split()))


CHECKS = (Check("test", Passes()),)
