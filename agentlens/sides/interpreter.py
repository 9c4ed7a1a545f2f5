"""Chooses the agent's interpreter, or builds it an environment."""

import ast
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.git import LOCATION_VARIABLES

_OLDEST_PYTHON = (3, 9)
_PROBE = "import sys; print(ascii((tuple(sys.version_info[:2]), sys.path)))"


class InstallFailed(Exception):
    """Holds the installer's output."""


def choose_python(python: str | None, cwd: Path, checkout: Path, env: Mapping[str, str]) -> Path:
    """Never resolves the executable's symlink, which would leave its virtual environment."""
    if python is not None:
        return _named_python(python, cwd, env)
    # Conda activates `base` in every shell, which says nothing about this project.
    conda = env.get("CONDA_PREFIX") if env.get("CONDA_DEFAULT_ENV") != "base" else None
    active = [cwd / prefix for prefix in (env.get("VIRTUAL_ENV"), conda) if prefix]
    own = [folder / ".venv" for folder in (cwd, *cwd.parents) if folder.is_relative_to(checkout)]
    for prefix in active + own:
        executable = prefix / "bin" / "python"
        if executable.exists():
            return executable
        if executable.is_symlink():
            raise UsageError(f"The Python that {prefix} was made from is gone. Create it again, or pass --python.")
    return Path(sys.executable)


def _named_python(python: str, cwd: Path, env: Mapping[str, str]) -> Path:
    path = cwd / os.path.expanduser(python)
    found = shutil.which(path / "bin" / "python") or shutil.which(
        path if os.sep in python else python, path=env.get("PATH")
    )
    if found is None:
        raise UsageError(f"There is no interpreter `{python}`. Give --python a path, or a command that is on PATH.")
    return Path(os.path.abspath(cwd / found))


def search_path(python: Path, cwd: Path, env: Mapping[str, str]) -> list[Path]:
    """The interpreter's `sys.path`. Asking for it also shows that the interpreter works."""
    try:
        done = _run([str(python), "-B", "-c", _PROBE], cwd, env)
    except OSError as error:
        raise UsageError(f"{python} cannot be started: {error.strerror}. Choose another with --python.") from None
    try:
        version, entries = ast.literal_eval(done.stdout.splitlines()[-1])
    except (IndexError, SyntaxError, TypeError, ValueError):
        raise UsageError(f"{python} is not a working Python 3. Choose another with --python.\n{done.stdout}") from None
    if version < _OLDEST_PYTHON:
        raise UsageError(f"{python} is Python {version[0]}.{version[1]}. Choose 3.9 or later with --python.")
    return [cwd / entry for entry in entries if entry]


def install_arguments(install: str) -> list[str]:
    try:
        arguments = shlex.split(install)
    except ValueError as error:
        raise UsageError(f"--install cannot be read: {error}. Quote it as in a shell.") from None
    if not arguments:
        raise UsageError("--install is empty. Give it the arguments of `uv pip install`, such as '-e .'.")
    return arguments


def build_environment(prefix: Path, python: Path, arguments: list[str], cwd: Path, env: Mapping[str, str]) -> Path:
    """Creates a virtual environment from `python`, installs into it and returns its interpreter."""
    from uv import find_uv_bin

    executable = prefix / "bin" / "python"
    hidden = (*LOCATION_VARIABLES, "UV_SYSTEM_PYTHON", "PYTHONPATH")
    env = {name: value for name, value in env.items() if name not in hidden} | {"VIRTUAL_ENV": str(prefix)}
    for step in (
        ["venv", "--no-project", "--python", str(python), str(prefix)],
        ["pip", "install", "--python", str(executable), *arguments],
    ):
        done = _run([find_uv_bin(), "--color=never", *step], cwd, env)
        if done.returncode:
            raise InstallFailed(done.stdout.strip())
    return executable


def _run(command: list[str], cwd: Path, env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
