"""The first five minutes."""

import subprocess
import sys
from pathlib import Path

import pytest
from repos import clean_env
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install_outside_the_checkout(tmp_path, source):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], cwd=tmp_path, env=clean_env(), check=True)

    if source == "wheel":
        uv("build", "--out-dir", "dist", ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", next(tmp_path.glob("dist/*.whl"), f"git+{ROOT.as_uri()}"))
    done = subprocess.run([tmp_path / "env/bin/agentlens", "demo"], cwd=tmp_path, env=clean_env(), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"3 cases broke" in done.stdout and b"refund-on-last-day" in done.stdout


def test_what_init_writes_runs_as_written_and_nothing_is_overwritten(project):
    assert project.agentlens("init").code == 0
    project.commit()
    check = ("check", "suites/starter.yaml", "--gates", "gates.yaml")
    assert project.agentlens(*check).named("metrics", "pass_rate")["candidate"] == 1
    project.replace("suites/starter_agent.py", "{order[1]}", "")
    assert "Kept the existing" in project.agentlens("init").stdout
    assert project.agentlens(*check).cases("regressed") == ["refund"]


@pytest.mark.parametrize("module", ["agentlens", "agentlens.cli"])
def test_importing_loads_no_heavy_library(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "sqlalchemy", "yaml", "jinja2", "git", "rich", "asyncio", "msgspec"} & set(loaded)
