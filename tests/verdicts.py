"""Verdicts made by the production code from trials held in memory."""

from agentlens.core.gates import Acceptance, Gate, Gates
from agentlens.core.records import CaseRecord, Experiment, Score, ToolCall, Trace, Trial
from agentlens.stats.observations import Observations
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import CaseChanges, Evidence, Policy, new_study


def failing_verdict(broken, text):
    """Every case breaks, and `text` is in every place that a user or a model controls."""
    cases = [CaseRecord(f"{text}{number}", file=f"{text}.yaml", line=1) for number in range(broken)]
    policy = Policy(Gates(gates=(Gate(name="case_regressions", max=0),)), (Acceptance(metric="steps", reason=text),))
    changes = CaseChanges(removed=(text,))
    study = new_study(cases, policy, changes)
    study.base, study.screening = Observations(broken), 1

    def trial(side, case, repetition=0):
        passed = side is study.base
        trace = Trace(output=f"{text}{passed}", tool_calls=(ToolCall(f"{text}{passed}", {text: text}),))
        scores = (Score(f"check{text}", float(passed), passed, text),)
        return Trial(case, repetition, text, trace, passed, float(passed), scores)

    for side in (study.base, study.candidate):
        for index, case in enumerate(cases):
            for repetition in range(8):
                made = trial(side, case.id, repetition)
                side.add(index, repetition, made.passed, made.measures())
    experiment = Experiment(name=text, suite=f"s{text}", model=text)
    return decide(
        Evidence(
            cases=cases,
            study=study,
            policy=policy,
            candidate=experiment,
            baseline=experiment,
            changes=changes,
            trials_of=lambda side, case: [trial(side, case)] if case else [],
            reproduce=lambda case: f"agentlens run --case {case}",
        )
    )
