import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from agentlens.core.values import WrittenFloat
from agentlens.evaluators.base import Check
from agentlens.evaluators.patterns import Regex
from agentlens.evaluators.reasons import REASON_LIMIT
from agentlens.evaluators.text import Contains, EditDistance, ExactMatch, Label, StartsWith

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "passed"),
    [
        (ExactMatch(), "1.50", WrittenFloat("1.50"), True),
        (ExactMatch(), "1.5", WrittenFloat("1.50"), False),
        (ExactMatch(), 1.5, WrittenFloat("1.50"), True),
        (ExactMatch(), "true", True, True),
        (ExactMatch(), "7", "007", False),
        (ExactMatch(), True, 1, False),
        (ExactMatch(), 2, "2", False),
        (ExactMatch(), {"a": [0]}, {"a": [False]}, False),
        (ExactMatch(), {"a": None}, {}, False),
        (ExactMatch(), '{"b": 2.0, "a": 1}', {"a": 1, "b": 2}, True),
        (ExactMatch(), "[" * 100_000, [], False),
        (ExactMatch(value=None), None, "other", True),
        (ExactMatch(), "yes\n", "yes", False),
        (ExactMatch(trim=True, ignore_case=True), "STRASSE\n", "Straße", True),
        (Contains(value=1234), "order 1234", UNSET, True),
        (Contains(value=WrittenFloat("1.50")), "costs 1.5", UNSET, False),
        (Contains(value=0), "none", "none", False),
        (Contains(), "Refund", "refund", False),
        (Contains(ignore_case=True), "Refund", "refund", True),
        (Contains(), "a", ["a", "b"], False),
        (Contains(any=("a", "b")), "b", UNSET, True),
        (Contains(any=("a", "b")), "c", UNSET, False),
        (Contains(all=("a", "b")), "ba", UNSET, True),
        (Contains(value="café"), {"place": "café"}, UNSET, True),
        (StartsWith(), "Dear customer", "Dear", True),
        (StartsWith(), "Oh Dear", "Dear", False),
        (Regex(pattern=r"\d{4}"), "order 1234.", UNSET, True),
        (Regex(ignore_case=True), "YES", "^yes$", True),
        (Regex(), "no", "^yes$", False),
        (EditDistance(), "", "", True),
        (EditDistance(), "hallo", "hello", True),
        (EditDistance(), "kitten", "sitting", False),
        (EditDistance(max_distance=3), "kitten", "sitting", True),
        (EditDistance(max_distance=0), "hallo", "hello", False),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_verdicts(score, evaluator, output, expected, passed):
    assert score(evaluator, output, expected).passed is passed


def test_a_structured_mismatch_names_each_place(score):
    result = score(ExactMatch(), {"items": [{"n": "2"}], "x": 1}, {"items": [{"n": 2}], "ok": True})
    assert result.reason == 'items[0].n is "2" instead of 2; ok is absent instead of true; x is extra (1)'


def test_a_long_text_is_cut_to_the_difference(score):
    reason = score(ExactMatch(), "a" * 5000 + "LEFT" + "z" * 5000, "a" * 5000 + "RIGHT" + "z" * 5000).reason
    assert "aLEFTz" in reason and "aRIGHTz" in reason and "character 5001" in reason


def test_an_invisible_difference_is_shown(score):
    assert score(ExactMatch(), "a\u00a0b", "a b").reason == r'got "a\xa0b" instead of "a b"'


def test_contains_all_gives_partial_credit_and_names_what_is_missing(score):
    result = score(Contains(all=("red", "blue")), "red car")
    assert (result.value, result.passed, result.reason) == (0.5, False, 'did not find "blue" in "red car"')


def test_a_banned_word_is_shown_where_it_occurs(score):
    result = score(Check("polite", Contains(value="sorry"), negate=True), "x" * 900 + " so sorry about that")
    assert result.reason.startswith('not allowed: found "sorry" in "…x') and "so sorry about" in result.reason


def test_label_reports_both_classes(score):
    assert score(Label(ignore_case=True), " Spam\n", "ham").labels == ("ham", "spam")


def test_a_runaway_pattern_is_unscored_even_when_negated(trial):
    check = Check("slow", Regex(pattern=r"^(a|aa)+$", timeout_s=0.02), negate=True)
    assert "ran for more than 0.02 s" in trial([check], "a" * 80 + "b").unscored


@pytest.mark.parametrize("kind", [ExactMatch, Contains, StartsWith, Regex, Label, EditDistance])
def test_a_missing_expected_value_is_a_problem(kind):
    assert "`expected`" in kind().problem_with(UNSET)
    assert kind().problem_with("x") is None


@pytest.mark.parametrize("kind", [Contains, StartsWith, Regex])
def test_an_empty_expected_value_cannot_pass_everything(kind):
    assert "empty" in kind().problem_with("")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Contains, {"value": ""}),
        (Contains, {"all": ()}),
        (Contains, {"value": ["a", "b"]}),
        (Contains, {"value": "a", "any": ("b",)}),
        (Regex, {"pattern": "("}),
        (EditDistance, {"max_distance": -1}),
    ],
)
def test_senseless_options_are_refused(kind, options):
    with pytest.raises(ValueError):
        kind(**options)


@given(json_values)
def test_any_structure_matches_itself_and_its_json_text(score, value):
    assert score(ExactMatch(), [value], [value]).passed
    assert score(ExactMatch(), json.dumps([value], indent=1), [value]).passed


@given(
    st.sampled_from([ExactMatch(), Contains(), StartsWith(), Label(), EditDistance()]),
    json_values | st.text().map(lambda text: text * 300),
    json_values.filter(lambda value: value not in ("", [])),
)
def test_negation_is_the_opposite_and_reasons_are_one_short_line(score, evaluator, output, expected):
    plain, negated = (score(Check("c", evaluator, negate=negate), output, expected) for negate in (False, True))
    assert plain.passed != negated.passed
    assert plain.value + negated.value == pytest.approx(1)
    assert negated.reason.isprintable() and len(negated.reason) <= REASON_LIMIT
