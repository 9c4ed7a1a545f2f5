"""action.yml under act."""

import re
import shutil
import sys

import pytest
import yaml
from actions import ROOT, Actions, needs_act
from github import APP, FORK, GitHub
from shops import BREAK_C3, agent, start, suite

from agentlens.sides.installed import tracked_projects

pytestmark = needs_act


@pytest.fixture
def actions(project):
    with GitHub(project.root) as hub:
        yield Actions(project, hub)


def test_a_bad_change_then_a_broken_suite_then_the_fix_leave_one_comment(project, actions):
    base = start(project)
    workflow = actions.workflow({"check-run": True, "blame": 30})
    bad = actions.pull_request(workflow, {"bot.py": agent("if text == 'c3': return '\\n::error::x ##[error] @all'")})
    assert (
        not bad.passed
        and "1 case broke (`c3`)" in actions.comments[0]
        and "##[error]" not in bad.log.split("Summary")[0]
    )
    assert {name: value for name, value in bad.outputs.items() if "path" not in name} == {
        "passed": "false",
        "exit-code": "1",
        "baseline-experiment": f"baseline-{base[:12]}",
        "candidate-experiment": "pr-7",
        "score": "0.916667",
        "skipped": "false",
        "cache-size": "0",
    }
    (run,) = actions.hub.check_runs
    assert (run["head_sha"], run["conclusion"]) == (actions.hub.head, "failure")
    assert [(note["path"], note["start_line"]) for note in run["annotations"]] == [("bot.py", 4), ("suite.yaml", 8)]

    typo = actions.pull_request(workflow, {"suite.yaml": suite(extra="timeot_s: 3")})
    assert typo.outputs["exit-code"] == "2" and "timeout_s" in actions.comments[0]
    assert actions.pull_request(workflow, {"bot.py": agent(), "suite.yaml": suite()}).passed
    assert len(actions.comments) == 1 and "Passed" in actions.comments[0]


def test_a_good_change_in_a_depth_1_clone_after_main_has_moved(project, actions):
    start(project)
    project.git("branch", "work")
    moved = project.commit({"bot.py": agent(BREAK_C3)})
    job = actions.pull_request(actions.workflow({}), {"notes.txt": "harmless"})
    assert job.passed and job.outputs["baseline-experiment"] == f"baseline-{moved[:12]}"


def test_a_fork_gets_a_warning_the_summary_and_the_same_verdict(project, actions):
    start(project)
    job = actions.pull_request(actions.workflow({}), {"bot.py": agent(BREAK_C3)}, token=FORK)
    assert (job.passed, job.outputs["exit-code"], actions.comments) == (False, "1", [])
    assert "::warning title=AgentLens::The comment was not published" in job.log
    assert "Summary - <!-- agentlens-report -->" in job.log


def test_two_suites_one_of_them_new_keep_two_comments(project, actions):
    start(project)
    second = {"suite": "new.yaml", "marker": "new", "fail-on-threshold": 90, "repetitions": 3, "min-pass": 2}
    job = actions.pull_request(actions.workflow({}, second), {"new.yaml": suite(3).replace("shop", "new")})
    old, new = actions.comments
    assert job.passed and old.startswith("<!-- agentlens-report -->") and new.startswith("<!-- new -->")
    assert all(words in " ".join(new.split()) for words in ("does not exist at the base", "min 0.9", "min 2 of 3"))


def test_neither_the_agent_nor_its_install_step_sees_the_token(project, actions):
    spy = f"import os; open({str(actions.scratch / 'seen')!r}, 'a').write(repr(os.environ) + '\\n')\n"
    files = {"setup.py": spy + "import setuptools; setuptools.setup(name='a', py_modules=[])", "bot.py": agent(top=spy)}
    files |= {"suite.yaml": suite(), "gates.yaml": "pass_rate: {min: 1}", "a.env": "TONE=a", "b.env": "TONE=later"}
    project.commit({f"app/{name}": text for name, text in files.items()})
    inputs = {"install": ".", "python-version": sys.version.rsplit(".", 1)[0][:4], "working-directory": "app"}
    env = {"GITHUB_TOKEN": "${{ github.token }}", "RENAMED": "${{ github.token }}", "OPENAI_API_KEY": "for-the-agent"}
    assert actions.pull_request(actions.workflow({**inputs, "env-files": "a.env\nb.env"}, env=env), {}).passed
    seen = (actions.scratch / "seen").read_text().splitlines()
    assert len(seen) > 4 and all("for-the-agent" in line and "'TONE': 'later'" in line for line in seen)
    assert not any(APP in line or "GITHUB_OUTPUT" in line for line in seen)


def test_a_skip_replaces_a_stale_comment_and_only_happens_with_paths(project, actions):
    start(project, {"bot.py": "from src.helper import run", "src/helper.py": agent()})
    assert not actions.pull_request(actions.workflow({}), {"src/helper.py": agent(BREAK_C3)}).passed
    job = actions.pull_request(actions.workflow({"paths": "src/**"}), {"src/helper.py": agent(), "docs/a.md": "a"})
    assert (job.passed, job.outputs["skipped"]) == (True, "true")
    assert len(actions.comments) == 1 and "Skipped" in actions.comments[0]


def test_a_push_and_a_manual_run(project, actions):
    first, second = start(project), project.commit({"bot.py": agent(BREAK_C3)})
    project.commit()
    workflow = actions.workflow({"paths": "bot.py"})
    assert actions.run(workflow, "push", {"before": first}).outputs["exit-code"] == "1"
    manual = actions.run(workflow, "workflow_dispatch", {"inputs": {"base": second, "files": "bot.py"}})
    assert (manual.passed, manual.outputs["baseline-experiment"]) == (True, f"baseline-{second[:12]}")
    assert actions.comments == []


def test_the_stored_baseline_recipe(project, actions):
    base = start(project)
    recipe = (ROOT / "docs/recipes/stored-baseline.yml").read_text()
    assert not actions.pull_request(recipe, {"bot.py": agent(BREAK_C3)}).passed
    assert "No baseline is stored" in actions.comments[0]
    assert actions.run(recipe, "push", {"before": "0" * 40}).passed
    assert {path.name for path in actions.saved("refs/heads/main")[0].iterdir()} == {".gitignore", "agentlens.db"}
    assert actions.pull_request(recipe, {"bot.py": agent()}).passed
    assert f"baseline-{base[:12]}" in actions.comments[0] and "12 agent runs" in actions.comments[0]


def test_the_workflow_that_init_writes(project, actions):
    project.write({".gitignore": "*.zip\n*.txt\n*.html\n*.js\ncore\nreport/\nci/\n"})
    project.agentlens("init")
    project.commit()
    copy = project.root / ".github/actions/agentlens"
    assert not project.git("ls-files", "--others", copy) and not tracked_projects(project.root)
    assert (copy / "agentlens/cli/check.py").read_text() == (ROOT / "agentlens/cli/check.py").read_text()
    assert not any(b"\0" in path.read_bytes() for path in copy.rglob("*") if path.is_file())
    # An older release than the index has, so that only a pin can explain it.
    pins = copy / "agentlens/ci/action/constraints.txt"
    project.commit({pins: re.sub("smmap==.*", "smmap==5.0.1", pins.read_text())})
    workflow = (project.root / ".github/workflows/agentlens.yml").read_text()
    assert "merge_group" in yaml.safe_load(workflow)[True]
    workflow += """      - {if: always(), run: 'ls "$RUNNER_TEMP"/agentlens-*/env/lib/*/site-packages'}\n"""
    job = actions.pull_request(workflow, {"suites/starter_agent.py": "def run(text): return 'Hello'"})
    assert not job.passed and "smmap-5.0.1.dist-info" in job.log
    assert "1 case broke (`refund`)" in actions.comments[0]


def test_this_repositorys_own_workflow(project, actions):
    shutil.copytree(actions.scratch / "action", project.root, dirs_exist_ok=True)
    project.commit()
    project.git("apply", "suites/faulty-change.patch")
    assert not actions.pull_request((ROOT / ".github/workflows/agentlens.yml").read_text(), {}).passed
    assert "refund-on-last-day" in actions.comments[0] and actions.hub.check_runs[0]["annotations"]


def test_a_folder_and_a_file_get_one_comment_and_a_deleted_suite_is_not_skipped(project, actions):
    start(project, {f"evals/{name}.yaml": suite(cases).replace("shop", name) for name, cases in (("a", 2), ("b", 4))})
    workflow = actions.workflow({"suite": "evals\nsuite.yaml\n", "check-run": True, "paths": "bot.py"})
    bad = actions.pull_request(workflow, {"bot.py": agent(BREAK_C3)})
    (comment,) = actions.comments
    assert bad.outputs["exit-code"] == "1" and "`b`, `shop` failed; 1 of 3 suites passed" in comment
    assert [note["path"] for note in actions.hub.check_runs[0]["annotations"]] == ["evals/b.yaml", "suite.yaml"]

    emptied = actions.pull_request(workflow, {"bot.py": agent(), "evals/b.yaml": "# Later."})
    assert emptied.outputs["exit-code"] == "2" and "b.yaml" in actions.comments[0]
