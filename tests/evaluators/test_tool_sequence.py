from itertools import combinations, permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from agentlens.core.records import ToolCall
from agentlens.evaluators.tool_sequence import ToolSequence, match_in_any_order, match_in_order


def sequence(**options):
    return msgspec.convert(options, ToolSequence)


def calls(names):
    return tuple(ToolCall(name) for name in names.split())


def book(**arguments):
    return {"name": "book", "arguments": arguments}


@pytest.mark.parametrize(
    ("options", "made", "passed", "reason"),
    [
        ({}, "a b", True, "called a, b"),
        ({}, "a x b", False, "call 2 is extra: x"),
        ({}, "", False, "missing a; missing b; called no tools"),
        ({"mode": "ordered"}, "x a x x b", True, "called x, a, x ×2, b"),
        ({"mode": "ordered"}, "b a", False, "call 1 to b is out of order; the listed order is a, b"),
        ({"mode": "any_order"}, "b x a", True, "called b, x, a"),
        ({"mode": "any_order"}, "a a", False, "missing b; called a ×2"),
        ({"mode": "any_order", "allow_extra": False}, "b a a", False, "call 3 is extra: a"),
        ({"ignore": ["get_*"]}, "get_user a b b", False, "call 4 is extra: b"),
        ({"only": ["b"]}, "x b", True, "called b"),
        ({"forbidden": ["drop_*"], "only": ["a", "b"]}, "a b drop_all", False, "forbidden tool: call 3 is drop_all"),
    ],
)
def test_modes_and_filters(score, options, made, passed, reason):
    result = score(sequence(tools=["a", "b"], **options), tool_calls=calls(made))
    assert result.passed is passed and reason in result.reason
    assert (result.value == 1) is passed


def test_an_empty_list_requires_no_calls_and_forbidden_alone_requires_nothing(score):
    assert not score(sequence(tools=[]), tool_calls=calls("a")).passed
    assert score(sequence(forbidden=["b"]), "text", "text", tool_calls=calls("a")).passed


def test_a_loose_expectation_does_not_take_the_call_that_a_precise_one_needs(score):
    made = (ToolCall("book", {"slot": 1}), ToolCall("book", {"slot": 2}))
    assert score(sequence(tools=["book", book(slot=1)], mode="any_order"), tool_calls=made).passed


def test_a_near_miss_names_the_argument_of_the_closest_call(score):
    made = (ToolCall("book", '{"id": "A", "legs": [{"no": "H132"}]}'), ToolCall("book", {"id": "B", "legs": []}))
    result = score(sequence(mode="any_order"), None, [book(id="A", legs=[{"no": "H172"}])], tool_calls=made)
    assert result.reason == 'call 1 to book: legs[0].no is "H132" instead of "H172"'


def test_a_missing_call_is_shown_with_its_arguments(score):
    assert score(sequence(tools=[book(id="A", legs=["x" * 99])])).reason.startswith('missing book(id="A", legs=[…])')


def test_unlisted_arguments_matter_only_when_asked(score):
    made = (ToolCall("book", {"slot": 1, "meal": True}),)
    assert score(sequence(tools=[book(slot=1)]), tool_calls=made).passed
    assert "meal is extra" in score(sequence(tools=[book(slot=1)], exact_arguments=True), tool_calls=made).reason


def test_failed_attempts_can_be_ignored(score):
    made = (ToolCall("book", error="full"), ToolCall("book"))
    assert not score(sequence(tools=["book"]), tool_calls=made).passed
    assert score(sequence(tools=["book"], ignore_failed=True), tool_calls=made).passed


@pytest.mark.parametrize("expected", [UNSET, "text", [{"name": "a", "argumets": {}}]])
def test_an_expected_value_that_lists_no_calls_is_a_problem(expected):
    assert "list the calls" in sequence().problem_with(expected)


@pytest.mark.parametrize("options", [{"tools": [], "mode": "ordered"}, {"tools": ["a"], "forbidden": ["a"]}])
def test_checks_with_a_foregone_result_are_refused(options):
    with pytest.raises(msgspec.ValidationError):
        sequence(**options)


@pytest.mark.parametrize(("match", "choices"), [(match_in_order, combinations), (match_in_any_order, permutations)])
@given(fits=st.lists(st.lists(st.booleans(), min_size=4, max_size=4), max_size=5))
def test_matchings_are_as_large_as_brute_force_finds(match, choices, fits):
    possible = [
        dict(zip(rows, columns, strict=True))
        for size in range(5)
        for rows in combinations(range(len(fits)), size)
        for columns in choices(range(4), size)
        if all(fits[row][column] for row, column in zip(rows, columns, strict=True))
    ]
    pairs = match(fits)
    assert pairs in possible and len(pairs) == max(map(len, possible))
