import msgspec
from msgspec.structs import replace

from agentlens.evaluators.base import Check, Evaluator
from agentlens.suite.fingerprint import case_fingerprint, fingerprint


def test_stored_fingerprints_stay_valid(folder):
    case = folder.case("input: {b: é, a: 1.50}, expected: y, evaluators: [exact_match, {max_steps: 8, weight: 2}]")
    assert case_fingerprint(case) == "6bb4585614b9acad"
    assert fingerprint({"b": "2", "a": "1"}) == fingerprint({"a": "1", "b": "2"}) == "21f76dfbfe6dfe21"


def test_every_demand_counts(folder):
    variants = [
        "input: x",
        "input: y",
        "input: x, metadata: {a: 1}",
        "input: x, expected_failure: true",
        *(f"input: x, evaluators: label, expected: {value}" for value in ("null", "1", "'1'", "true", "1.0", "1.00")),
        *(
            f"input: x, evaluators: [{{{entry}}}]"
            for entry in (
                "contains: a",
                "contains: b",
                "not_contains: a, name: contains",
                "starts_with: a, name: contains",
                "contains: {value: a, ignore_case: true}",
                "contains: a, weight: 2",
                "contains: a, field: f",
                "contains: a, min_score: 0.5",
                "my:check: {n: 1}",
                "my:check: {n: 2}",
            )
        ),
    ]
    assert len({case_fingerprint(folder.case(fields)) for fields in variants}) == len(variants)


def test_presentation_does_not_count(folder):
    plain = folder.case("input: {a: 1, b: 2}, evaluators: [no_error, {contains: a}]")
    (dressed,) = folder.cases_in(
        "other.yaml",
        """
        # Moved here.
        - id: one
          tags: [t]
          description: d
          input: {b: 2, a: 1}
          evaluators: [{contains: {value: a, ignore_case: false, weight: 1}}, no_error]
        """,
    )
    assert case_fingerprint(plain) == case_fingerprint(dressed)


def test_an_option_added_by_a_release_does_not_count(folder):
    case = folder.case("input: x")
    old = msgspec.defstruct("Tone", [("level", int)], bases=(Evaluator,), frozen=True)
    new = msgspec.defstruct("Tone", [("level", int), ("strict", bool, False)], bases=(Evaluator,), frozen=True)
    before, after = (replace(case, checks=(Check("tone", cls(level=1)),)) for cls in (old, new))
    assert case_fingerprint(before) == case_fingerprint(after)
