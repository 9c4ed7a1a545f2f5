import asyncio

import pytest
from msgspec import UNSET

from agentlens.core.records import Trace
from agentlens.evaluators.base import Check, Evaluator, Sample
from agentlens.evaluators.scoring import score_trial


@pytest.fixture(scope="session")
def trial():
    """Scores an output with some checks or bare evaluators. Other keywords are fields of the trace."""

    def run(checks, output=None, expected=UNSET, *, services=None, **trace):
        checks = [Check("check", check) if isinstance(check, Evaluator) else check for check in checks]
        sample = Sample("question", output, Trace(output, **trace), services, expected, {"source": "tests"})
        return asyncio.run(score_trial(checks, sample, "case", 0))

    return run


@pytest.fixture(scope="session")
def score(trial):
    def run(check, *args, **kwargs):
        scored = trial([check], *args, **kwargs)
        assert scored.unscored is None
        return scored.scores[0]

    return run
