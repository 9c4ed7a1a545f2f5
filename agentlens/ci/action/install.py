"""Installs AgentLens apart from the agent's environments. Run by path, with whatever Python 3 the runner has."""

from __future__ import annotations

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ACTION = Path(__file__).resolve().parents[3]
PINS = "agentlens/ci/action/constraints.txt"


def repository_url(env: dict[str, str]) -> str:
    # A local action has no repository of its own.
    repository = env.get("AGENTLENS_REPOSITORY")
    is_local = (ACTION / ".git").exists() or not repository
    return ACTION.as_uri() if is_local else f"{env['GITHUB_SERVER_URL']}/{repository}"


def main() -> None:
    env = dict(os.environ)
    home = Path(tempfile.mkdtemp(prefix="agentlens-", dir=env["RUNNER_TEMP"]))
    env.update(runpy.run_path(str(ACTION / "agentlens/sides/pip_settings.py"))["for_public_tools"](env))
    # The project's constraints are not ours.
    for name in ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER", "UV_REQUIRE_HASHES", "PIP_CONSTRAINT"):
        env.pop(name, None)

    def run(*command: str | Path) -> None:
        # Away from the checkout, whose own settings must not decide what is installed.
        if subprocess.run(command, cwd=home, env=env).returncode:
            sys.exit("::error::AgentLens could not be installed; the lines above say why.")

    source = ACTION
    if env.get("AGENTLENS_VERSION"):
        source = home / "source"
        run("git", "clone", "--quiet", "--no-checkout", repository_url(env), source)
        run("git", "-C", source, "checkout", "--quiet", env["AGENTLENS_VERSION"], "--")
    # By a name without spaces, at which uv would split it. Early versions have no pins.
    (home / "pins.txt").write_bytes((source / PINS).read_bytes() if (source / PINS).exists() else b"")
    uv = shutil.which("uv")
    if uv is None:
        pip = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        run(*pip, "--constraint", "pins.txt", "--target", "uv", "uv")
        uv = str(home / "uv" / "bin" / "uv")
    python = home / "env" / "bin" / "python"
    wanted = sys.executable if sys.version_info[:2] >= (3, 11) else "3.12"
    run(uv, "venv", "--quiet", "--no-project", "--python", wanted, "env")
    run(uv, "pip", "install", "--quiet", "--python", python, "-c", "pins.txt", "-b", "pins.txt", source)
    with open(env["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"python={python}\n")


if __name__ == "__main__":
    main()
