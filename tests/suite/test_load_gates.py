import pytest

from agentlens.core.gates import (
    Acceptance,
    AmountBounds,
    CasePassesRule,
    CounterRule,
    Gate,
    Gates,
    Margin,
    RateBounds,
    RateMargin,
)
from agentlens.suite.load_gates import check_gates_fit


def test_every_key_reaches_the_gates(folder):
    assert folder.gates("""
        regressions: {max: 0}
        pass_rate:
          - {min: .9}
          - {min_delta: -0.02, interval: true, tag: billing}
        f1.label: {min: 0.8}
        cost_usd: {max_delta_pct: +20, on_missing: skip}
        case_passes: {min: 2, of: 3}
        margins: {latency_ms: {pct: 10, absolute: 100}, score.label: {absolute: 0.01}}
        accept:
          - {metric: cost_usd, reason: larger model}
          - {case: 12}
          - {baseline: broken}
    """) == Gates(
        gates=(
            Gate("regressions", CounterRule(max=0), "gates.yaml:1"),
            Gate("pass_rate", RateBounds(min=0.9), "gates.yaml:3"),
            Gate("pass_rate", RateBounds(min_delta=-0.02, interval=True, tag="billing"), "gates.yaml:4"),
            Gate("f1.label", RateBounds(min=0.8), "gates.yaml:5"),
            Gate("cost_usd", AmountBounds(max_delta_pct=20, on_missing="skip"), "gates.yaml:6"),
            Gate("case_passes", CasePassesRule(min=2, of=3), "gates.yaml:7"),
        ),
        margins={"latency_ms": Margin(pct=10, absolute=100), "score.label": RateMargin(absolute=0.01)},
        accept=(
            Acceptance(metric="cost_usd", reason="larger model"),
            Acceptance(case="12"),
            Acceptance(baseline="broken"),
        ),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "the file is empty"),
        ("accept: []", "the file has no gates"),
        ("passrate: {min: 1}", "Did you mean `pass_rate`?"),
        ("scores.label: {min: 1}", "Did you mean `score.label`"),
        ("pass_rate:", "no bound"),
        ("pass_rate: []", "no bound"),
        ("pass_rate: {tag: a}", "no bound"),
        ("pass_rate: 0.9", "write a mapping"),
        ("pass_rate: {min: 90}", "90% is 0.9"),
        ("score.label: {min_delta: -5}", "5 points are 0.05"),
        ("steps: {min: 3, max: 2}", "`min` is above `max`"),
        ("steps: {min_delta_pct: 3, max_delta_pct: 2}", "`min_delta_pct` is above `max_delta_pct`"),
        ("steps: {max: 3, interval: true}", "`interval` applies to a change"),
        ("steps: {max: -1}", "at least 0"),
        ("steps: {max: .nan}", "write a number"),
        ("steps: {max: NaN}", "write a number"),
        ("steps: {max: 1e999}", "write a number"),
        ("steps: {max_delta_pct: 20%}", "as a plain number"),
        ("steps: {max: 1, on_missing: skp}", "Did you mean `skip`?"),
        ("regressions: {max: 0.5}", "write a whole number"),
        ("regressions: {max: 0, min_delta: 1}", "unknown key `min_delta`"),
        ("case_passes: {min: 4, of: 3}", "`min` is above `of`"),
        ("margins: {cost: {pct: 1}}", "Did you mean `cost_usd`?"),
        ("margins: {steps: {}}", "the margin is empty"),
        ("margins: [steps]", "write a mapping"),
        ("accept: [{reason: why}]", "exactly one of"),
        ("accept: [{case: a, metric: steps}]", "exactly one of"),
        ("accept: [{metric: step}]", "Did you mean `steps`"),
    ],
)
def test_what_cannot_be_meant_is_refused(folder, text, message):
    (line,) = folder.refusal(folder.gates, text).splitlines()
    assert line.startswith("gates.yaml:1: ")
    assert message in line


def test_gates_must_fit_the_suite(folder):
    suite = folder.suite("""
        agent: a:b
        cases:
          - {id: a, input: x, tags: [billing]}
          - {id: b, input: x, expected: y, evaluators: [label]}
    """)
    fitting = "f1.label: {min: 1}\nsteps: {max: 1, tag: billing}\nscore.gone: {min: 1, tag: gone, on_missing: skip}"
    check_gates_fit(folder.gates(fitting), suite)
    misfits = folder.gates("""
        regressions: {max: 0, tag: biling}
        score.lable: {min: 1}
        f1.label: {min: 1, tag: billing}
        case_passes: {min: 1, of: 1, tag: x}
    """)
    assert [line.split(";")[0] for line in folder.refusal(check_gates_fit, misfits, suite).splitlines()] == [
        "gates.yaml:1: no case of `suite` has the tag `biling`. Did you mean `billing`?",
        "gates.yaml:2: no case of `suite` has an evaluator named `lable`. Did you mean `label`?",
        "gates.yaml:3: no case tagged `billing` has an evaluator named `label`",
        "gates.yaml:4: no case of `suite` has the tag `x`",
    ]
