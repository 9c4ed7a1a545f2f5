"""Verdicts made by the production code from trials held in memory."""

from pathlib import Path
from tempfile import NamedTemporaryFile

from agentlens.core.gates import USUAL_GATES, Acceptance, Gates
from agentlens.core.metrics import summarize
from agentlens.core.records import (
    CaseChanges,
    CaseRecord,
    CodeChange,
    Experiment,
    Facts,
    Mode,
    Score,
    ToolCall,
    Trace,
    Trial,
)
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import Observations
from agentlens.suite.load_gates import load_gates
from agentlens.verdict.decide import decide


def gates_from(text, metrics=None):
    with NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(text)
        file.flush()
        return load_gates(Path(file.name), metrics or {})


def trial(case, repetition, passed=True, **trace):
    return Trial(
        case, repetition, case, Trace(**trace), passed, float(passed), (Score("right", float(passed), passed, ""),)
    )


def paired(cases, before, after, gates, repetitions=8, **experiment):
    """`before` and `after` make a side's trial from a case's id and a repetition."""
    experiment = Experiment(**{"name": "run", "suite": "shop", "screening": 1, **experiment})
    base, candidate = Observations(experiment, len(cases)), Observations(experiment, len(cases))
    for side, make in ((base, before), (candidate, after)):
        for index, case in enumerate(cases):
            for made in (make(case.id, repetition) for repetition in range(repetitions)):
                side.add(index, made.repetition, made.passed, summarize(made))
    examples = {case.id: (before(case.id, 0), after(case.id, 0)) for case in cases[:300]}
    return Comparison(mode=Mode.PAIRED, cases=cases, gates=gates, candidate=candidate, base=base, examples=examples)


def failing_verdict(broken, text):
    """Every case breaks, and `text` is in every place that a user or a model controls."""

    def side(passed):
        trace = Trace(output=f"{text}{passed}", tool_calls=(ToolCall(f"{text}{passed}", {text: text}),))
        scores = (Score(f"check{text}", float(passed), passed, text),)
        return lambda case, repetition: Trial(case, repetition, text, trace, passed, float(passed), scores)

    cases = [CaseRecord(f"{text}{number}", file=f"{text}.yaml", line=1) for number in range(broken)]
    gates = Gates(gates=USUAL_GATES[1:], accept=(Acceptance(metric="steps", reason=text),), file=f"{text}.yaml")
    changes = CaseChanges(removed=(CaseRecord(text),), code=(CodeChange(text, text),))
    facts = Facts(changes=changes, command=("agentlens", "run"))
    return decide(paired(cases, side(True), side(False), gates, name=text, suite=f"s{text}", model=text, facts=facts))
