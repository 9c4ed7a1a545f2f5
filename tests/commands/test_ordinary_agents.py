"""No ordinary agent passes when it is broken, or is blocked when it is not."""

import pytest
from ordinary_agents import AGENTS, ANSWER, IMPORTS
from shops import CHECK, start


@pytest.mark.parametrize("name", AGENTS)
def test_a_breaking_and_a_harmless_change(project, model, tmp_path, name):
    ordinary, outside = AGENTS[name], tmp_path / "outside"
    for folder in (outside, tmp_path / "home"):
        folder.mkdir()

    def placed(text):
        return text.replace("OUTSIDE", str(outside)).replace("CHECKOUT", str(project.root))

    files = {"bot.py": f"{IMPORTS}\n{ANSWER}\n{ordinary.code}\n", **ordinary.files}
    start(
        project,
        {name: placed(text) for name, text in files.items()},
        target=ordinary.target,
        extra=placed(ordinary.extra),
    )
    env = {"HOME": str(tmp_path / "home"), **{name: placed(value) for name, value in ordinary.env.items()}}
    env |= model.env if "ask(" in ordinary.code else {}
    if ordinary.has_run_before:
        project.agentlens("run", "suite.yaml", env=env)
        (project.root / "kept").mkdir(exist_ok=True)

    project.replace("bot.py", "import glob", "# A harmless change.\nimport glob")
    harmless = project.agentlens(*CHECK, env=env)
    (outside / "turns").unlink(missing_ok=True)
    project.replace(*ordinary.edit)
    breaking = project.agentlens(*CHECK, env=env)
    is_right = harmless.code in ordinary.harmless and breaking.code in ordinary.breaking
    assert is_right, f"harmless: {harmless.code}, breaking: {breaking.code}\n{harmless.output}\n{breaking.output}"
