"""Stored experiments: run, compare, report, baseline and experiments."""

import json
import sqlite3

import jsonschema
import pytest
from shops import BREAK_C3, CHECK, TURN, agent, start, suite

GATED = ("--gates", "gates.yaml")


def test_a_baseline_is_marked_compared_with_and_removed(project):
    commit = start(project)
    marked = project.agentlens("run", "suite.yaml", "--name", "good", "--set-baseline", *GATED)
    assert [gate["status"] for gate in marked.report["gates"]] == ["skip", "skip"]
    assert marked.report["cases"][0]["baseline"] is None
    project.write({"bot.py": agent(BREAK_C3)})
    project.agentlens("run", "suite.yaml", "--name", "bad")
    compared = project.agentlens("compare", "--candidate", "bad", *GATED)
    assert (compared.code, compared.cases("unconfirmed"), compared.report["trials"]) == (1, ["c3"], 0)

    assert "good" in project.agentlens("baseline", "show", "suite.yaml").stdout
    assert f"{commit[:12]}+" in project.agentlens("experiments", "ls").stdout
    details = project.agentlens("experiments", "show", "bad").stdout
    assert all(word in details for word in (commit, "suite_fingerprint", "python", "91.7%"))
    assert project.agentlens("experiments", "rm", "good").code == 2
    assert project.agentlens("baseline", "unset").code == 0
    assert "no marked baseline" in project.agentlens("compare", "--candidate", "bad").stderr
    assert project.agentlens("experiments", "rm", "good").code == 0
    assert project.agentlens("baseline", "set", "bad").code == 0
    assert "Did you mean `bad`" in project.agentlens("report", "badd").stderr


@pytest.mark.parametrize(
    ("files", "code"),
    [({"bot.py": agent(BREAK_C3), "gates.yaml": "pass_rate: {min: 1}"}, 1), ({"bot.py": agent("1/0")}, 3)],
)
def test_a_failed_run_is_not_marked(project, files, code):
    start(project, files)
    assert project.agentlens("run", "suite.yaml", "--set-baseline", *GATED).code == code
    assert "No baseline is marked" in project.agentlens("baseline", "show").stdout


def test_enough_stored_trials_decide_a_case(project):
    flaky, top = f"if text == 'c5' and turn({str(project.root.parent / 'turns')!r}) % 2: return '?'", TURN
    start(project, extra="repetitions: 6\nconcurrency: 1")
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"bot.py": agent(BREAK_C3, flaky, top=top)})
    project.agentlens("run", "suite.yaml", "--name", "new")
    result = project.agentlens("compare", "--candidate", "new")
    assert (result.cases("regressed"), result.cases("flaky")) == (["c3"], ["c5"])


def test_cases_with_other_expectations_are_never_compared_silently(project):
    start(project)
    project.agentlens("run", "suite.yaml", "--set-baseline")
    project.write({"suite.yaml": suite().replace('"C2"', '"stricter"')})
    project.agentlens("run", "suite.yaml", "--name", "new")
    result = project.agentlens("compare", "--candidate", "new", *GATED)
    assert (result.code, result.report["changed_cases"], result.named("cases", "c2")["baseline"]) == (0, ["c2"], None)
    assert "Left out of the comparison: 1 case" in result.stdout


def test_a_report_is_the_same_from_the_store_and_from_its_file(project):
    start(project)
    project.write({"bot.py": agent(BREAK_C3)})
    result = project.agentlens(*CHECK, "--name", "pr", "--markdown", "../first.md")
    jsonschema.validate(result.report, json.loads(project.agentlens("schema", "report").stdout))
    (project.root.parent / "kept.json").write_text(json.dumps(result.report))
    for source in ("pr", "../kept.json"):
        again = project.agentlens("report", source, "--format", "markdown").stdout
        assert again == (project.root.parent / "first.md").read_text()
        assert project.agentlens("report", source).stdout == result.stdout
    assert "100.0%" in project.agentlens("report", "2").stdout
    assert project.agentlens("report", "suite.yaml").code == 2


@pytest.mark.parametrize("damage", ["newer", "foreign", "corrupt"])
def test_an_unusable_database_is_left_untouched(project, damage):
    start(project)
    path = project.root / "other.db"
    project.agentlens("run", "suite.yaml", "--db", path)
    if damage == "corrupt":
        path.write_bytes(b"not a database" * 100)
    else:
        database = sqlite3.connect(path, isolation_level=None)
        database.execute("UPDATE alembic_version SET version_num = ?", ["9999" if damage == "newer" else "a1b2c3d4"])
        database.close()
    before = path.read_bytes()
    result = project.agentlens("run", "suite.yaml", env={"AGENTLENS_DB": str(path)})
    assert (result.code, path.read_bytes()) == (2, before)
    assert "left as it is" in result.stderr


def test_an_experiment_may_be_named_none(project):
    start(project, cases=2)
    project.agentlens("run", "suite.yaml", "--name", "None", "--case", "c0")
    assert project.agentlens(*CHECK).code == 0
    project.agentlens("run", "suite.yaml", "--name", "alone")
    assert "None" not in project.agentlens("show", "alone", "c0").stdout


def test_a_later_run_does_not_change_a_comparison(project):
    once = project.root.parent / "once"
    start(
        project,
        {"bot.py": agent(f"if text == 'c3' and os.path.exists({str(once)!r}): os.remove({str(once)!r}); return")},
    )
    project.agentlens("run", "suite.yaml", "--set-baseline")
    once.touch()
    project.agentlens("run", "suite.yaml", "--name", "new")
    first = project.agentlens("compare", "--candidate", "new", *GATED)
    once.touch()
    project.agentlens("run", "suite.yaml", "--repetitions", "3")
    assert project.agentlens("compare", "--candidate", "new", *GATED).report == first.report


def test_rescore_keeps_to_its_time(project):
    slow = "import time\ndef right(output, expected): time.sleep(600)"
    start(project)
    project.agentlens("run", "suite.yaml")
    project.write({"checks.py": slow, "suite.yaml": suite(extra="defaults: {evaluators: ['checks:right']}")})
    result = project.agentlens("rescore", "1", "--max-time", "0.3")
    assert result.code == 3 and "--max-time" in result.stderr and "--resume" not in result.stderr


def test_verbose_logs_each_step(project):
    start(project, cases=1)
    for arguments in (("--verbose", *CHECK), (*CHECK, "-v", "--fresh")):
        log = project.agentlens(*arguments).stderr
        assert all(
            words in log for words in ("git worktree add", "Starting the base", "c0, repetition 1, base: passed")
        )
    assert "git " not in project.agentlens(*CHECK).stderr
