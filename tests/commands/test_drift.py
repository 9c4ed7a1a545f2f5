"""`agentlens drift`."""

import json
from datetime import date, timedelta

from model_server import Model
from shops import ASK, BREAK_C3, agent, start

from agentlens.core.records import Summary, Trace, Trial
from agentlens.store import open_store


def drift(project, *options, env=None):
    return project.agentlens(
        "drift", "suite.yaml", "--json", project.root.parent / f"{project.root.name}-report.json", *options, env=env
    )


def test_a_fall_is_dated_and_reported_until_it_is_mended_or_accepted(project):
    good = start(project, cases=4)
    assert "starts the history" in drift(project, "--repetitions", 5).stdout
    project.git("checkout", "-qb", "other")
    project.commit({"bot.py": agent("if text == 'c1': return 'wrong'")})
    assert drift(project).code == 1
    project.git("checkout", "-q", "main")
    bad = project.commit({"bot.py": agent(BREAK_C3)})
    first = drift(project)
    project.commit()
    for result in (first, drift(project)):
        (fall,) = result.report["falls"]
        assert (result.code, fall["case"], fall["before"], fall["after"]) == (1, "c3", 1, 0)
        assert (fall["last_before"]["commit"], fall["first_after"]["commit"]) == (good, bad)
    assert first.report["trials"] == 4 + 10 and "against 1 earlier run" in first.stdout
    assert json.loads(project.agentlens("report", first.report["candidate"]["id"], "--format", "json").stdout)["falls"]
    assert drift(project, "--since", date.today() + timedelta(days=2)).code == 0
    project.commit({"bot.py": agent()})
    assert drift(project).code == 0


def test_the_model_is_asked_anew_and_an_outage_is_no_fall_and_no_history(project):
    start(project, {"bot.py": agent("return ask(text)", top=ASK)}, cases=4)
    with Model() as model:
        assert drift(project, "--repetitions", 5, env=model.env).code == 0
        model.trouble = lambda request: (401, {"error": {"message": "The key has expired."}})
        assert drift(project, env=model.env).code == 3
        model.trouble, model.reply = lambda request: None, lambda text, request: "?" if text == "c2" else text.upper()
        result = drift(project, env=model.env)
    assert result.code == 1 and "1 case fell (`c2`), against 1 earlier run" in result.stdout
    assert "with the commit still" in result.stdout and "cannot fail" not in result.stdout


def test_errors_everywhere_are_no_verdict_and_wrong_answers_everywhere_a_fall(project):
    start(project, cases=4)
    drift(project, "--repetitions", 5)
    project.commit({"bot.py": agent("raise RuntimeError('the index is down')")})
    assert drift(project).code == 3
    project.commit({"bot.py": agent("return 'no'")})
    assert len(drift(project).report["falls"]) == 4


def test_replayed_trials_are_no_history(project):
    start(project, cases=1)
    drift(project)
    with open_store(str(project.root / ".agentlens/agentlens.db")) as store:
        earlier = store.get(1)
        earlier.screening = 40
        store.update(earlier)
        store.add_trials([(1, Trial("c0", at, "", Trace(), True), Summary(replayed=True)) for at in range(1, 40)])
    project.commit({"bot.py": agent("return 'no'")})
    assert drift(project).report["trials"] == 1
