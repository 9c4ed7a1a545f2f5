"""docs/report.md, and the trades and `accept` of docs/gates.md."""

import re

import yaml
from docs.examples import runs
from docs.reader import Shop
from shops import BREAK_C3, CHECK, GATES, agent, start, suite

AGENT = """
def run(question):
    topic, days = question.split()[0], int(question.split()[-2])
    calls = []
    if topic == "Refund":
        calls.append({"name": "check_policy", "arguments": {"days": days}, "result": {"allowed": days <= 30}})
        reply = "Too late." if not calls[0]["result"]["allowed"] else "Refunded."
        calls += [{"name": "refund"}] * (reply == "Refunded.")
    elif topic == "Track":
        reply = "On its way."
    else:
        reply = "Please call us."
    return {"output": reply, "tool_calls": calls, "cost_usd": 0.002}
"""


def cases():
    asked = {f"refund-day-{day}": (f"Refund after {day} days", "Refunded.") for day in (1, 7, 14, 29, 30)}
    asked |= {f"track-day-{day}": (f"Track after {day} days", "On its way.") for day in (1, 2, 3, 4)}
    asked |= {"cancel": ("Cancel after 1 days", "Cancelled."), "invoice": ("Invoice after 1 days", "Sent.")}
    return [{"id": name, "input": question, "expected": reply} for name, (question, reply) in asked.items()]


def comment_of(project):
    project.agentlens(*CHECK, "--fresh", "--markdown", "../comment.md")
    return re.sub(r"--base \w+", "--base 3f2a9c1d04b7", (project.root.parent / "comment.md").read_text())


def folded(comment):
    return re.sub(r"(?s)(?<=</summary>).*?</details>", " … </details>", comment)


@runs(blocked="report#a-blocked-change", case="report#a-broken-case", quiet="report#a-quiet-pass")
def test_the_reports_are_real(project, blocked, case, quiet):
    def written(chosen):
        return yaml.safe_dump({"name": "shop", "agent": "bot:run", "cases": chosen}, sort_keys=False)

    project.commit({"bot.py": AGENT, "suite.yaml": written(cases()), "gates.yaml": GATES})
    project.replace("bot.py", "days <= 30", "days < 28")
    project.replace("bot.py", '"Please call us."', '"Cancelled." if topic == "Cancel" else "Please call us."')
    project.replace("bot.py", 'reply = "On its way."', 'reply, calls = "On its way.", [{"name": "send_email"}]')
    project.replace("bot.py", "0.002", "0.001")
    project.write({"suite.yaml": written(cases()[1:])})
    comment = comment_of(project)
    assert folded(comment) == blocked and case in comment

    project.git("checkout", ".")
    project.commit({"suite.yaml": written(cases()[:-2])})
    project.replace("bot.py", "days <= 30", "days < 31")
    assert folded(comment_of(project)) == quiet


@runs(gates="gates#trades")
def test_a_trade_passes_unless_it_costs_a_billing_case(project, gates):
    tagged = suite().replace('"id": "c4",', '"id": "c4", "tags": ["billing"],')
    start(project, {"bot.py": agent("if text == 'c5': return 'wrong'"), "suite.yaml": tagged, "gates.yaml": gates})
    for change, code in ((BREAK_C3, 0), (BREAK_C3.replace("c3", "c4"), 1)):
        project.write({"bot.py": agent(change)})
        assert project.agentlens(*CHECK).code == code


@runs(command="gates#let-accept-write-the-entries")
def test_accept_lets_the_change_through(tmp_path, command):
    shop = Shop(tmp_path / "shop")
    shop.break_refunds()
    assert shop.check(GATES).code == 1 and shop.shell(command).code == 0
    assert shop.check(shop.read("gates.yaml")).code == 0
