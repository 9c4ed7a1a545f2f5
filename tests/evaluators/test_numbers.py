from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlens.evaluators.numbers import Number


@pytest.mark.parametrize(
    ("options", "output", "expected", "passed"),
    [
        ({}, "It is **7**.", 7, True),
        ({}, "7.0 kg, so 7", "7", True),
        ({}, "答案是7。", 7, True),
        ({}, "\u0667", 7, True),
        ({}, 0.1 + 0.2, 0.3, True),
        ({}, "-$1,234.50", -1234.5, True),
        ({}, "\u22125e-1", "-.5", True),
        ({}, r"\boxed{12{,}000}", 12000, True),
        ({}, "1\u202f000", 1000, True),
        *(({}, wrong, 7, False) for wrong in ("170", 170, "-7", "0.7", "7.5", "7,000", "B7", "7 or 8", "seven", [7])),
        ({}, True, 1, False),
        ({}, "1,5", 15, False),
        ({}, "0,500", 500, False),
        ({}, 10**20 + 1, 10**20, False),
        ({}, "1e999999999", 1, False),
        ({}, "9" * 100_000, 9, False),
        ({"decimal_comma": True}, "1.234,5 €", "1234,5", True),
        ({"pick": "last"}, "3 + 4 = 7", 7, True),
        ({"pick": "last"}, "between 3-7", 7, True),
        ({"pick": "first"}, "3 + 4 = 7", 7, False),
        *(({"pick": "last"}, wrong, 7, False) for wrong in ("7, or 1/7", "12:07", "version 1.2.7")),
        ({"tolerance": 0.1}, "1.1", 1, True),
        ({"tolerance": 0.1}, "1.11", 1, False),
        ({"tolerance_pct": 5}, -105, -100, True),
        ({"tolerance_pct": 5}, -106, -100, False),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_the_number_that_an_output_gives(score, options, output, expected, passed):
    assert score(Number(**options), output, expected).passed is passed


@given(st.decimals(-(10**9), 10**9, places=2), st.integers(-3, 3))
def test_a_tolerance_includes_its_bounds_and_nothing_more(score, amount, cents):
    output = f"The total is {amount + Decimal(cents) / 100:,} USD."
    assert score(Number(tolerance=0.02), output, float(amount)).passed is (abs(cents) <= 2)


def test_reasons(score):
    assert score(Number(tolerance=10), "170", 7).reason == "got 170 instead of 7 ± 10"
    assert score(Number(), "7 or 8", 7).reason.startswith("got 2 numbers (7, 8), and no `pick: first` or `last`")
    assert "is not one number" in Number().problem_with("seven")
