"""`accept`, and the trades that it settles."""

import random
import re
import shlex

import pytest
import yaml
from repos import Project
from shops import ASK, BREAK_C3, CHECK, GATES, agent, start, suite

ASKING = agent("return ask(MODEL + ' ' + text)", top=f"{ASK}\nMODEL = 'old'")
COMMENTED = "# Ours.\nregressions: {max: 0}  # metrics\ncase_regressions: {max: 0}\n"


def trade(project, model, gates=COMMENTED):
    """The new model breaks c3 and fixes c10 to c17. Both are unsteady on c18 and c19."""
    chance = random.Random(1)

    def reply(text, _):
        name, case = text.split()
        is_wrong = int(case[1:]) in ((3,) if name == "new" else range(10, 18))
        return "wrong" + case if is_wrong or (case in ("c18", "c19") and chance.random() < 0.3) else case.upper()

    model.reply = reply
    start(project, {"bot.py": ASKING, "gates.yaml": gates + "margins: {latency_ms: {absolute: 5000}}\n"}, cases=20)
    project.git("checkout", "-qb", "pr")
    project.replace("bot.py", "'old'", "'new'")
    project.commit()


def commands(comment):
    return [shlex.split(line)[1:] for line in re.findall(r"^agentlens accept .*", comment.read_text(), re.MULTILINE)]


def accepted(project):
    return yaml.safe_load((project.root / "gates.yaml").read_text())["accept"]


def test_the_comments_command_works_on_a_laptop_and_the_next_check_is_free(project, model, tmp_path):
    trade(project, model)
    blocked = project.agentlens(*CHECK, "--markdown", tmp_path / "comment.md", env=model.env)
    assert blocked.code == 1 and blocked.report["summary"].startswith("Failed: 1 case broke (`c3`); 8 cases were fixed")

    project.git("clone", "-q", ".", tmp_path / "laptop")
    laptop = Project(tmp_path / "laptop")
    laptop.git("remote", "set-head", "origin", "main")
    (command,) = commands(tmp_path / "comment.md")
    assert laptop.agentlens(*command).code == 0 and not (laptop.root / ".agentlens").exists()
    assert (laptop.root / "gates.yaml").read_text().startswith(COMMENTED)
    laptop.commit()

    project.git("pull", "-q", laptop.root, "pr")
    calls = len(model.requests)
    passed = project.agentlens(*CHECK, env=model.env)
    assert (passed.code, passed.report["trials"], len(model.requests)) == (0, 0, calls)
    assert passed.report["summary"].startswith("Passed: 1 broken case is accepted; 8 cases were fixed")


def test_gates_state_a_trade(project, model):
    trade(project, model, "net_case_regressions: {max: 0}\n")
    result = project.agentlens(*CHECK, env=model.env)
    assert result.code == 0 and "allows this: 1 case broke and 8 cases were fixed" in result.stdout
    assert result.named("gates", "net_case_regressions")["actual"] == -7


def test_a_spent_entry_is_cleared_and_its_reason_can_serve_again(project):
    old = "accept:\n  # Why not.\n  - {case: c3, reason: meant}\n  - {metric: steps, reason: older}\n"
    start(project, {"gates.yaml": GATES + old}, cases=5)
    assert "No check" in project.agentlens("accept", "--reason", "meant").stderr
    project.write({"bot.py": agent(BREAK_C3)})
    assert project.agentlens(*CHECK).code == 1
    assert "Did you mean `c3`" in project.agentlens("accept", "--reason", "meant", "--case", "c3x").stderr
    assert project.agentlens("accept", "--reason", " ").code == 2
    for _ in range(2):
        assert project.agentlens("accept", "--reason", "meant").code == 0
        now = "accept:\n  # Why not.\n  - {case: c3, reason: meant (again)}\n"
        assert (project.root / "gates.yaml").read_text() == GATES + now
    assert project.agentlens(*CHECK).code == 0
    assert "nothing to accept" in project.agentlens("accept", "--reason", "meant").stderr


@pytest.mark.parametrize(
    ("change", "entries"),
    [
        ("if int(text[1:]) < 12: return 'wrong' + text", [{"case": f"c{n}"} for n in range(12)]),
        (f"{BREAK_C3}\n    return {{'output': text.upper(), 'cost_usd': 2}}", [{"case": "c3"}, {"metric": "cost_usd"}]),
    ],
    ids=["the cases explain the fall", "the cost blocks too"],
)
def test_a_metric_is_accepted_only_if_it_blocks_without_the_cases(project, change, entries):
    priced = "return {'output': text.upper(), 'cost_usd': 1}"
    start(project, {"bot.py": agent(priced)}, cases=24)
    project.write({"bot.py": agent(change, priced)})
    assert project.agentlens(*CHECK).named("gates", "regressions")["status"] == "fail"
    assert project.agentlens("accept", "--reason", "meant").code == 0
    assert accepted(project) == [entry | {"reason": "meant"} for entry in entries]
    again = project.agentlens(*CHECK)
    assert (again.code, again.report["trials"]) == (0, 0)


def test_a_gate_that_no_entry_lifts_is_named(project):
    start(project, {"gates.yaml": GATES + "cost_usd: {max: 1}\n"}, cases=5)
    project.write({"bot.py": agent(BREAK_C3, "return {'output': text.upper(), 'cost_usd': 2}")})
    assert "No entry can lift `cost_usd`" in project.agentlens(*CHECK).stdout
    assert "No entry can lift `cost_usd`" in project.agentlens("accept", "--reason", "meant").stdout
    assert project.agentlens(*CHECK).code == 1 and project.agentlens("accept", "--reason", "meant").code == 2


def test_entries_name_their_suite_where_there_are_several(project, tmp_path):
    suites = {f"suites/{name}.yaml": suite(5).replace("shop", name) for name in ("one", "two", "gone")}
    project.commit({"bot.py": agent(), "gates.yaml": GATES, **suites})
    project.write({"bot.py": agent(BREAK_C3)})
    (project.root / "suites/gone.yaml").unlink()
    check = ("check", "suites", "--base", "main", "--gates", "gates.yaml")
    assert project.agentlens(*check, "--markdown", tmp_path / "comment.md", "--json", tmp_path / "a.json").code == 1
    assert "Add --suite" in project.agentlens("accept", "--reason", "meant", "--case", "c3").stderr

    cases = [{"case": "c3", "suite": name, "reason": "an intended change"} for name in ("one", "two")]
    everything = [*cases, {"suite": "gone", "reason": "an intended change"}]
    bare = ["accept", "--reason", "an intended change"]
    for lines, entries in (
        ([bare], cases),
        ([[*bare, "--report", tmp_path / "a.json"]], everything),
        (commands(tmp_path / "comment.md"), everything),
    ):
        project.git("checkout", "gates.yaml")
        assert all(project.agentlens(*line).code == 0 for line in lines)
        assert sorted(accepted(project), key=str) == entries
    again = project.agentlens(*check)
    assert (again.code, again.report["trials"]) == (0, 0)
