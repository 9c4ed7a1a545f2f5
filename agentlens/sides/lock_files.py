"""Where a project says what it depends on, and how each package manager installs exactly that."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentlens.sides.installed import Project, normalized


@dataclass(frozen=True)
class Parts:
    """What to install besides a project's required dependencies."""

    itself: bool | None = None
    """None leaves it to the project's layout."""
    extras: Sequence[str] = ()
    all_extras: bool = False
    groups: Sequence[str] | None = None
    """None for those that its package manager installs by default."""

    def include(self, project: Path) -> bool:
        return is_package(project) if self.itself is None else self.itself


def _each(option: str, values: Sequence[str] | None) -> list[str]:
    return [f"{option}={value}" for value in values or ()]


def _uv(parts: Parts, project: Path) -> list[str]:
    # Not --frozen, with which a change to pyproject.toml alone would go untested.
    words = ["sync", "--inexact", *_each("--extra", parts.extras), *_each("--group", parts.groups)]
    words += ["--all-extras"] * parts.all_extras + ["--no-default-groups"] * (parts.groups is not None)
    return words + ["--no-install-project"] * (parts.itself is False)


def _poetry(parts: Parts, project: Path) -> list[str]:
    words = ["install", "--no-interaction", "--no-ansi", *_each("--extras", parts.extras)]
    words += ["--all-extras"] * parts.all_extras
    words += [] if parts.groups is None else _each("--only", ["main", *parts.groups])
    return words + ["--no-root"] * (not parts.include(project))


def _pdm(parts: Parts, project: Path) -> list[str]:
    words = ["install", "--check", *_each("--group", [*parts.extras, *(parts.groups or ())])]
    words += ["--group=:all"] * parts.all_extras + ["--prod"] * (parts.groups is not None and not parts.groups)
    return words + ["--no-self"] * (not parts.include(project))


def _pipenv(parts: Parts, project: Path) -> list[str]:
    return ["install", "--deploy"]


MANAGERS: dict[str, tuple[str, Callable[[Parts, Path], list[str]]]] = {
    "uv.lock": ("uv", _uv),
    "poetry.lock": ("poetry", _poetry),
    "pdm.lock": ("pdm", _pdm),
    "Pipfile.lock": ("pipenv", _pipenv),
}
"""For each lock file: the program that installs from it, and its arguments."""
REQUIREMENTS = ("pylock.toml", "requirements.lock", "requirements.txt")
"""Files that `uv pip install -r` reads."""


def read_toml(path: Path, *keys: str) -> Any:
    """None where the file is missing or broken, which is for an installer to report."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        value: Any = tomllib.loads(path.read_text(encoding="utf-8"))
        for key in keys:
            value = value[key]
        return value
    return None


def folders_up(folder: Path, root: Path) -> list[Path]:
    return [each for each in (folder, *folder.parents) if each.is_relative_to(root)]


def nearest_project(root: Path, *starts: Path) -> Path | None:
    """The first folder that declares dependencies, from each of the starts upwards."""
    return next((each for start in starts for each in folders_up(start, root) if declaration(each, root)), None)


def names_dependencies(name: str) -> bool:
    """Of a file."""
    others = r"pyproject\.toml|setup\.(py|cfg)|Pipfile|\.python-version|.*(requirements|constraints).*\.txt"
    return name in (*MANAGERS, *REQUIREMENTS) or bool(re.fullmatch(others, name))


def declaration(project: Path, root: Path) -> Path | None:
    """The file that says most exactly what the project in this folder needs."""
    files = [project / name for name in (*MANAGERS, *REQUIREMENTS)]
    files[len(MANAGERS) : len(MANAGERS)] = _workspace_locks(project, root)
    manifest = project / "pyproject.toml"
    files += [manifest] * bool(read_toml(manifest, "project") or read_toml(manifest, "tool", "poetry"))
    return next((file for file in (*files, project / "setup.py") if file.is_file()), None)


def _workspace_locks(project: Path, root: Path) -> Iterator[Path]:
    name = read_toml(project / "pyproject.toml", "project", "name")
    for lock in (folder / "uv.lock" for folder in folders_up(project, root)[1:] if name):
        if normalized(str(name)) in (read_toml(lock, "manifest", "members") or ()):
            yield lock


def is_package(folder: Path) -> bool:
    """Whether building it can work. Many applications only list their dependencies in pyproject.toml."""
    manifest, project = read_toml(folder / "pyproject.toml") or {}, Project.read(folder)
    poetrys = manifest.get("tool", {}).get("poetry", {})
    if "build-system" not in manifest or poetrys.get("package-mode") is False:
        return False
    return bool(poetrys.get("packages") or (project.name and project.locate(Path(project.name.replace("-", "_")))))


def pinned_versions(file: Path) -> dict[str, set[str]]:
    """By package. A lock may hold several, for different platforms."""
    text, pins = file.read_text(encoding="utf-8", errors="replace"), dict[str, set[str]]()
    if file.name == "Pipfile.lock":
        found = re.findall(r'"([\w.-]+)": \{[^{}]*"version": "==([^"]+)"', text)
    elif file.name in MANAGERS or file.name == "pylock.toml":
        packages = read_toml(file, "packages" if file.name == "pylock.toml" else "package") or ()
        found = [(each["name"], each["version"]) for each in packages if "version" in each]
    else:
        found = re.findall(r"""(?:^|["'])\s*(\w[\w.-]*)(?:\[[^\]]*\])?\s*==\s*([\w.!+]+)""", text, re.MULTILINE)
    for name, version in found:
        pins.setdefault(normalized(name), set()).add(version)
    return pins
