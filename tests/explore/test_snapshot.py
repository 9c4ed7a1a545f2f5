import asyncio
from datetime import date

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import TURN

from agentlens.core.records import ToolCall, Trace
from agentlens.evaluators.base import Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.explore.saving import as_file
from agentlens.explore.stable_checks import stable_checks
from agentlens.suite.load import load_suite


def run(output=None, *calls):
    return Trace(output=output, tool_calls=tuple(ToolCall(*call) for call in calls), tools_recorded=True)


def test_only_what_never_changed_is_kept():
    def refund(number, *more):
        arguments = {"amount": 59, "nonce": number, "day": str(date.today()), "to": {"id": 1, "at": number}}
        output = {"status": "done", "ticket": number, "why": "a long text that a model may word anew"}
        return run(output, ("look_up", {}), *more, ("refund", arguments))

    tools = ["look_up", {"name": "refund", "arguments": {"amount": 59, "to": {"id": 1}}}]
    assert stable_checks([refund(1), refund(2, ("think", {}))], ["refund", "delete"]) == [
        {"tool_sequence": {"tools": tools, "mode": "ordered", "forbidden": ["delete"]}, "name": "tools"},
        {"required_fields": ["ticket", "why"], "name": "fields"},
        {"exact_match": {"value": "done"}, "field": "status"},
    ]


def test_calls_that_could_not_be_seen_get_no_check():
    only_the_output = [{"exact_match": {"value": "a"}}]
    assert stable_checks([Trace(output="a", unseen="it is out of sight")]) == only_the_output
    assert stable_checks([Trace(output="a")], uses_tools=False) == only_the_output
    assert stable_checks([Trace(output="a")]) == [{"tool_sequence": {"tools": []}, "name": "tools"}, *only_the_output]


WORDS = st.sampled_from(["a", "$about", "a.b", "", "1.50", "It costs $12.50, or 3,000 in all, by RF-12.", "[redacted]"])
VALUES = st.recursive(
    WORDS | st.sampled_from([1, 1.0, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)
CALLS = st.lists(st.tuples(st.sampled_from("xyz"), VALUES), max_size=3)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(st.tuples(VALUES, CALLS), min_size=1, max_size=2))
def test_every_written_check_loads_and_holds_in_every_run(tmp_path_factory, runs):
    traces, path = [run(output, *calls) for output, calls in runs], tmp_path_factory.mktemp("snapshot") / "suite.yaml"
    path.write_text(as_file(path, "", {"agent": "a:b"}, [{"input": "", "evaluators": stable_checks(traces, ["z"])}]))
    (case,) = load_suite(path).cases
    for trace in traces:
        assert asyncio.run(score_trial(case.checks, Sample("", trace.output, trace, None), "", 0)).passed


def test_a_late_variation_is_seen_and_a_crash_is_not_kept(project, tmp_path):
    agent = f"""{TURN}
def run(text):
    number = turn({str(tmp_path)!r} + "/count-" + text)
    assert text != "crashes" or number != 1
    return {{"steady": 1, "early": number == 2, "late": number == 7}}[text.replace("crashes", "steady")]
"""
    cases = [{"id": name, "input": name} for name in ("steady", "early", "late", "crashes")]
    suite = {
        "agent": "bot:run",
        "shared_files": [str(tmp_path / f"count-{case['id']}") for case in cases],
        "cases": cases,
    }
    project.commit({"bot.py": agent, "suite.yaml": yaml.safe_dump(suite)})
    result = project.agentlens("snapshot", "suite.yaml", "--out", "more/snapshot.yaml")
    assert result.code == 0 and "Left out crashes: 1 of 10 runs did not finish" in result.stdout, result.output
    assert [case.id for case in load_suite(project.root / "more/snapshot.yaml").cases] == ["steady"]
    assert "would be overwritten" in project.agentlens("snapshot", "suite.yaml", "--out", "more/snapshot.yaml").stderr
    short = project.agentlens("snapshot", "suite.yaml", "--out", "short.yaml", "--max-trials", 3)
    assert short.code == 3 and not (project.root / "short.yaml").exists()
