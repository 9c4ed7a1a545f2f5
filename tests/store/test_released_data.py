"""What earlier versions stored must open. Never rewrite a fixture: add a folder for the new version."""

import json
import shutil
from pathlib import Path

import pytest

from agentlens.gateway.matching import answers_in
from agentlens.store import open_store
from agentlens.viewer import pages

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("v*"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda folder: folder.name)
def test_a_database_a_cassette_and_a_report_still_open(project, fixture):
    shutil.copytree(fixture, project.root, dirs_exist_ok=True)
    db = ("--db", "agentlens.sqlite")
    assert project.agentlens("compare", "--candidate", "pr", *db).named("cases", "peru")["delta"] == -1
    assert "Lima" in project.agentlens("show", "pr", "peru", *db).stdout
    for source in (("pr", *db), ("report.json",)):
        assert "1 case broke (`peru`)" in project.agentlens("report", *source, "--format", "markdown").stdout
    replayed = project.agentlens(
        "run", "suite.yaml", "--cassette", "calls.jsonl", "--cassette-mode", "replay", "--name", "again", *db
    )
    assert replayed.report["model_calls"]["replayed"] == 2
    assert project.agentlens("compare", "--candidate", "again", *db).report["changed_cases"] == []
    assert (project.root / "agentlens.sqlite").stat().st_mode & 0o077 == 0 or fixture.name != "v1"


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda folder: folder.name)
def test_a_stored_check_keeps_its_figures_and_its_archive_imports(project, fixture):
    shutil.copytree(fixture, project.root, dirs_exist_ok=True)
    then = json.loads((fixture / "report.json").read_text())
    now = project.agentlens("compare", "--candidate", "pr", "--baseline", "3", "--db", "agentlens.sqlite").report
    assert (now["metrics"], now["cases"][1]["status"]) == (then["metrics"], "regressed")
    assert project.agentlens("import", "archive", "pr.gz").code == 0
    assert "1 case broke (`peru`)" in project.agentlens("report", "pr").stdout


def test_a_baseline_of_the_first_release_shows_no_changed_case(project):
    """Its suite has the project's own evaluator, whose code that release did not record."""
    shutil.copytree(FIXTURES[0] / "own-checks", project.root, dirs_exist_ok=True)
    db = ("--db", "agentlens.sqlite")
    checked = project.agentlens("check", "suite.yaml", "--baseline", "baseline", "--name", "new", *db)
    project.agentlens("run", "suite.yaml", "--name", "alone", *db)
    for result in (checked, project.agentlens("compare", "--candidate", "alone", *db)):
        assert (result.code, result.report["changed_cases"]) == (0, [])
        assert [case["delta"] for case in result.report["cases"]] == [0, 0, 0]
        assert result.named("metrics", "f1.label")["baseline"] == 1


@pytest.mark.parametrize("fixture", FIXTURES[1:], ids=lambda folder: folder.name)
def test_stored_trajectories_can_still_be_read(tmp_path, fixture):
    with open_store(str(shutil.copy(fixture / "agentlens.sqlite", tmp_path))) as store:
        trajectories = store.trajectories("capitals", 100_000).of_case("peru")
    assert any(b"Lima" in answers_in(each.answers).calls[0].body for each in trajectories)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda folder: folder.name)
def test_every_page_of_the_viewer_opens_and_marks_are_kept(tmp_path, monkeypatch, fixture):
    monkeypatch.chdir(tmp_path)
    query = {"suite": "capitals", "case": "peru", "experiment": "pr", "baseline": "3", "candidate": "pr"}
    with open_store(str(shutil.copy(fixture / "agentlens.sqlite", tmp_path))) as store:
        for page in pages.by_path().values():
            assert "capitals" in page(store, query)
        assert "Lima" in pages.case(store, query)
        kept = [mark.trial.case for mark in store.marks("capitals").all()], len(store.retired_experiments("capitals"))
        assert kept == (([], 0) if fixture.name < "v3" else (["peru"], 1))
