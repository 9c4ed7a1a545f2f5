"""The files in junit/ were written by each runner, for tests that end in every way."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shops import GATES

from agentlens.core.errors import UsageError
from agentlens.core.junit import read_junit
from agentlens.importers.results import read_results

WRITTEN = Path(__file__).with_name("junit")


@pytest.mark.parametrize(
    ("runner", "passing", "failing", "reason", "skipped"),
    [
        ("pytest", ["test_a::test_ok"], "test_a::test_bad", "assert 1 == 2", "test_a::test_x"),
        (
            "node",
            ["refunds::small", "refunds::inner::small", "top", "hook::ok"],
            "refunds::large",
            "1 == 2",
            "refunds::todo",
        ),
        (
            "vitest",
            ["a.test.js::refunds > small", "a.test.js::refunds > dup"],
            "a.test.js::refunds > large",
            "expected 1 to be 2",
            "a.test.js::refunds > later",
        ),
        ("jest", ["refunds small", "refunds dup"], "refunds large", "Received: 1", "refunds todo"),
    ],
)
def test_what_real_runners_write(runner, passing, failing, reason, skipped):
    trials = {trial.case: trial for trial in read_results(WRITTEN / f"{runner}.xml", None, 0.5)}
    assert [name for name, trial in trials.items() if trial.passed] == passing
    assert reason in trials[failing].scores[0].reason and not trials[failing].trace.error
    assert trials[skipped].trace.error == "skipped"
    unloaded = [result for result in read_junit([WRITTEN / f"{runner}.xml"]).results if result.is_unloaded]
    assert bool(unloaded) == (runner != "node")


def test_jest_tests_that_are_still_to_do_are_refused_where_they_look_passed():
    with pytest.raises(UsageError, match="`refunds` shows more tests as passed than it counts"):
        read_results(WRITTEN / "jest_unmarked.xml", None, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>', ":1: a DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY a SYSTEM "other.txt">]><testsuite>&a;</testsuite>', ":1: a DOCTYPE"),
        ("<testsuite>" * 10_000, "nested 100 deep"),
        ("<testsuite>\n<testcase name='a'/>", ":2: this is not whole XML"),
        ('<?xml version="1.0" encoding="absent"?><testsuite/>', "cannot be read"),
        ("<coverage/>", "not <coverage>"),
        ("<testsuites/>", "no results"),
        ("<testsuites><testcase name='a'/><!-- fail 1 --></testsuites>", "more failures than it lists"),
    ],
    ids=range(8),
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_results(tmp_path / "a.xml", None, 0.5)


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "a (2)", "<é>", ""]), st.sampled_from(["", "failure", "error", "skipped"]))
    )
)
def test_no_test_hides_another(tmp_path_factory, tests):
    suite, path = Element("testsuite"), tmp_path_factory.getbasetemp() / "any.xml"
    for name, ending in tests:
        SubElement(SubElement(suite, "testcase", name=name), ending or "system-out")
    path.write_bytes(tostring(suite))
    results = read_junit([path]).results
    assert [result.trace.output == "passed" for result in results] == [not ending for _, ending in tests]
    assert len({result.id for result in results}) == len(tests)


def test_a_command_that_fails_outside_its_tests_or_writes_nothing(project):
    script = "echo '<testsuite><testcase name=\"a\"/></testsuite>' > out/a.xml"
    suite = "agent: {junit: {command: [sh, run.sh], path: out/*.xml}}"
    project.commit({"suite.yaml": suite, "run.sh": script, "gates.yaml": GATES})
    check = "check", "suite.yaml", "--base", "HEAD", "--gates", "gates.yaml"
    project.write({"run.sh": f"{script}; exit 1"})
    assert project.agentlens(*check).cases("regressed") == ["(exit code)"]
    project.write({"run.sh": "true", "out/a.xml": "<testsuite><testcase name='a'/></testsuite>"})
    result = project.agentlens(*check)
    assert result.code == 2 and "wrote no `out/*.xml`" in result.output
