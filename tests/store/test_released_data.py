"""What earlier versions stored must open. Never rewrite a fixture: add a folder for the new version."""

import shutil
from pathlib import Path

import pytest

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
