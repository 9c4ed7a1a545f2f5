"""The HTML report on several suites."""

from msgspec.structs import replace
from shops import GATES
from verdicts import gates_from, paired, trial

from agentlens.core.records import CaseRecord
from agentlens.report import html
from agentlens.verdict.combining import combine
from agentlens.verdict.decide import decide


def test_each_suite_has_a_working_report_of_its_own(page, tmp_path):
    def checked(name, broken):
        cases = [CaseRecord(f"{name}-{n}") for n in range(4)]
        verdict = decide(paired(cases, trial, lambda case, at: trial(case, at, case != broken), gates_from(GATES)))
        return replace(verdict, suite=name)

    report = tmp_path / "report.html"
    report.write_text(html.render(combine([checked("fine", None), checked('"><i>', '"><i>-2')])))
    page.goto(report.as_uri())
    first = page.frame_locator("details[open] iframe")
    assert "1 case broke" in first.locator("h1").inner_text() and not page.locator("i").count()
    first.locator("tr.case").nth(1).click()
    first.locator("#search").fill("-3")
    first.locator("#count", has_text="1 of").wait_for()
