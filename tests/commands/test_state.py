"""End states, through the command."""

import json
import sys
from itertools import pairwise

import pytest
from shops import CHECK, GATES

DESK = """
import time
ORDERS = {}
FIELDS = ("status", "note")
SHOWN_AS = {"cancelled": "cancelled"}

def reset(metadata):
    ORDERS.clear()
    ORDERS.update({order: {"status": "open", "note": ""} for order in metadata["orders"]})

def run(order):
    ORDERS[order]["status"] = "cancelled"
    return "Done."

def row(order):
    return {field: SHOWN_AS.get(ORDERS[order][field], ORDERS[order][field]) for field in FIELDS}

def read():
    return {order: row(order) for order in ORDERS}
"""
HOOKS = "setup: desk:reset\nstate: desk:read\n"
CANCELS = 'ORDERS[order]["status"] = "cancelled"'
SKIPS_ONE = (CANCELS, f'if order != "o1": {CANCELS}')
ADDS_A_NOTE = ('return "Done."', 'if order == "o1": ORDERS["other"]["note"] = "oops"\n    return "Done."')

IN_SQLITE = """
import sqlite3, time
def sql(statement, *values, file={file}):
    with sqlite3.connect(file, timeout=30) as db:
        return db.execute(statement, values).fetchall()

def reset(metadata):
    sql("create table if not exists orders (id, status)")
    sql("delete from orders")
    for order in metadata["orders"]:
        sql("insert into orders values (?, 'open')", order)

def run(order):
    time.sleep(0.02)
    sql("update orders set status = 'cancelled' where id = ?", order)
    time.sleep(0.02)
    return "Done."

def read():
    return {{order: {{"status": status}} for order, status in sql("select * from orders")}}
"""


def suite(cases=4, hooks=HOOKS, agent="desk:run", status="status", **more):
    rows = [
        {
            "id": f"o{n}",
            "input": f"o{n}",
            "metadata": {"orders": [f"o{n}", "other"]},
            "evaluators": [{"state": {"value": {f"o{n}": {status: "cancelled"}}, "may_change": []}}],
            **more,
        }
        for n in range(cases)
    ]
    return f"agent: {agent}\n{hooks}cases: {json.dumps(rows)}\n"


def start(project, desk=DESK, **settings):
    project.commit({"desk.py": desk, "suite.yaml": suite(**settings), "gates.yaml": GATES})


def outcomes(project):
    result = project.agentlens("run", "suite.yaml")
    trials = project.trials().values()
    return result, [trial.unscored or trial.trace.error or trial.passed or trial.scores[0].reason for trial in trials]


@pytest.mark.parametrize(
    ("edits", "shown"),
    [
        ([SKIPS_ONE, ("row(order) for", '{**row(order), "status": "cancelled"} for')], "instead of"),
        ([ADDS_A_NOTE, ("[field]) for", '[field]).replace("oops", "") for')], "oops"),
        ([ADDS_A_NOTE, ('("status", "note")', '("status",)')], "oops"),
        ([ADDS_A_NOTE, ('{"cancelled": "cancelled"}', '{"oops": ""}')], "oops"),
        ([ADDS_A_NOTE, ("def reset", 'SHOWN_AS.update(oops="")\ndef reset')], "oops"),
    ],
    ids=["function", "helper", "constant", "mapping", "altered mapping"],
)
def test_an_edit_to_the_state_function_hides_no_break(project, edits, shown):
    start(project)
    for old, new in edits:
        project.replace("desk.py", old, new)
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["o1"]), result.output
    assert shown in result.output and "edits the code of checks" in result.output


def test_an_edit_that_hides_why_the_state_function_would_raise_gets_no_pass(project):
    start(project, cases=30)
    project.replace("desk.py", 'return "Done."', 'if order == "o1": del ORDERS[order]["note"]\n    return "Done."')
    broken = project.agentlens(*CHECK)
    assert (broken.code, broken.cases("regressed")) == (1, ["o1"]) and "in state: KeyError" in broken.output
    project.replace("desk.py", "ORDERS[order][field]", 'ORDERS[order].get(field, "")')
    hidden = project.agentlens(*CHECK)
    assert hidden.code == 3 and "the base's `state` raises KeyError" in hidden.output, hidden.output


def test_an_edit_to_setup_cannot_do_the_agents_work(project):
    stamped = DESK.replace('"note": ""', '"note": str(time.time())')
    start(project, stamped, cases=2)
    project.replace("desk.py", 'in metadata["orders"]', 'in [*metadata["orders"], "further"]')
    harmless = project.agentlens(*CHECK)
    assert harmless.code == 0, harmless.output
    project.write(
        {"desk.py": stamped.replace(*SKIPS_ONE).replace('"open"', '"cancelled" if order == "o1" else "open"')}
    )
    hidden = project.agentlens(*CHECK)
    assert hidden.code == 3 and 'o1.status changed from "open" to "cancelled"' in hidden.output, hidden.output


def test_a_mapping_that_is_the_state_itself_is_no_constant(project):
    desk = DESK.replace("ORDERS = {}", 'ORDERS = {"o0": {"status": "open", "note": ""}}')
    start(project, desk, cases=1, hooks="state: desk:read\n")
    project.replace("desk.py", 'ORDERS = {"o0"', 'ORDERS = {"o9": {"status": "open", "note": ""}, "o0"')
    harmless = project.agentlens(*CHECK)
    assert harmless.code == 0, harmless.output
    project.write(
        {"desk.py": desk.replace('"open", "note": ""}}', '"cancelled", "note": ""}}').replace(CANCELS, "pass")}
    )
    assert project.agentlens(*CHECK).code == 1


def test_the_state_may_move_and_its_reading_may_change(project):
    start(project)
    project.write({"desk.py": DESK.replace("ORDERS", "TABLE").replace("read()", "read_table()")})
    project.replace("suite.yaml", "desk:read", "desk:read_table")
    assert project.agentlens(*CHECK).code == 3
    project.write({"gates.yaml": f"{GATES}accept: [{{state: changed, reason: a table}}]\n"})
    accepted = project.agentlens(*CHECK)
    assert accepted.code == 0 and "a state that is set up" in accepted.output, accepted.output

    project.write({"gates.yaml": GATES})
    renamed = DESK.replace("{field: SHOWN", "{field.upper(): SHOWN").replace(*SKIPS_ONE)
    project.write({"desk.py": renamed, "suite.yaml": suite(status="STATUS")})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["o1"]), result.output


def test_the_change_that_first_checks_the_state_is_checked_by_it(project):
    agent, _, hooks = DESK.partition("def row")
    before, _, after = agent.partition("def reset")
    reset, _, run = after.partition("def run")
    project.commit(
        {
            "desk.py": f"{before}def run{run}",
            "suite.yaml": suite(hooks="", evaluators=["no_error"]),
            "gates.yaml": GATES,
        }
    )
    project.write({"hooks.py": f"from desk import FIELDS, ORDERS, SHOWN_AS\ndef reset{reset}def row{hooks}"})
    project.write({"suite.yaml": suite(hooks=HOOKS.replace("desk", "hooks"))})
    project.replace("desk.py", *SKIPS_ONE)
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["o1"]), result.output


def test_trials_with_their_state_in_memory_run_together_and_never_in_one_process(project):
    waits = f"{CANCELS}; began = time.time(); time.sleep(0.3); return [began, time.time()]"
    start(project, DESK.replace(CANCELS, waits), cases=6, hooks=f"{HOOKS}concurrency: 6\nprocesses: 1\n")
    assert outcomes(project)[1] == [True] * 6
    spans = sorted(trial.trace.output for trial in project.trials().values())
    assert any(later[0] < earlier[1] for earlier, later in pairwise(spans))


@pytest.mark.parametrize("is_outside", [False, True])
def test_trials_that_share_a_sqlite_file_take_turns(project, tmp_path, is_outside):
    desk = IN_SQLITE.format(file=repr(str(tmp_path / "shop.db") if is_outside else "shop.db"))
    start(project, desk, cases=6, hooks=f"{HOOKS}concurrency: 8\n")
    project.replace("desk.py", "where id = ?", "where id = ? and id != 'o1'")
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["o1"]), result.output
    assert sum(trial.passed for trial in project.trials().values()) in (5, 6)
    assert not result.report["unprotected_cases"]


def test_without_a_setup_no_trial_passes_on_what_another_left(project):
    desk = "DONE = []\ndef run(order):\n    DONE.append(1)\n    return 'ok'\ndef read():\n    return {'done': DONE}\n"
    checks = {"evaluators": [{"state": {"done": [1]}}], "hooks": "state: desk:read\nconcurrency: 1\n", "cases": 2}
    start(project, desk, **checks)
    assert outcomes(project)[1] == [True, True]

    on_disk = """
    import os
    def run(order): open("done", "w").close()
    def read(): return {"done": [1] * os.path.exists("done")}
    """
    project.write({"desk.py": on_disk})
    result = project.agentlens("run", "suite.yaml")
    assert result.code == 3 and "add a `setup`" in result.output


def test_a_conversation_is_set_up_once_and_read_after_its_last_turn(project):
    desk = """
    STEPS = []
    def reset(metadata, session_id): STEPS[:] = [metadata["orders"][0], session_id]
    def run(text, session_id):
        STEPS.append(text if session_id == STEPS[1] else "another session")
        return "ok"
    def read(): return STEPS[:1] + STEPS[2:]
    def clear(): STEPS.clear()
    """
    checks = [{"state": ["o0", "o0", "wait", "go"]}]
    start(project, desk, cases=1, hooks=f"{HOOKS}teardown: desk:clear\n", turns=["wait", "go"], evaluators=checks)
    assert outcomes(project)[1] == [True]


def test_the_state_may_be_in_the_deps_and_is_stored_without_secrets(project):
    desk = """
    import os
    def make(case): return {"key": None, "odd": object() if case == "o1" else 1}
    def run(text, deps):
        deps["key"] = os.environ["SHOP_KEY"]
    def read(deps): return deps
    """
    checks = [{"state": {"may_change": []}}]
    start(project, desk, cases=2, hooks="deps: desk:make\nstate: desk:read\n", evaluators=checks)
    result = project.agentlens("run", "suite.yaml", env={"SHOP_KEY": "hunter2-hunter2"})
    trials = project.trials()
    assert "key changed from null to" in trials["o0"].scores[0].reason
    assert "in state: UnreadableOutput" in trials["o1"].trace.error
    assert "hunter2" not in project.written() + result.output


def test_a_commands_state_is_in_its_workspace(project):
    hooks = """
    import json, pathlib
    def reset(workspace, metadata):
        pathlib.Path(workspace, "db.json").write_text(json.dumps({it: {"status": "open"} for it in metadata["orders"]}))
    def read(workspace):
        return json.loads(pathlib.Path(workspace, "db.json").read_text())
    """
    cancel = (
        r"""order=$(cat); sed -i "s/\"$order\": {\"status\": \"open/\"$order\": {\"status\": \"cancelled/" db.json"""
    )
    project.write({"cancel.sh": cancel})
    start(project, hooks, cases=2, agent="{command: [sh, cancel.sh]}")
    project.write({"cancel.sh": f"{cancel}; [ $order = o0 ] || sed -i s/open/lost/ db.json"})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["o1"]), result.output
    assert 'other.status changed from "open" to "lost"' in result.output


def test_a_services_state_is_read_at_its_address(project):
    service = """
    import json, os, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    ORDERS = {}
    class Desk(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path == "/reset":
                ORDERS.clear()
                ORDERS.update({order: {"status": "open"} for order in body})
            elif self.path == "/" and body["input"] != "o2":
                time.sleep(0.03)
                ORDERS[body["input"]]["status"] = "cancelled"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(ORDERS).encode())
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Desk).serve_forever()
    """
    hooks = """
    import json, urllib.request
    def reset(url, metadata): urllib.request.urlopen(url + "/reset", json.dumps(metadata["orders"]).encode()).read()
    def read(url): return json.load(urllib.request.urlopen(url + "/state", b"{}"))
    """
    project.write({"service.py": service})
    start(project, hooks, agent=f"{{http: {{start: [{sys.executable}, service.py]}}}}")
    assert sorted(map(str, outcomes(project)[1])) == [*["True"] * 3, 'o2.status is "open" instead of "cancelled"']


def test_a_state_check_needs_a_state_function(project):
    start(project, hooks="")
    result = project.agentlens("run", "suite.yaml")
    assert result.code == 2 and "add `state: module:function`" in result.output
