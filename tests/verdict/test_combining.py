"""Several suites' verdicts to one, and its comment."""

from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from shops import GATES
from verdicts import gates_from, paired, trial

from agentlens.core.records import CaseRecord
from agentlens.report import json_file, markdown
from agentlens.verdict.combining import Removal, combine
from agentlens.verdict.decide import decide
from agentlens.verdict.model import no_verdict


@cache
def verdict_with(exit_code):
    if exit_code > 1:
        return no_verdict("é" * 9000, exit_code)
    cases = [CaseRecord(f"{'é' * 100}{n}") for n in range(30)]
    return decide(paired(cases, trial, lambda *at: trial(*at, not exit_code), gates_from(GATES)))


@settings(max_examples=12)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.sampled_from([1, 40]), st.booleans())
def test_only_all_passing_passes_and_the_comment_fits(codes, times, is_one_removed):
    suites = [replace(verdict_with(code), suite=f"<b>|{n}") for n, code in enumerate(codes * times)]
    verdict = combine(suites, [Removal("old", "old.yaml", True, None)] * is_one_removed)
    assert verdict.passed == (verdict.exit_code == 0) == (not any(codes) and not is_one_removed)
    assert (verdict.exit_code == 1) == (1 in codes and 2 not in codes)
    assert json_file.parse_any(json_file.render(verdict), "") == verdict
    comment = markdown.render(verdict)
    assert len(comment.encode()) <= markdown.MOST_BYTES and comment.count("<details") == comment.count("</details>")
    assert ("✅ AgentLens" in comment) == verdict.passed
