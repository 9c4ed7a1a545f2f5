import pytest

from agentlens.core.records import ToolCall
from agentlens.evaluators.base import CannotScore, Check, Evaluator, Outcome
from agentlens.evaluators.budgets import MaxCost, MaxLatency, MaxSteps, NoError
from agentlens.evaluators.text import Contains, EditDistance, ExactMatch, Label

PASS = Outcome(1.0, True, "fine")


class Scripted(Evaluator, frozen=True, kw_only=True):
    replies: list

    async def evaluate(self, sample):
        reply = self.replies.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return reply


def test_the_score_is_weighted_and_weight_zero_still_decides_the_pass(trial):
    hit, miss = Contains(value="a"), Contains(value="z")
    assert trial([Check("hit", hit, weight=3), Check("miss", miss)], "a").score == 0.75
    result = trial([Check("hit", hit), Check("miss", miss, weight=0)], "a")
    assert (result.passed, result.score) == (False, 1.0)
    assert trial([Check("miss", miss, weight=0)], "a").score == 0.0


@pytest.mark.parametrize(
    ("negate", "minimum", "passed"), [(False, 0.9, True), (False, 0.95, False), (True, 0.1, True), (True, 0.2, False)]
)
def test_min_score_decides_the_pass_after_negation(score, negate, minimum, passed):
    result = score(Check("near", EditDistance(), negate=negate, min_score=minimum), "012345678x", "0123456789")
    assert result.passed is passed and f"minimum of {minimum}" in result.reason


@pytest.mark.parametrize("output", [{"a": {"b": [{"c": 1}]}}, '{"a": {"b": [{"c": 1}]}}'])
@pytest.mark.parametrize("expected", [1, {"a": {"b": [{"c": 1}]}, "other": 2}])
def test_a_field_narrows_the_output_and_the_expected_value(score, output, expected):
    assert score(Check("c", ExactMatch(), field="a.b[0].c"), output, expected).passed


def test_a_picked_field_keeps_its_type_and_spelling(score):
    assert not score(Check("c", ExactMatch(), field="ok"), {"ok": "true"}, True).passed
    assert score(Check("c", Contains(value="1.50"), field="price"), '{"price": 1.50}').passed


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("output", [{"a": []}, {"a": "text"}, "not json", None])
def test_a_missing_field_fails_negated_or_not(score, output, negate):
    result = score(Check("c", Contains(value="x"), negate=negate, field="a[0]"), output)
    assert (result.passed, result.value) == (False, 0) and result.reason.startswith("no field a[0]")


def test_an_agent_error_fails_every_check_without_asking_it(trial):
    unasked = Scripted(replies=[PASS])
    result = trial([unasked, Check("not", Contains(value="x"), negate=True)], error="Boom:\nbadly")
    assert (result.passed, result.score, unasked.replies) == (False, 0, [PASS])
    assert {(s.value, s.passed, s.reason) for s in result.scores} == {(0, False, "the agent failed: Boom: badly")}


def test_a_crash_stays_in_the_confusion_matrix(score):
    assert score(Label(), None, "spam", error="Boom").labels == ("spam", "(no answer)")


def test_a_fault_is_unscored_even_though_the_agent_raised(trial):
    result = trial([NoError()], error="Boom", fault="provider down")
    assert (result.passed, result.score, result.unscored) == (None, None, "provider down")


@pytest.mark.parametrize(
    "trouble", [CannotScore("unsure"), KeyError("x"), SystemExit(1), None, Outcome(float("nan"), True, "")]
)
@pytest.mark.parametrize("negate", [False, True])
def test_trouble_is_retried_once_and_then_unscored(trial, trouble, negate):
    assert trial([Check("judge", Scripted(replies=[trouble, PASS]), negate)]).passed is not negate
    result = trial([Check("judge", Scripted(replies=[trouble, trouble, PASS]), negate)])
    assert (result.passed, result.score) == (None, None) and result.unscored.startswith("judge")


def test_a_certain_failure_outranks_a_check_that_cannot_score(trial):
    checks = [Check("cost", MaxCost(limit=1)), Check("text", ExactMatch())]
    for ordered in (checks, checks[::-1]):
        result = trial(ordered, "a", "b")
        assert (result.passed, result.score, result.unscored) == (False, 0, None)


@pytest.mark.parametrize(("kind", "measure"), [(MaxSteps, "steps"), (MaxLatency, "latency_ms"), (MaxCost, "cost_usd")])
def test_budgets_include_their_limit_and_never_take_unknown_for_zero(trial, kind, measure):
    assert [trial([kind(limit=3)], **{measure: used}).passed for used in (0, 3, 4, None)] == [True, True, False, None]
    assert f"`{measure}` is unknown" in trial([kind(limit=3)]).unscored


def test_rounding_does_not_break_a_cost_budget(score):
    assert score(MaxCost(limit=0.3), cost_usd=0.1 + 0.2).passed


def test_no_error_counts_tool_errors_only_when_asked(score):
    made = (ToolCall("find", error="KeyError"),)
    assert score(NoError(), tool_calls=made).passed
    assert not score(NoError(tools=True), tool_calls=made).passed
