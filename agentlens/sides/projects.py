"""The Python projects of a tree, and where each keeps its modules. No build file is ever executed."""

import ast
import configparser
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agentlens.sides.git import Git

_NOT_SOURCES = {"build", "dist", "docs", "examples", "node_modules", "site-packages", "test", "tests"}


def normalized(name: str) -> str:
    """A distribution's name, in the form in which names are compared."""
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass
class Project:
    folder: Path
    name: str | None = None
    package_dir: dict[str, str] = field(default_factory=dict)
    """Setuptools' map from a package, or from "" for all of them, to a folder."""

    @classmethod
    def read(cls, folder: Path) -> "Project":
        project = cls(folder)
        for file, parse in _PARSERS.items():
            # A repository may hold templates and broken fixtures under these names.
            with suppress(OSError, ValueError, SyntaxError, AttributeError, TypeError, configparser.Error):
                name, package_dir = parse((folder / file).read_text(encoding="utf-8-sig"))
                project.name = project.name or (normalized(name) if name else None)
                project.package_dir = project.package_dir or dict(package_dir or {})
        return project

    @property
    def import_root(self) -> Path:
        return self.folder / self.package_dir.get("", "src" if (self.folder / "src").is_dir() else "")

    def locate(self, module: Path) -> Path | None:
        """Where a module such as `acme/billing` is: its folder, or its file without the suffix."""
        return next((place for place in self._places(module) if _is_module(place)), None)

    def _places(self, module: Path) -> Iterator[Path]:
        for package in (module, *module.parents[:-1]):
            if (declared := self.package_dir.get(".".join(package.parts))) is not None:
                yield self.folder / declared / module.relative_to(package)
        yield self.import_root / module
        yield self.folder / module
        yield from (root / module for root in self._other_roots)

    @cached_property
    def _other_roots(self) -> list[Path]:
        """Folders such as `lib/` or `src/python/`, which each build backend declares in its own way."""
        children = _plain_subfolders(self.folder)
        return children + [grandchild for child in children for grandchild in _plain_subfolders(child)]


def tracked_projects(root: Path) -> dict[str, Project]:
    """By name. Of two with one name, the one nearer the root."""
    patterns = [f":(glob)**/{file}" for file in _PARSERS]
    files = Git(root).records("ls-files", "--recurse-submodules", "--", *patterns)
    folders = sorted({(root / file).parent for file in files}, key=lambda path: (len(path.parts), path), reverse=True)
    return {project.name: project for project in map(Project.read, folders) if project.name}


def _is_module(place: Path) -> bool:
    return os.path.isfile(f"{place}.py") or any(place.glob("*.py"))


def _plain_subfolders(folder: Path) -> list[Path]:
    return sorted(
        child
        for child in folder.glob("[!.]*")
        if child.name not in _NOT_SOURCES and os.path.isdir(child) and not os.path.exists(child / "__init__.py")
    )


def _parse_pyproject(text: str) -> tuple[Any, Any]:
    document = tomllib.loads(text)
    tools = document.get("tool", {})
    name = document.get("project", {}).get("name") or tools.get("poetry", {}).get("name")
    return name, tools.get("setuptools", {}).get("package-dir")


def _parse_setup_cfg(text: str) -> tuple[Any, Any]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    pairs = (line.partition("=") for line in parser.get("options", "package_dir", fallback="").splitlines())
    package_dir = {package.strip(): folder.strip() for package, _, folder in pairs if folder}
    return parser.get("metadata", "name", fallback=None), package_dir


def _parse_setup_py(text: str) -> tuple[Any, Any]:
    module = ast.parse(text)
    constants = {ast.unparse(node.targets[0]): node.value for node in module.body if isinstance(node, ast.Assign)}
    arguments = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            for keyword in node.keywords:
                with suppress(ValueError):
                    arguments[keyword.arg] = ast.literal_eval(constants.get(ast.unparse(keyword.value), keyword.value))
    return arguments.get("name"), arguments.get("package_dir")


_PARSERS = {"pyproject.toml": _parse_pyproject, "setup.cfg": _parse_setup_cfg, "setup.py": _parse_setup_py}
