"""docs/datasets.md and docs/first-cases.md, each with a harmless and a breaking change."""

import json

import pytest
from docs.examples import runs
from docs.reader import Shop
from shops import CHECK, GATES

QUIZ = """
CITIES = {"France": "Paris", "India": "Mumbai"}

def answer(question, history):
    said = " ".join([*(message["content"] for message in history), question])
    return "It is " + next((city for land, city in CITIES.items() if land in said), "unknown")
"""
HELPDESK = """
import re

def look_up(order):
    raise ConnectionError("only in production")

def refund(order, amount):
    raise ConnectionError("only in production")

def run(message):
    order = re.search("[0-9]+", message)[0]
    found = look_up(order)
    if "refund" in message and found["paid"]:
        refund(order, found["total"])
    return f"Thank you for asking about order {order}."
"""


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def broken_by(project, files, old, new):
    project.commit({"quiz.py": QUIZ, "gates.yaml": GATES, **files})
    project.replace("quiz.py", "It is ", "That would be ")
    harmless = project.agentlens(*CHECK)
    assert harmless.code == 0 and not harmless.report["unprotected_cases"], harmless.output
    project.replace("quiz.py", old, new)
    breaking = project.agentlens(*CHECK)
    assert breaking.code == 1, breaking.output
    return [case.rpartition("-")[0] for case in breaking.cases("regressed")]


@runs(samples="datasets#files-of-other-tools", suite="datasets#files-of-other-tools/2")
def test_a_file_of_another_tool(project, samples, suite):
    files = {"samples.jsonl": samples, "suite.yaml": suite, "quiz.py": QUIZ.replace("Mumbai", "Bombay")}
    assert broken_by(project, files, "Bombay", "Delhi") == ["what-is-the-largest"]


@runs(table="datasets#any-other-file", suite="datasets#any-other-file/2")
def test_a_map(project, table, suite):
    assert broken_by(project, {"tickets.csv": table, "suite.yaml": suite}, "Paris", "Lyon") == ["what-is-the-capital"]


@runs(suite="datasets#starting-mid-conversation")
def test_a_history(project, suite):
    assert broken_by(project, {"suite.yaml": suite}, "in history)", "in [])") == ["what-is-the-capital"]


def chat(asked, **results):
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in results]
    answers = [{"type": "tool_result", "tool_use_id": name, "content": json.dumps(it)} for name, it in results.items()]
    said = zip(("user", "assistant") * 2, (asked, calls, answers, "Done."), strict=True)
    return json.dumps({"messages": [{"role": role, "content": content} for role, content in said]}) + "\n"


@runs(start="first-cases#your-first-cases", check="first-cases#your-first-cases/2")
def test_from_a_log_to_a_blocked_change(shop, start, check):
    order = {"paid": True, "total": 59}
    log = chat("Where is 12?", look_up=order) + chat("Please refund 13", look_up=order, refund="done")
    shop.write({"helpdesk.py": HELPDESK, "chats.jsonl": log, "gates.yaml": GATES})
    assert shop.shell(start).code == 0
    shop.commit()
    shop.replace("helpdesk.py", "Thank you for asking about", "I have dealt with")
    assert shop.shell(check).code == 0
    shop.replace("helpdesk.py", 'found["total"]', '100 * found["total"]')
    blocked = shop.shell(check)
    assert blocked.code == 1 and "1 case broke (`please-refund-" in blocked.stdout
    assert "amount is 5900 instead of 59" in blocked.stdout
