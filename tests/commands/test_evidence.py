"""Green needs evidence, and so does red."""

import json
from itertools import count

import pytest
from shops import ASK, BREAK_C3, CHECK, GATES, TURN, agent, start, suite

RAISING = ("return ask(text)",)
SWALLOWING = ("try: return ask(text)", "except Exception: return f'Entschuldigung, {text} geht nicht'")
BOTH_KINDS = pytest.mark.parametrize("asking", [RAISING, SWALLOWING], ids=["raises", "swallows"])
STORED = ("check", "suite.yaml", "--baseline", "baseline", "--gates", "gates.yaml")


def refusal(status, message):
    return status, {"error": {"message": message}}


def counter(project, name="turns"):
    return f"turn({str(project.root.parent / name)!r})"


@BOTH_KINDS
@pytest.mark.parametrize("trouble", ["no key", 403, 404])
@pytest.mark.parametrize("without_model", [1, 10])
def test_an_agent_that_cannot_reach_its_model_gets_no_verdict(project, model, asking, trouble, without_model):
    offline = f"if int(text[1:]) < {without_model}: return text.upper()"
    start(project, {"bot.py": agent(offline, *asking, top=ASK)}, cases=30)
    project.replace("bot.py", "return ask(text)", "return ask(text).lower()")
    model.trouble = lambda request: refusal(trouble, "not for you")
    result = project.agentlens(*CHECK, env={} if trouble == "no key" else model.env)
    assert result.code == 3 and len(result.report["unprotected_cases"]) == 30 - without_model
    assert ("OPENAI_API_KEY" if trouble == "no key" else str(trouble)) in result.report["error"]


@BOTH_KINDS
@pytest.mark.parametrize("status", [400, 403])
def test_a_spend_cap_in_mid_run_hides_no_break(project, model, asking, status):
    start(project, {"bot.py": agent(*asking, top=ASK)}, cases=30, extra="concurrency: 1")
    project.replace("bot.py", "return ask(text)", "return ask(text) * (int(text[1:]) < 20)")
    calls = count()
    model.trouble = lambda request: next(calls) >= 20 and refusal(status, "a phrase that is on no list")
    result = project.agentlens(*CHECK, env=model.env)
    assert result.code == 3 and "stopped working" in result.report["error"]


@pytest.mark.parametrize("failure", ["raise ConnectionError('refused')", "return 'No puedo'"])
def test_a_backend_that_goes_down_after_the_screening_clears_no_suspect(project, failure):
    down = f"if {counter(project)} >= 24 and text == 'c1': {failure}"
    start(project, {"bot.py": agent(down, top=TURN)})
    project.replace("bot.py", "text.upper()", "text.upper() * (text != 'c1')")
    result = project.agentlens(*CHECK)
    assert result.code == 3 and "Cannot tell whether `c1` broke" in result.report["error"]


def test_a_case_that_an_outage_left_unscored_is_not_broken(project):
    outage = "type('Unavailable', (Exception,), {'__module__': 'openai', 'status_code': 503})()"
    down = f"if {counter(project)} >= 2 * 61 - 1: raise {outage}"
    start(project, {"bot.py": agent(down, top=TURN)}, cases=61, extra="concurrency: 1")
    result = project.agentlens(*CHECK, "--max-time", "6")
    assert (result.code, result.cases("unconfirmed")) == (3, ["c60"]) and "broken" not in result.stdout


def test_a_case_that_the_base_fails_once_gets_another_look(project):
    start(project, {"bot.py": agent(f"if text == 'c3' and not {counter(project)}: return '?'", top=TURN)})
    project.write({"bot.py": agent(BREAK_C3)})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["c3"])


@pytest.mark.parametrize("impolite", ["turn(LOG) == 1", "True"], ids=["once", "always"])
def test_a_check_that_newly_fails_breaks_a_case_that_fails_another(project, impolite):
    case = "  - {id: refund, input: refund, evaluators: [{contains: Thanks}, {contains: 'of 20.'}]}\n"
    reply = f"if text == 'refund': return 'Thanks. ' * (not ({impolite})) + 'Refund of 20.'"
    start(project, {"bot.py": agent(reply, top=f"{TURN}LOG = {str(project.root.parent / 'turns')!r}")}, more=case)
    project.write({"bot.py": agent("if text == 'refund': return 'Thanks. Refund of 2000.'")})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed"), result.report["unprotected_cases"]) == (1, ["refund"], [])
    assert [check["name"] for check in result.named("cases", "refund")["why"]["failed_checks"]] == ["contains_2"]


@pytest.mark.parametrize("where", ["in the project", "outside"])
def test_trials_that_race_are_judged_one_at_a_time(project, where):
    path = "test.db" if where == "in the project" else str(project.root.parent / "test.db")
    racing = agent(
        f"db = sqlite3.connect({path!r}, isolation_level=None, timeout=30)",
        "db.execute('create table if not exists orders (id)'); db.execute('delete from orders')",
        "db.execute('insert into orders values (?), (0)', (text,)); time.sleep(0.04)",
        "return ''.join(str(row[0]).upper() for row in db.execute('select id from orders where id != 0'))",
        top="import sqlite3",
    )
    start(project, {"bot.py": racing}, extra="concurrency: 8")
    project.write({"bot.py": racing + "# harmless"})
    harmless = project.agentlens(*CHECK)
    assert (harmless.code, harmless.named("metrics", "pass_rate")["candidate"]) == (0, 1)
    assert "passed when run alone" in harmless.stdout
    project.replace(
        "bot.py", "select id from orders where id != 0'", "select id from orders' + ' where id != 0' * (text != 'c3')"
    )
    broken = project.agentlens(*CHECK)
    assert (broken.code, broken.cases("regressed")) == (1, ["c3"])


def test_every_report_names_the_cases_that_protect_nothing(project, tmp_path):
    start(project, {"bot.py": agent(BREAK_C3, "if text in ('c5', 'c6'): raise KeyError(text)")})
    project.write({"suite.yaml": suite(more="  - {id: added, input: x, expected: y}")})
    formats = {name: tmp_path / f"report.{name}" for name in ("markdown", "html", "junit", "csv")}
    result = project.agentlens(*CHECK, *(word for name, path in formats.items() for word in (f"--{name}", path)))
    assert (result.code, result.report["protected_cases"]) == (0, 9)
    assert result.report["unprotected_cases"] == ["c3", "c5", "c6", "added"]
    groups = [(group["kind"], group["cases"]) for group in result.report["unprotected_groups"]]
    assert groups == [("checks", ["c3", "added"]), ("error", ["c5", "c6"])]
    for text in (result.stdout, formats["markdown"].read_text(), formats["html"].read_text()):
        assert "A break could show in 9 of 13 cases" in text and "KeyError" in text
    assert all(formats[name].read_text().count("fails on both sides") == 4 for name in ("junit", "csv"))


@pytest.mark.parametrize(
    "behaviour",
    ["if int(text[1:]) % 5: return 'wrong'", "if text == 'c1': return '?'", "open('calls.txt', 'a').write(text)"],
    ids=["passes a fifth", "one known failure", "appends to a log"],
)
def test_hard_suites_known_failures_and_logs_still_get_a_verdict(project, behaviour):
    start(project, {"bot.py": agent(behaviour)}, cases=15)
    project.write({"bot.py": agent(behaviour) + "# harmless"})
    assert project.agentlens(*CHECK).code == 0
    project.write({"bot.py": agent(behaviour, "if text == 'c5': return '?'")})
    assert project.agentlens(*CHECK).cases("regressed") == ["c5"]


def test_a_collapsed_run_is_not_marked_and_not_trusted(project):
    start(project, {"bot.py": agent("if os.environ.get('MUTE') and text != 'c0': return ''")})
    collapsed = project.agentlens("run", "suite.yaml", "--set-baseline", "--repetitions", 3, env={"MUTE": "1"})
    assert collapsed.code == 3 and "No baseline is marked" in project.agentlens("baseline", "show").stdout
    assert project.agentlens("baseline", "set", "1").code == 0
    project.replace("bot.py", "text.upper()", "text.upper() * (text not in ('c1', 'c2', 'c3'))")
    result = project.agentlens(*STORED)
    assert (result.code, result.cases("regressed")) == (1, ["c1", "c2", "c3"]) and "rose" not in result.stdout


def test_a_single_stored_failure_excuses_nothing(project):
    start(project, {"bot.py": agent("if os.environ.get('UNLUCKY') == text: return '?'")})
    project.agentlens("run", "suite.yaml", "--set-baseline", env={"UNLUCKY": "c3"})
    project.write({"bot.py": agent(BREAK_C3)})
    assert project.agentlens(*STORED).cases("regressed") == ["c3"]


def test_a_renamed_agent_and_suite_are_still_compared(project):
    start(project)
    project.git("rm", "-q", "bot.py", "suite.yaml")
    cases = [{"id": f"c{n}", "input": f"c{n}", "expected": f"C{n}"} for n in range(12)]
    project.write(
        {
            "helper.py": "def answer(text): return text",
            "new.json": json.dumps({"agent": "helper:answer", "cases": cases}),
        }
    )
    result = project.agentlens("check", "new.json", *CHECK[2:])
    assert (result.code, len(result.cases("regressed"))) == (1, 12)


def test_a_new_suite_runs_on_the_bases_agent(project):
    project.commit({"bot.py": agent()})
    project.write({"bot.py": agent(BREAK_C3), "suite.yaml": suite(), "gates.yaml": GATES})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["c3"])


def test_a_run_that_no_gate_applies_to_is_not_drawn_green(project, tmp_path):
    start(project, {"bot.py": agent("return text")})
    result = project.agentlens("run", "suite.yaml", "--gates", "gates.yaml", "--markdown", tmp_path / "report.md")
    assert (
        result.report["summary"].startswith("Nothing was checked") and "✅" not in (tmp_path / "report.md").read_text()
    )


@pytest.mark.parametrize(("broken", "fixed", "code"), [(1, 0, 1), (5, 4, 3), (1, 1, 3), (12, 1, 1)])
def test_compare_blocks_only_on_flips_that_noise_does_not_explain(project, broken, fixed, code):
    project.write({"gates.yaml": "case_regressions: {max: 0}"})
    for name, failing in (("before", range(fixed)), ("after", range(80 - broken, 80))):
        project.write({"runs.csv": "case,passed\n" + "".join(f"t{n},{n not in failing}\n" for n in range(80))})
        project.agentlens("import", "results", "runs.csv", "--name", name)
    result = project.agentlens("compare", "--baseline", "before", "--candidate", "after", "--gates", "gates.yaml")
    assert result.code == code and ("more repetitions" in result.stderr) == (code == 3)


def test_a_new_header_misses_the_cassette(project, model, tmp_path):
    start(project, {"bot.py": agent("return ask(text, session=os.urandom(16).hex())", top=ASK)})
    taped = (*CHECK, "--cassette", tmp_path / "calls.jsonl")
    assert project.agentlens(*taped, env=model.env).code == 0
    assert project.agentlens(*taped, env=model.env).report["model_calls"]["live"] == 0
    model.trouble = lambda request: request.headers.get("tenant") and refusal(400, "no such tenant")
    project.replace("bot.py", "ask(text, session", "ask(text, tenant='eu', session")
    assert project.agentlens(*taped, env=model.env).code == 1
