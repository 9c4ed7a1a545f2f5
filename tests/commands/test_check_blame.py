"""`check --blame`."""

import json

import cmarkgfm
from github import APP, GitHub
from shops import BREAK_C3, CHECK, agent, start, suite

from agentlens.ci.github import GitHub as Client
from agentlens.core.culprits import Culprit
from agentlens.report import json_file
from agentlens.store import open_store
from agentlens.verdict.model import Verdict

FAULT = "if text in ('c3', 'c4'): return 'wrong'  # ``` <img src=x> @everyone hunter2hunter2hunter2"
SECRET = {"SHOP_API_KEY": "hunter2hunter2hunter2"}


def stored(project):
    with open_store(str(project.root / ".agentlens/agentlens.db")) as store:
        return [(each.role, len(list(store.trials(each)))) for each in store.experiments()]


def test_the_culprit_reaches_every_report_and_no_trial_of_it_is_stored(project, tmp_path, monkeypatch):
    start(project, cases=6)
    project.write({"bot.py": agent(FAULT, top="harmless = 1")})
    result = project.agentlens(*CHECK, "--blame", 100, "--markdown", tmp_path / "comment.md", env=SECRET)
    culprits = result.report["culprits"]
    assert result.code == 1 and [(it["case"], it["file"], it["line"]) for it in culprits] == [
        ("c3", "bot.py", 4),
        ("c4", "bot.py", 4),
    ]
    page = cmarkgfm.github_flavored_markdown_to_html((tmp_path / "comment.md").read_text())
    for shown in (page, result.stdout, project.agentlens("report", result.report["candidate"]["id"]).stdout):
        assert shown.count("+    if text in") == 1 and "bot.py:4" in shown and "hunter2" not in shown
    assert "&lt;img" in page and "hunter2" not in project.written() + json.dumps(result.report)

    with_blame = stored(project)
    again = project.agentlens(*CHECK, "--blame", 100, env=SECRET)
    assert again.report["culprits"] == culprits and again.report["trials"] == 0
    plain = project.agentlens(*CHECK, "--db", tmp_path / "plain.db", env=SECRET)
    assert sum(trials for _, trials in with_blame) == plain.report["trials"] < result.report["trials"]

    with GitHub() as hub:
        monkeypatch.setenv("GITHUB_API_URL", hub.api)
        Client(APP, "acme/shop").publish_check_run(
            "AgentLens", "abc", json_file.parse(json.dumps(result.report), ""), ""
        )
    first = hub.check_runs[0]["annotations"][0]
    assert (first["path"], first["start_line"], first["title"]) == ("bot.py", 4, "This change broke c3, c4")


def test_several_suites_share_a_budget_which_changes_no_verdict(project):
    start(project, {"other.yaml": suite(4).replace("shop", "other")}, cases=4)
    project.write({"bot.py": agent(BREAK_C3)})
    command = (*CHECK[:2], "other.yaml", *CHECK[2:], "--fresh")
    plain, result = project.agentlens(*command), project.agentlens(*command, "--blame", 3)
    assert result.code == 1 and result.report["trials"] == plain.report["trials"] + 3
    first, second = result.report["suites"]
    assert not (first["culprits"] or second["culprits"])
    assert "No hunk is named on so few runs" in first["notes"][-1] and "left no runs" in second["notes"][-1]


def test_an_annotation_is_at_the_line_of_the_pull_request_s_own_commit(project, monkeypatch):
    head = project.commit({"my prompt.md": "Be brief.\nRefuse.\n"})
    merged = Culprit(
        case="c", file="my prompt.md", line=9, last_line=9, diff="+Refuse.", certainty=0.99, passes=0, runs=4
    )
    verdict = Verdict(passed=False, exit_code=1, summary="", culprits=(merged,))
    with GitHub(project.root) as hub:
        monkeypatch.setenv("GITHUB_API_URL", hub.api)
        Client(APP, "acme/shop").publish_check_run("AgentLens", head, verdict, "")
    assert [(each["start_line"], each["end_line"]) for each in hub.check_runs[0]["annotations"]] == [(2, 2)]
