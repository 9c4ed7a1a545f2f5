import json

import pytest
from evalgate_project import CONFIG, FILES

IMPORT = ("import", "evalgate", ".github/evalgate.yml", "--out", "suites/old.yaml")
GATED = ("suites/old.yaml", "--gates", "suites/old-gates.yaml")


def scores(result):
    return {row["name"][6:]: row["candidate"] for row in result.report["metrics"] if row["name"].startswith("score.")}


def test_scores_are_evalgates_and_a_fall_is_blocked(project):
    project.write(FILES)
    assert project.agentlens(*IMPORT).code == 0
    result = project.agentlens("run", *GATED)
    # All but the last two, which its command never runs, are what EvalGate 0.3.0 gives.
    expected = {"shape": 2 / 3, "priority": 2 / 3, "classes": 2 / 3, "filled": 8 / 9, "pattern": 0.5, "budgets": 0.75}
    expected |= {"overlap": 5 / 6, "talk": 2 / 3, "tools": 1, "flow": 2 / 3}
    assert (result.code, scores(result)) == (0, pytest.approx(expected))
    project.commit()
    (project.root / "out/c.json").unlink()
    assert project.agentlens("check", *GATED, "--base", "main").code == 1


def test_a_judge_keeps_its_prompt(project, model):
    model.reply = lambda text, request: '{"score": 0.25}'
    judge = {
        "name": "tone",
        "type": "LLM",
        "provider": "local",
        "base_url": f"{model.url}/v1",
        "model": "m",
        "prompt_path": "p.txt",
    }
    project.write(
        FILES
        | {".github/evalgate.yml": json.dumps(CONFIG | {"evaluators": [judge]}), "p.txt": "{input} {{x}} {output}"}
    )
    project.agentlens(*IMPORT)
    assert scores(project.agentlens("run", *GATED)) == {"tone": 0.25}
    assert any(
        request.json["messages"][-1]["content"].startswith('b {{x}} {"priority": "P2"') for request in model.requests
    )


def test_what_cannot_be_carried_over_is_named_and_nothing_is_overwritten(project):
    odd = [{"name": "one", "type": "magic"}, {"name": "two", "type": "schema", "wieght": 1}]
    project.write(FILES | {".github/evalgate.yml": json.dumps(CONFIG | {"evaluators": odd})})
    refused = project.agentlens(*IMPORT)
    assert refused.code == 2 and "magic" in refused.stderr and "wieght" in refused.stderr
    project.write(FILES | {"suites/old.yaml": "mine"})
    assert project.agentlens(*IMPORT).code == 2
    assert [path.read_text() for path in (project.root / "suites").iterdir()] == ["mine"]
