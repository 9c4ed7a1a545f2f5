"""The Python that a project asks for, and an empty environment on it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentlens.sides.installers import InstallFailed, require, uv
from agentlens.sides.lock_files import folders_up, read_toml

_PINNED = re.compile(r"^\s*((?:(?:cpython|pypy|graalpy|python)[-@]?)?3(?:\.\d+\w*)*)\s*$", re.MULTILINE)


def requested_pythons(folder: Path, root: Path) -> list[str]:
    """In uv's notation. Any of them will do; none means that the project does not say."""
    for pin in (each / ".python-version" for each in folders_up(folder, root)):
        # pyenv also takes `system` and the names of environments, which mean nothing on another machine.
        if pin.is_file() and (version := _PINNED.search(pin.read_text(errors="replace"))):
            return [version[1]]
    if standard := read_toml(folder / "pyproject.toml", "project", "requires-python"):
        return [str(standard).replace(" ", "")]
    poetrys = str(read_toml(folder / "pyproject.toml", "tool", "poetry", "dependencies", "python") or "")
    return [_standard_range(choice) for choice in re.split(r"\|+", poetrys) if choice.strip(" *")]


def _standard_range(poetrys: str) -> str:
    def standard(operator: str, version: str) -> str:
        if operator == "^" or (operator == "~" and "." not in version):
            return f">={version},<4"
        if operator == "~":
            return f">={version},=={'.'.join(version.split('.')[:2])}.*"
        is_series = not operator and re.fullmatch(r"\d+(\.\d+)?", version)
        return f"{operator or '=='}{version}{'.*' if is_series else ''}"

    return ",".join(standard(*bound) for bound in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*]*)", poetrys))


def create_environment(
    prefix: Path, requests: Sequence[str], env: Mapping[str, str], preferred: Path | None = None
) -> Path:
    """Returns its interpreter, which is `preferred` if that fits. uv downloads one that this machine lacks."""
    first = prefix.with_name(f"{prefix.name}-preferred")
    if preferred:
        first.mkdir()
        (first / "python3").symlink_to(preferred.resolve())
    on_runner = sorted(Path(env.get("RUNNER_TOOL_CACHE", "/")).glob("Python/*/*/bin"), reverse=True)
    env = {**env, "PATH": os.pathsep.join(map(str, [first, env.get("PATH", os.defpath), *on_runner]))}
    if "UV_MANAGED_PYTHON" not in env and "UV_NO_MANAGED_PYTHON" not in env:
        env.setdefault("UV_PYTHON_PREFERENCE", "system")

    def create(request: str, *options: str) -> Path:
        command = [*uv(), "venv", "--quiet", "--no-project", f"--python={request}", *options, str(prefix)]
        require(f"Finding Python {' or '.join(requests)}", command, first.parent, env)
        return prefix / "bin" / "python"

    for request in requests[:-1]:
        try:
            return create(request, "--no-python-downloads")
        except InstallFailed:
            continue
    return create(requests[-1])
