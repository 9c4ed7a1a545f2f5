"""Installs AgentLens apart from the agent's environments. Run by path, with whatever Python 3 the runner has."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def source(env: dict[str, str]) -> str:
    folder, version = Path(env["GITHUB_ACTION_PATH"]).resolve(), env.get("AGENTLENS_VERSION")
    if not version:
        return str(next(folder.glob("agentlens.zip"), folder))  # The archive is what `agentlens init` leaves.
    # A local action has no repository of its own.
    repository = env.get("AGENTLENS_REPOSITORY")
    url = (
        folder.as_uri() if (folder / ".git").exists() or not repository else f"{env['GITHUB_SERVER_URL']}/{repository}"
    )
    return f"git+{url}@{version}"


def main() -> None:
    env = dict(os.environ)
    home = Path(tempfile.mkdtemp(prefix="agentlens-", dir=env["RUNNER_TEMP"]))

    def run(*command: str | Path) -> None:
        # Away from the checkout, whose own settings must not decide what is installed.
        if subprocess.run(command, cwd=home).returncode:
            sys.exit("::error::AgentLens could not be installed; the lines above say why.")

    uv = shutil.which("uv")
    if uv is None:
        run(sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--target", "uv", "uv")
        uv = str(home / "uv" / "bin" / "uv")
    python = home / "env" / "bin" / "python"
    run(
        uv,
        "venv",
        "--quiet",
        "--no-project",
        "--python",
        sys.executable if sys.version_info[:2] >= (3, 11) else "3.12",
        "env",
    )
    run(uv, "pip", "install", "--quiet", "--python", python, source(env))
    with open(env["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"python={python}\n")


if __name__ == "__main__":
    main()
