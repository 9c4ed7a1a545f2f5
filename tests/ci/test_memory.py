"""The store between the runs of the workflows that `init` writes."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import yaml
from actions import ROOT, Actions, needs_act
from github import GitHub
from model_server import Model
from shops import ASK, BREAK_C3, CHECK, agent, start, suite

from agentlens.ci.action.cached_store import set_aside_if_damaged
from agentlens.starter.workflow import workflow_files
from agentlens.store import open_store

MAIN, PULL_REQUEST = "refs/heads/main", "refs/pull/7/merge"


@pytest.fixture
def actions(project):
    with GitHub(project.root) as hub:
        yield Actions(project, hub)


def workflows(project):
    return [text.decode() for text in workflow_files(project.root, "suite.yaml", "OWNER/agentlens@REF").values()]


def roles(entry):
    with open_store(str(entry / "agentlens.db")) as store:
        return [each.role for each in store.experiments()]


@needs_act
def test_main_is_fed_without_failing_also_after_a_damaged_cache_and_by_drift(project, actions):
    before, (checking, drifting) = start(project, {"suite.yaml": suite(4)}), workflows(project)
    project.commit({"bot.py": agent(BREAK_C3)})
    damaged = actions.scratch / "cache" / MAIN / "agentlens-0-1"
    damaged.mkdir(parents=True)
    (damaged / "agentlens.db").write_text("SQLite format 3\0" + "cut short" * 100)
    push = actions.run(checking, "push", {"before": before})
    assert push.passed and "1 case broke (`c3`)" in push.log and not actions.comments
    assert "The cached store cannot be used" in push.log

    nightly = actions.run(drifting, "schedule", {})
    assert nightly.passed and "No fall shows against 1 earlier run" in nightly.log
    assert {"drift", "candidate"} <= set(roles(actions.saved(MAIN)[-1]))


@needs_act
def test_a_pull_request_that_runs_in_mains_scope_saves_nothing(project, actions):
    start(project)
    workflow = yaml.safe_load(workflows(project)[0])
    (job,) = workflow["jobs"].values()
    job["steps"] = [{"run": "mkdir -p .agentlens"}, job["steps"][-1]]
    events = ["issue_comment", "pull_request_target", "workflow_run", "push"]
    text = yaml.safe_dump({"on": events, "jobs": workflow["jobs"]})
    for event in events:
        assert not actions.saved(MAIN)
        assert actions.run(text, event, {"pull_request": {"base": {"ref": "main"}}}).passed
    assert actions.saved(MAIN)


@needs_act
def test_the_linters_accept_both_workflows(project):
    project.write(dict(zip((".github/workflows/a.yml", ".github/workflows/b.yml"), workflows(project), strict=True)))
    for file in project.root.glob(".github/workflows/*"):
        file.write_text(file.read_text().replace("@REF", f"@{'a' * 40}"))
    for command in ([ROOT / ".tools/bin/actionlint"], [f"{sys.prefix}/bin/zizmor", "--offline", "."]):
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_only_a_damaged_store_from_a_cache_is_set_aside(project, monkeypatch, tmp_path):
    start(project)
    project.agentlens(*CHECK)
    db = project.root / ".agentlens/agentlens.db"
    whole = db.read_bytes()

    def edited(statement):
        db.write_bytes(whole)
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.execute(statement)
        return db.read_bytes()

    damaged = [whole[: len(whole) // 2], b"junk" * 999, whole[:8192] + b"\xff" * 8192 + whole[16384:]]
    damaged += [edited(f"UPDATE {what}") for what in ("trials SET summary = '{'", "experiments SET record = '[]'")]
    damaged += [edited("UPDATE alembic_version SET version_num = '9999'"), edited("DROP TABLE reports")]
    monkeypatch.setenv("AGENTLENS_INPUT_DB", str(db))
    monkeypatch.setenv("AGENTLENS_PYTHON", str(tmp_path / "env/bin/python"))
    for content in (whole, *damaged):
        for from_cache in (False, True):
            db.write_bytes(content)
            monkeypatch.setenv("AGENTLENS_INPUT_DB_FROM_CACHE", str(from_cache).lower())
            moves = from_cache and content != whole
            assert (bool(set_aside_if_damaged()), db.exists()) == (moves, not moves)


@needs_act
def test_a_second_push_and_a_re_run_reuse_the_firsts_trials(project, actions):
    start(project, {"bot.py": agent("return ask(text)", top=ASK)}, cases=4)
    with Model() as model:
        workflow = yaml.safe_dump(
            yaml.safe_load(workflows(project)[0].replace("\non:", "\n'on':")) | {"env": model.env}
        )
        edited = agent("return ask(text.upper())", top=ASK)
        assert actions.pull_request(workflow, {"bot.py": edited}).passed
        paid = len(model.requests)
        for _ in range(3):  # Main moves on, out of a shallow clone's sight.
            project.commit()
        assert actions.pull_request(workflow, {"bot.py": f"{edited}# Only a comment.\n"}).passed
        assert actions.run_again().passed
        assert len(model.requests) == paid >= 4
    assert len(actions.saved(PULL_REQUEST)) == 3 and not actions.saved(MAIN)
    assert "Passed" in actions.comments[0]
