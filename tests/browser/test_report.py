import pytest
from verdicts import failing_verdict

from agentlens.core.gates import Gates
from agentlens.core.records import AgentCall, ModelCall, ToolCall, Trace, Turn
from agentlens.report import html
from agentlens.store.comparisons import against, read_comparison
from agentlens.verdict.decide import decide
from agentlens.verdict.model import no_verdict

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

MARKUP = "</script><!--</title></pre>\"'><img src=x onerror=document.title=1><blink>&amp;{{7*7}}"


@pytest.fixture
def visit(page, tmp_path):
    def visit(text, fragment=""):
        path = tmp_path / "report.html"
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri() + fragment)
        return path

    return visit


@pytest.fixture
def report(store, record):
    def report(before, after, **more):
        baseline = before and record(before, **more)
        verdict = decide(read_comparison(store, against(store, record(after, **more), baseline), Gates()))
        return html.render(verdict, lambda number: store.trials(store.find(str(number))))

    return report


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
    assert low < float(plot.locator("circle").get_attribute("cx")[:-1]) < 50 < high
    assert [url for url in fetched if not url.startswith("blob:")] == [path.as_uri()]


def test_filters_and_search_combine(page, visit, shop):
    visit(shop)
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
    for _ in range(26):
        page.keyboard.press("j")
    expect(page.locator("#count")).to_have_text("26–30 of 30")
    expect(page.locator(":focus")).to_have_text("c25")
    for key in ("/", "c", "1", "Enter", "ArrowDown", "Enter"):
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
    expect(page.locator(".across", has_text="pay").locator(".step")).to_have_count(2)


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


def test_a_huge_trial_is_cut_around_its_difference(page, visit, report):
    long, steps = " ".join(map(str, range(100_000))), [("step", n) for n in range(1000)]
    text = report({"a": calls(f"{long} ok", *steps)[:1]}, {"a": calls(f"{long} wrong", *steps[:900], ("slip",))[:1]})
    assert len(text) < 100_000
    visit(text, "#case=a")
    expect(page.locator(".output ins")).to_have_text(["wrong"])
    expect(page.locator(".marked")).to_contain_text("slip")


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


def test_no_verdict_gives_the_cause(page, visit):
    visit(html.render(no_verdict(MARKUP, 3)))
    expect(page.locator("h1")).to_have_text("No verdict.")
    expect(page.locator(".verdict pre")).to_have_text(MARKUP)


def test_ten_thousand_cases_stay_quick(page, visit, report):
    cases = {f"c{n}": [f"answer {n}"] for n in range(10_000)}
    assert visit(report(cases, cases)).stat().st_size < 2_000_000
    assert page.evaluate("document.querySelectorAll('*').length") < 1000
    search = """box => {
        const start = performance.now();
        box.value = "c9876";
        box.dispatchEvent(new Event("input"));
        return performance.now() - start;
    }"""
    assert page.locator("#search").evaluate(search) < 1000
    page.click(".opener")
    expect(page.locator(".output")).to_have_text(["answer 9876"] * 2)
