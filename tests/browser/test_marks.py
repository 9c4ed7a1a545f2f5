"""From a person's marks in the viewer to `judge calibrate`."""

import json

import pytest
from shops import agent

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

SUITE = """
name: shop
agent: bot:run
judge: openai:gpt-4o-mini
cases:
  - {id: polite, input: please, evaluators: [{judge: It is polite.}, no_error]}
  - {id: brief, input: hurry, evaluators: [{judge: It is brief.}]}
  - {id: unsure, input: maybe, evaluators: [{judge: It is sure.}]}
"""


def test_marks_need_the_token_outlive_their_run_and_calibrate_the_judge(page, viewing, project, model):
    def calibrate():
        return project.agentlens("judge", "calibrate", "suite.yaml", "--repetitions", 1, env=model.env)

    def press(label):
        page.click(f".marking >> text={label}")

    model.reply = lambda text, request: json.dumps({"reason": "fine", "pass": True})
    project.commit({"bot.py": agent(), "suite.yaml": SUITE})
    project.agentlens("run", "suite.yaml", env=model.env)
    assert "Mark some right or wrong in `agentlens view`" in calibrate().stderr
    with viewing(project.root) as address:
        case, pressed = (
            address.partition("?")[0] + "case?suite=shop&case=",
            page.locator(".marking [aria-pressed=true]"),
        )
        page.goto(case + "polite")
        press("Right")
        expect(page.locator(".marking")).to_contain_text("the whole address")
        page.goto(address)
        assert "token" not in page.url
        for name, label in (("polite", "Right"), ("brief", "Wrong"), ("unsure", "Wrong")):
            page.goto(case + name)
            press(label)
            expect(pressed).to_have_text([label])
        page.reload()
        press("Wrong")
        expect(pressed).to_have_count(0)
    assert "Removed 1" in project.agentlens("experiments", "prune", "--keep", 0, "--older-than", 0).stdout
    model.requests.clear()
    shown = calibrate().stdout
    assert "brief: labelled a failure" in shown and "on 2 labelled outputs" in shown and " 50.0% (95%" in shown
    asked = [str(request.json) for request in model.requests]
    assert sorted(("It is brief." in each, "HURRY" in each) for each in asked) == [(False, False), (True, True)]
    project.replace("suite.yaml", "hurry", "take your time")
    assert "on 1 labelled outputs" in calibrate().stdout
