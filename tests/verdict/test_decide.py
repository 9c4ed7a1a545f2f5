"""Gate rules, in process."""

import sys
from dataclasses import fields

import pytest
from shops import GATES
from verdicts import gates_from, paired, trial

from agentlens.core.records import CaseRecord, ModelCall
from agentlens.report import terminal
from agentlens.verdict.decide import decide

CASES = [CaseRecord(f"c{n}", tags={3: ("billing", "no regressions"), 4: ("help",)}.get(n, ())) for n in range(20)]
ACCEPT_COST = "\naccept: [{metric: cost_usd, reason: larger model}]"


def before(case, repetition):
    return trial(case, repetition, cost_usd=0.02, latency_ms=1)


def after(case, repetition):
    """A broken case, and a cost that rises by half."""
    return trial(case, repetition, case != "c3", cost_usd=0.03, latency_ms=1)


@pytest.mark.parametrize(
    ("gates", "statuses", "words"),
    [
        (GATES, "fail fail", "worse beyond noise: `cost_usd`"),
        ("regressions: {max: 1}\ncase_regressions: {max: 1}", "pass pass", "broken: `c3`"),
        ("regressions: {max: 0}\nmargins: {cost_usd: {pct: 60}}", "pass", "within margin"),
        ("pass_rate: {min: 0.95, max: 0.95}", "pass pass", "95.0% is at least 95.0%"),
        ("pass_rate: {min: 0.951}", "fail", "noise could have flipped"),
        ("pass_rate: [{min_delta: -0.05}, {min_delta_pct: -4}]", "pass fail", "−5.0%, is below −4.0%"),
        ("pass_rate: {min_delta: -0.1, interval: true}", "fail", "worst end"),
        ("pass_rate: {min_delta: -0.3, interval: true}", "pass", "worst end"),
        ("cost_usd: {max_delta: 0.01, max_delta_pct: 20}", "pass fail", "+50.0%, is above +20.0%"),
        ("cost_usd: {max: 0.02, max_delta_pct: 20}\nregressions: {max: 0}" + ACCEPT_COST, "fail pass pass", "larger"),
        ("case_regressions: {max: 0}\npass_rate: {min_delta: 0}\naccept: [{case: c3}]", "pass pass", "accepted"),
        ("case_regressions: [{max: 0, tag: help}, {max: 0, tag: billing}]", "pass fail", "[tag billing]"),
        ("pass_rate: [{min: 1, tag: help}, {min: 1, tag: billing}]", "pass fail", "0.0% is below"),
        ("tokens: [{max: 5}, {max: 5, on_missing: skip}]", "fail skip", "no data"),
        ("score.right: {min: 0.99}\nlatency_p95_ms: {max: 60000}", "fail pass", "0.950 is below"),
        ("case_passes: {min: 1, of: 1}", "fail", "passed too rarely: `c3`"),
    ],
)
def test_rule(gates, statuses, words):
    verdict = decide(paired(CASES, before, after, gates_from(gates)))
    assert " ".join(gate.status for gate in verdict.gates) == statuses
    assert verdict.exit_code == ("fail" in statuses)
    assert words in terminal.render(verdict)


def test_the_headline_names_a_failed_gate_whatever_its_tag_says():
    verdict = decide(paired(CASES, after, after, gates_from("pass_rate: {min: 1, tag: no regressions}")))
    assert verdict.summary == "Failed: the gate `pass_rate[tag no regressions]` did not hold."


CALL = (ModelCall(api="chat", model="m"),)


@pytest.mark.parametrize("rule", ["max: 0.05", "max_delta_pct: 10"])
@pytest.mark.parametrize(
    ("priced", "unpriced", "status"),
    [
        ({}, {}, "fail"),
        ({"model_calls": CALL}, {"model_calls": CALL}, "fail"),
        ({"model_calls": CALL}, {}, "pass"),
        ({}, {"error": "KeyError"}, "pass"),
    ],
    ids=["not reported", "no price", "no model call", "raised"],
)
def test_a_cost_that_is_unknown_in_most_cases_is_missing(rule, priced, unpriced, status):
    def side(case, repetition):
        trace = {"cost_usd": 0.01, **priced} if case == "c0" else unpriced
        return trial(case, repetition, "error" not in trace, **trace)

    (gate,) = decide(paired(CASES[:12], side, side, gates_from(f"cost_usd: {{{rule}}}"))).gates
    assert gate.status == status and ("no data for this metric in 11 cases" in gate.reason) == (status == "fail")


def test_deciding_holds_no_callable_and_touches_nothing_outside():
    comparison, events, is_watching = paired(CASES, before, after, gates_from(GATES)), [], False
    sys.addaudithook(
        lambda event, _: (
            is_watching and event.startswith(("open", "os.", "sqlite", "socket", "subprocess")) and events.append(event)
        )
    )
    first = decide(comparison)  # Also loads whatever numpy imports late.
    is_watching = True
    again = decide(comparison)
    is_watching = False
    assert (again, events) == (first, [])
    assert not any(callable(getattr(comparison, each.name)) for each in fields(comparison))


@pytest.mark.parametrize(
    ("gates", "exit_code", "words"),
    [
        ("cost_usd: {max: 0}\ncase_passes: {min: 1, of: 50}", 1, "`cost_usd` did not hold"),
        ("latency_p95_ms: {max_delta: 1, interval: true}", 3, "too few cases for an interval"),
        ("latency_p95_ms: {max_delta: 1, interval: true, on_missing: skip}", 0, "Nothing was checked"),
        ("case_passes: {min: 1, of: 50}", 3, "--repetitions 50"),
        ("tokens: {max: 5}", 1, "the gate `tokens` had no data"),
    ],
)
def test_a_gate_with_nothing_to_judge_by_never_says_that_the_agent_got_worse(gates, exit_code, words):
    verdict = decide(paired(CASES, before, before, gates_from(gates)))
    assert verdict.exit_code == exit_code and words in f"{verdict.summary} {verdict.error}"
