"""Runs uv and other installers."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentlens.core.secrets import Secrets


class InstallFailed(Exception):
    def __init__(self, step: str, output: str) -> None:
        self.step, self.output = step, output


def uv() -> list[str]:
    from uv import find_uv_bin

    return [find_uv_bin(), "--color=never"]


def run(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def require(step: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
    """`step` is what the user is told has failed."""
    done = run(command, cwd, env)
    if done.returncode:
        secrets = Secrets(env)
        raise InstallFailed(secrets.hide(step), secrets.hide(done.stdout.strip()))
