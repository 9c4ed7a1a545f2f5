import re

import pytest
from msgspec.structs import replace
from shops import GATES
from verdicts import failing_verdict, gates_from

from agentlens.core.culprits import Culprit
from agentlens.core.gates import Acceptance
from agentlens.core.records import AgentCall, ModelCall, ToolCall, Trace, Turn
from agentlens.report import html, view
from agentlens.verdict.model import no_verdict

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

MARKUP = "</script><!--</title></pre>\"'><img src=x onerror=document.title=1><blink>&amp;{{7*7}}"


@pytest.fixture
def shop(report):
    """Thirty cases, of which c7 breaks."""
    before = {f"c{n}": ["the order was right on time"] * 8 for n in range(30)}
    after = before | {"c7": ["the order was wrong on time"] * 8}
    return report(before, after, tags=lambda case: ("odd" if int(case[1:]) % 2 else "even",))


def calls(output, *made):
    return [Trace(output=output, tool_calls=tuple(ToolCall(*call) for call in made))] * 8


def test_a_broken_case_is_open_with_its_words_compared_and_nothing_is_fetched(page, visit, shop):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    path = visit(shop)
    expect(page.locator("h1")).to_contain_text("c7")
    expect(page.locator(".output del")).to_have_text(["right"])
    expect(page.locator(".output ins")).to_have_text(["wrong"])
    expect(page.locator(".tags tbody tr").first).to_contain_text("odd 15 100.0% 93.3% −6.7 pts 1 broken")
    plot = page.locator(".metrics tbody tr", has_text="pass_rate")
    low, high = (float(plot.locator("line:not(.zero)").get_attribute(end)[:-1]) for end in ("x1", "x2"))
    assert low < float(plot.locator("circle").get_attribute("cx")[:-1]) < 50 == high
    assert [url for url in fetched if not url.startswith("blob:")] == [path.as_uri()]


def test_filters_and_search_combine(page, visit, shop):
    visit(shop)
    page.wait_for_selector(".opener")
    page.click("[data-tag=odd]")
    expect(page.locator("#count")).to_have_text("1–15 of 15")
    page.click("[data-group=passing]")
    expect(page.locator("#count")).to_have_text("1–14 of 14")
    page.fill("#search", "ASK c2")
    expect(page.locator(".opener")).to_have_text(["c21", "c23", "c25", "c27", "c29"])
    page.fill("#search", "wrong")
    expect(page.locator("#count")).to_have_text("No case matches.")


def test_the_keyboard_alone_finds_opens_and_closes_a_case(page, visit, shop):
    visit(shop)
    expect(page.locator("#count")).to_have_text("1–25 of 30")
    for _ in range(26):
        page.keyboard.press("j")
    expect(page.locator("#count")).to_have_text("26–30 of 30")
    expect(page.locator(":focus")).to_have_text("c25")
    for key in ("/", "c", "1"):
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("1–11 of 11")
    for key in ("Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".detail")).to_contain_text("ask c10")
    page.reload()
    expect(page.locator(".detail")).to_contain_text("ask c10")
    page.keyboard.press("Escape")
    expect(page.locator(".detail")).to_have_count(0)
    expect(page.locator(":focus")).to_have_text("c10")


def test_the_theme_follows_the_system_until_it_is_switched(page, visit, shop):
    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    visit(shop)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.press("#theme", "Enter")
    assert not is_dark()


def test_an_extra_call_is_the_divergence_and_later_calls_stay_paired(page, visit, report):
    find, pay = ("find", {"id": 1}), ("pay", {"usd": 5})
    visit(report({"a": calls("ok", find, pay)}, {"a": calls("wrong", find, ("find", {"id": 2}), pay)}))
    expect(page.locator(".divergence")).to_have_text(["First divergence"])
    expect(page.locator(".differs > *")).to_have_text(["no such step", 'toolfind{"id": 2}'])
    expect(page.locator(".across:not(.differs)", has_text="pay").locator(".step")).to_have_count(1)


def test_a_changed_result_and_the_call_that_it_cost_are_both_marked(page, visit, report):
    visit(report({"a": calls("ok", ("check", 1, "yes"), ("pay", 5))}, {"a": calls("wrong", ("check", 1, "no"))}))
    expect(page.locator(".divergence")).to_have_text(["First divergence", "The call that the verdict names"])
    expect(page.locator(".marked ins")).to_have_text(["no"])
    expect(page.locator(".marked").last).to_contain_text("pay")


def test_every_kind_of_step_is_shown_in_order(page, visit, report):
    first = Trace(output="hello", tool_calls=(ToolCall("find", agent=0),), agents=(AgentCall("clerk"),))
    trace = Trace(
        turns=(Turn("hi", first), Turn("pay", Trace(error="boom"))),
        model_calls=(ModelCall(api="chat", model="m", tools=("find",)), ModelCall(api="chat", model="m", text="hello")),
        files={"notes.txt": "seen"},
        error="boom",
    )
    visit(report(None, {"a": [trace]}), "#case=a")
    expect(page.locator(".kind")).to_have_text(
        ["user", "agent", "model", "tool", "model", "reply", "user", "file", "error"]
    )
    expect(page.locator(".side")).to_have_count(1)
    expect(page.locator(".divergence")).to_have_count(0)


def test_markup_in_traces_stays_text(page, visit, report):
    def traces(outcome):
        text = f"{MARKUP} {outcome}"
        model = ModelCall(api="chat", model=text, text=text, messages=[{"role": "user", "content": text}])
        tool = ToolCall(text, text, text, text)
        return {MARKUP: [Trace(output=text, tool_calls=(tool,), model_calls=(model,), files={text: text})] * 8}

    visit(report(traces("ok"), traces("wrong"), tags=lambda case: (MARKUP,), name=MARKUP, suite=MARKUP))
    expect(page.locator(".output")).to_have_text([f"{MARKUP} ok", f"{MARKUP} wrong"])
    page.click("[data-tag]")
    expect(page.locator(".opener")).to_have_text([MARKUP])
    expect(page.locator("img, blink")).to_have_count(0)
    assert MARKUP in page.title()


def test_a_verdict_without_its_trials_shows_its_explanations_as_text(page, visit):
    visit(html.render(failing_verdict(2, MARKUP)))
    expect(page.locator(".output")).to_have_text([f"{MARKUP}True", f"{MARKUP}False"])
    expect(page.locator(".marked .request")).to_have_count(2)
    expect(page.locator("#gates .badge.fail")).to_have_count(1)
    expect(page.locator("img, blink")).to_have_count(0)


def test_the_guilty_lines_and_the_way_to_accept_come_before_the_cases(page, visit):
    verdict = failing_verdict(1, "answer")
    case = view.broken_cases(verdict)[0].id
    culprit = Culprit(
        case=case, file="bot.py", line=7, last_line=7, diff=f"+{MARKUP}", passes=0, runs=5, certainty=0.99
    )
    visit(html.render(replace(verdict, culprits=(culprit,), gates_file="g.yaml", to_accept=(Acceptance(case="c1"),))))
    expect(page.locator(".findings .culprit")).to_contain_text(f"bot.py:7+{MARKUP}")
    expect(page.locator(".findings .command")).to_contain_text("agentlens accept --gates g.yaml --case c1")


def test_no_verdict_gives_the_cause(page, visit):
    visit(html.render(no_verdict(MARKUP, 3)))
    expect(page.locator("h1")).to_have_text("No verdict.")
    expect(page.locator(".verdict pre")).to_have_text(MARKUP)


def test_ten_thousand_cases_make_a_small_file_and_a_small_page(page, visit, report):
    cases = {f"c{n}": [f"answer {n}"] for n in range(10_000)}
    assert visit(report(cases, cases)).stat().st_size < 2_000_000
    page.fill("#search", "answer 9876")
    expect(page.locator("#count")).to_have_text("1–1 of 1", timeout=30_000)
    page.click(".opener")
    expect(page.locator(".output")).to_have_text(["answer 9876"])
    assert page.evaluate("document.querySelectorAll('body *:not(script)').length") < 1000


def test_it_leads_with_the_decision_in_words_and_bounds_that_make_sense(page, visit, report):
    visit(report({"a": ["ok"] * 8}, {"a": ["wrong"] * 8}, gates_from(GATES)))
    expect(page.locator("h1")).to_contain_text("Failed")
    expect(page.locator("#broken")).to_contain_text("right")
    assert page.locator("#broken").bounding_box()["y"] < page.locator("#cases").bounding_box()["y"]
    expect(page.locator(".metrics tr", has_text="pass_rate")).to_contain_text("lower, with broken cases")
    assert "within noise" not in page.inner_text("main")

    def steps(*counts):
        return {f"c{n}": [Trace(output="ok", steps=count)] for n, count in enumerate(counts)}

    visit(report(steps(1, 2, 4), steps(1, 1, 1)))
    row = page.locator(".metrics tr", has_text="steps")
    expect(row).to_contain_text(re.compile(r"2\.33\s*1\.00.*−2\.33 to .*too few cases to tell", re.S))


def test_a_case_that_was_not_compared_is_never_called_unchanged(page, visit, report):
    cases = {"good": ["ok"], "bad": ["wrong"], "lost": [Trace(fault="the provider is down")]}
    visit(report(None, cases))
    expect(page.locator("tr.case .status")).to_have_text(["failed", "unscored", "passed"])
    visit(report(cases, cases | {"new": ["ok"]}))
    expect(page.locator("tr.case .badge")).to_have_text(["unprotected", "unscored", "passing", "passed"])


def test_search_finds_whatever_any_trial_was_asked_said_or_did(page, visit, report, record):
    record.inputs["late"] = "filler " * 500 + "Malmö"
    same = {"late": ["ok"], "tool": calls("ok", ("issue_refund", {"to": "Ωmega"}))[:1], "second": ["ok", "ok zebra"]}
    visit(report(same | {"old": ["ok walrus"]}, same | {"old": ["ok"]}))
    wanted = {"MALMO\u0308": "late", "issue_refund": "tool", "walrus": "old", "ωmega": "tool", "zebra": "second"}
    for words, case in wanted.items():
        page.fill("#search", words)
        expect(page.locator(".opener")).to_have_text([case])
    page.fill("#search", "right")
    expect(page.locator("#count")).to_have_text("1–4 of 4")


def test_a_link_to_a_case_that_is_gone_says_so(page, visit, shop):
    visit(shop, "#case=gone")
    expect(page.locator("#notice")).to_contain_text("no case “gone”")
    expect(page.locator(".opener")).to_have_count(25)
    expect(page.locator(".opened")).to_have_count(0)
    page.click("#broken [data-case=c7]")
    expect(page.locator(".detail")).to_contain_text("ask c7")
    expect(page.locator("#notice")).to_be_hidden()
