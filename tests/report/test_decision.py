"""What a report leads with."""

import random
import re

import pytest
from verdicts import failing_verdict, gates_from, paired, trial

from agentlens.core.records import CaseChanges, CaseRecord, Facts, ToolCall
from agentlens.report import decision, markdown, terminal
from agentlens.verdict.combining import combine
from agentlens.verdict.decide import decide

USUAL = "regressions: {max: 0}\ncase_regressions: {max: 0}\n"
CASES = [CaseRecord(f"c{number}", tags=("billing",) * (number == 0)) for number in range(30)]


def verdict_of(before, after, gates=USUAL, repetitions=10, **experiment):
    return decide(paired(CASES, before, after, gates_from(gates), repetitions, **experiment))


def failing(*numbers):
    return lambda case, at: trial(case, at, int(case[1:]) not in numbers)


def visible(comment):
    """The lines that show before anything is unfolded, in a comment that has no broken case."""
    return list(filter(None, re.sub(r"(?s)(?<=</summary>).*</details>|<!--.*?-->", "", comment).splitlines()))


def test_a_quiet_pass_is_three_lines_and_folds_its_figures():
    quiet = verdict_of(trial, trial)
    for comment in map(markdown.render, (quiet, combine([quiet, quiet]))):
        assert len(visible(comment)) == 3 and "`pass_rate`" in comment
    assert len(terminal.render(quiet).splitlines()) == 3


def test_cases_that_broke_for_one_cause_are_shown_once():
    def side(is_broken):
        def run(case, at):
            number = int(case[1:]) if is_broken else 99
            if number < 3:
                return trial(case, at, False, error=f"KeyError: 'order {number}'")
            allowed = ToolCall("policy", {"id": case}, {"allowed": number not in (3, 4), "at": f"{number in (3, 4)}"})
            then = [ToolCall(f"act_{case}")] * (number not in (3, 4))
            return trial(case, at, number > 6, tool_calls=(allowed, *then))

        return run

    verdict = verdict_of(side(False), side(True))
    assert [cause.sentence for cause in decision.causes(verdict)] == [
        "3 cases broke with `KeyError: 'order 0'`",
        "2 cases broke where `policy` returns something else",
        "2 cases broke on `right`",
    ]
    assert markdown.render(verdict).count("**Input**") == 3


@pytest.mark.parametrize(
    ("fixed", "broken", "added", "code"),
    [((8, 9), (1, 2), (), 0), ((9,), (1, 2), (), 1), ((7, 8, 9), (0,), (), 1), ((8, 9), (1, 2), ("c9",), 1)],
    ids=["even", "a net loss", "lost in the tag", "an added case pays for nothing"],
)
def test_a_trade_of_cases(fixed, broken, added, code):
    gates = "net_case_regressions: {max: 0}\ncase_regressions: {max: 0, tag: billing}\n"
    facts = Facts(changes=CaseChanges(added=added))
    assert verdict_of(failing(*fixed), failing(*broken), gates, facts=facts).exit_code == code


def test_a_fix_that_is_only_observed_pays_for_nothing():
    def before(case, at):
        return trial(case, at, case != "c9" or at > 1)

    verdict = verdict_of(before, failing(1), "net_case_regressions: {max: 0}\n")
    assert verdict.exit_code == 1 and "fixed" not in verdict.summary


def calling(chance, cases=30, generator=random):
    def run(case, at):
        extra = int(case[1:]) < cases and generator.random() < chance
        return trial(case, at, tool_calls=(ToolCall("look"), *[ToolCall("email")] * extra))

    return run


def test_a_new_or_dropped_tool_call_is_mentioned_and_does_not_block():
    new, dropped = verdict_of(calling(0), calling(1, 3), repetitions=1), verdict_of(calling(1), calling(0))
    assert new.passed and "now calls `email` in 3 cases" in "".join(visible(markdown.render(new)))
    assert dropped.passed and "no longer calls `email` in 30 cases" in terminal.render(dropped)


def test_detours_that_both_sides_take_are_rarely_mentioned():
    generator = random.Random(0)
    sides = [calling(chance, generator=generator) for chance in (0.01, 0.05, 0.2, 0.5) for _ in range(25)]
    assert sum(bool(verdict_of(side, side, repetitions=1).tool_changes) for side in sides) <= 5


def test_a_command_too_long_for_a_comment_reads_the_report():
    advice = decision.way_out(failing_verdict(2000, "gates"))
    assert advice.command.startswith("agentlens accept --gates gates.yaml --report report.json")
