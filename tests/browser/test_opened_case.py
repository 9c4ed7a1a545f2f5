"""What an opened case shows of its trials."""

import base64
import random

import pytest
from rapidfuzz.distance import LCSseq

from agentlens.core.records import Document, StateChange, StateReading, ToolCall, Trace, Turn
from agentlens.report import html_cases

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def opened(page, case):
    page.evaluate("id => location.hash = new URLSearchParams({case: id})", case)
    return page.locator(f"tr.case:has(.opener :text-is('{case}')) + .opened")


def test_a_flaky_case_has_every_trial_and_says_why_it_does_not_block(page, visit, report):
    before = {"flaky": ["ok 1", "wrong 2", "ok 3", "ok 4"], "luckier": ["ok 1", "wrong 2"], "broken": ["ok"] * 8}
    after = {"flaky": ["ok 5", "ok 6", "wrong 7", "wrong 8"], "luckier": ["ok 3", "ok 4"], "broken": ["wrong"] * 8}

    def traced(cases):
        return {case: [Trace(it, (ToolCall("say", it),)) for it in outputs] for case, outputs in cases.items()}

    visit(report(traced(before), traced(after)))
    case = opened(page, "flaky")
    expect(case.locator(".reason")).to_contain_text("It fails on the baseline too")
    expect(case.locator(".chips")).to_have_text(["Baseline✓✗✓✓", "Candidate✓✓✗✗"])
    expect(case.locator(".output")).to_have_text(["ok 1", "wrong 7"])
    colours = page.locator(".divergence").evaluate_all("all => all.map(it => getComputedStyle(it).color)")
    assert colours[0] != colours[-1]
    case.locator(".side").first.get_by_label("Trial 2 failed").click()
    case.locator(".side").last.get_by_label("Trial 4 failed").click()
    expect(case.locator(".output")).to_have_text(["wrong 2", "wrong 8"])
    expect(opened(page, "luckier").locator(".output")).to_have_text(["wrong 2", "ok 3"])

    visit(report(None, {"flaky": after["flaky"]}))
    expect(opened(page, "flaky").locator(".output")).to_have_text(["ok 5", "wrong 7"])


def test_a_long_conversation_is_folded_and_never_cut(page, visit, report):
    speech = " ".join(f"word{n}" for n in range(1200))

    def conversation(amount, last):
        turns = [Turn(f"{speech} end", Trace("fine", tuple(ToolCall("look", n) for n in range(300))))]
        return [Trace(last, turns=(*turns, Turn("pay", Trace(last, (ToolCall("pay", {"usd": amount}),)))))]

    visit(report({"a": conversation(20, f"{speech} ok")}, {"a": conversation(2000, f"{speech} wrong")}))
    case = opened(page, "a")
    expect(case.locator(".marked ins")).to_have_text(["2000"])
    expect(case.locator(".output ins")).to_have_text(["wrong"])
    assert case.locator(".step").count() < 12 and case.bounding_box()["height"] < 2000
    while (fold := case.locator(".fold")).count():
        fold.first.click()
    expect(case.locator(".tool-step")).to_have_count(302)
    assert case.locator(".user-step .result").first.text_content() == f"{speech} end"
    assert case.locator(".output").all_text_contents() == [f"{speech} ok", f"{speech} wrong"]


def test_what_differs_is_marked_however_small_and_in_any_script(page, visit, report):
    lines = [f"line {n}" for n in range(120)]
    outputs = {
        "one-line": ("\n".join(lines), "\n".join([*lines[:80], "line changed", *lines[81:]])),
        "boolean": ({"paid": True}, {"paid": 1}),
        "quoted": (1, "1"),
        "newline": ("done", "done\n"),
        "windows": ("a\nb", "a\r\nb"),
        "hindi": ("आपका ऑर्डर कल आएगा", "आपका ऑर्डर काल आएगा"),
        "japanese": ("ご注文は明日届きます", "ご注文は来週届きます"),
        "arabic": ("سيصل طلبك غدا.", "سيصل طلبك اليوم."),
        "result": (Trace("ok", (ToolCall("paid", result=True),)), Trace("ok", (ToolCall("paid", result=1),))),
    }
    visit(report(*({case: [pair[side]] for case, pair in outputs.items()} for side in (0, 1))))
    marked = {
        "one-line": "changed",
        "boolean": "1",
        "hindi": "काल",
        "japanese": "来週",
        "arabic": "اليوم",
        "result": "1",
    }
    for case, word in marked.items():
        expect(opened(page, case).locator("ins")).to_have_text([word])
    expect(opened(page, "quoted").locator(".output")).to_have_text(["1", '"1"'])
    for case, sign in (("newline", "↵"), ("windows", "␍↵")):
        mark = opened(page, case).locator("ins")
        assert mark.evaluate("it => getComputedStyle(it, '::before').content") == f'"{sign}"'

    box = opened(page, "one-line").locator(".output")
    expect(box.last.locator(".fold")).to_have_text(["78 equal lines", "37 equal lines"])
    assert box.evaluate_all("all => all.every(it => it.clientHeight < 250 && it.scrollHeight == it.clientHeight)")
    box.last.locator(".fold").first.click()
    expect(box.first).to_contain_text("line 40")

    box = opened(page, "arabic").locator(".output").last
    whole, last_word = box.bounding_box(), box.locator("ins").bounding_box()
    assert last_word["x"] > whole["x"] + whole["width"] / 2


def test_the_dialogue_the_context_the_state_and_images_are_shown(page, visit, report, project, db):
    def trace(output, status):
        asked = {"id": "1", "name": "cancel", "arguments": {"order": 7}}
        messages = (
            {"role": "user", "content": "Cancel it"},
            {"role": "assistant", "content": "Which order?"},
            {"role": "user", "content": f"This: data:image/png;base64,{PIXEL}"},
            {"role": "assistant", "content": "", "tool_calls": [asked]},
            {"role": "tool", "content": "done", "tool_call_id": "1"},
            {"role": "assistant", "content": output},
        )
        pdf = f"data:application/pdf;base64,{base64.b64encode(b'%PDF' * 50).decode()}"
        return Trace(
            output,
            (ToolCall("cancel", {"order": 7}, pdf),),
            messages=messages,
            context=(Document("Orders can be cancelled.", "policy-1"),),
            state=StateReading({"status": status}, (StateChange(("status",), "open", status),)),
        )

    visit(report({"a": [trace("ok", "cancelled")]}, {"a": [trace("wrong", "lost")]}))
    case = opened(page, "a")
    kinds = ["user", "reply", "user", "tool", "reply", "reply", "context", *["state"] * 4]
    expect(case.locator(".kind")).to_have_text(kinds)
    expect(case.locator(".state-step ins")).to_have_text(["lost"] * 2)
    assert case.locator("img").evaluate("it => it.decode().then(() => it.naturalWidth)") == 1
    shown = project.agentlens("show", "2", "a", "--db", db).stdout
    for text in (case.inner_text(), shown):
        assert all(words in text for words in ("Which order?", "policy-1", "application/pdf", "lost"))
        assert PIXEL[:20] not in text and "JVBER" not in text


def test_a_report_that_would_be_too_large_shortens_whole_trials_and_says_so(page, visit, report, monkeypatch):
    monkeypatch.setattr(html_cases, "_ROOM", 1000)
    long = "x " * 2000
    visit(report({"a": [f"{long}ok"] * 8, "b": [long]}, {"a": [f"{long}wrong"] * 8, "b": [long]}))
    expect(opened(page, "a").locator(".output ins")).to_have_text(["wrong"])
    expect(opened(page, "b")).to_contain_text("only the start of this trial")
    expect(opened(page, "b")).not_to_contain_text("the same on both sides")


def test_the_difference_of_any_two_lists_keeps_both_and_shares_all_that_it_can(page, visit, report):
    draw = random.Random(0)
    pairs = [[draw.choices("abc", k=draw.randrange(14)) for _ in range(2)] for _ in range(500)]
    visit(report(None, {"a": ["ok"]}))
    for pair, found in zip(pairs, page.evaluate("pairs => pairs.map(it => stretches(...it))", pairs), strict=True):
        assert [[item for each in found for item in each[side]] for side in ("before", "after")] == pair
        same = [each for each in found if each["same"]]
        assert all(each["before"] == each["after"] for each in same)
        assert sum(len(each["before"]) for each in same) == LCSseq.similarity(*pair)
