"""Finds the repository's own projects in the agent's environment, and what each stands for in a side's tree."""

import ast
import configparser
import csv
import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from agentlens.sides.git import Git
from agentlens.sides.paths import counterpart, within
from agentlens.sides.repository import Repository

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
    # An action's source, such as the copy of AgentLens that `init` leaves, is no part of the agent.
    patterns = [*(f":(glob)**/{file}" for file in _PARSERS), ":(exclude).github"]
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


@dataclass
class Redirections:
    moves: dict[Path, Path] = field(default_factory=dict)
    """From a folder or module (without its suffix) that must not be loaded, to its place in the tree."""
    roots: list[Path] = field(default_factory=list)
    """The projects' import roots in the tree, for modules that the installed version does not know."""
    shared: list[Path] = field(default_factory=list)
    """Third-party code that merely lives in the checkout."""


@dataclass
class _Distribution:
    metadata: Path
    name: str
    source: Path | None = None
    """The folder that it was installed from."""
    editable: bool = False

    def copied_modules(self) -> set[Path]:
        """Its outermost regular packages and loose modules. Namespace packages may be shared with other projects."""
        files = {file for file in self._files() if file.suffix == ".py" and file.parts[0] not in ("..", "/")}
        packages = {file.parent for file in files if file.name == "__init__.py"}
        return {
            next((folder for folder in reversed(file.parents) if folder in packages), file.with_suffix(""))
            for file in files
        }

    def _files(self) -> Iterator[Path]:
        with suppress(OSError), (self.metadata / "RECORD").open(encoding="utf-8", newline="") as record:
            yield from (Path(row[0]) for row in csv.reader(record) if row)
        with suppress(OSError):
            for line in (self.metadata / "installed-files.txt").read_text(encoding="utf-8").splitlines():
                yield Path(os.path.normpath(Path(self.metadata.name, line)))


def find_redirections(
    repository: Repository | None, checkout: Path, tree: Path, search_path: Sequence[Path], *, by_name: bool
) -> Redirections:
    """`by_name` also claims distributions that share only their name with a project: wheels, and other clones."""
    in_checkout = tracked_projects(checkout) if repository and by_name else {}
    in_tree = tracked_projects(tree) if repository and by_name and tree != checkout else in_checkout
    if repository is None and by_name and (only := Project.read(checkout)).name:
        in_checkout = in_tree = {only.name: only}
    found = Redirections()
    for distribution in _distributions(search_path):
        source = distribution.source
        candidate = in_checkout.get(distribution.name)
        from_checkout = source is not None and within(checkout, source) is not None
        if source and from_checkout and not (candidate and candidate.folder == source):
            if repository and repository.ignores(source):
                found.shared.append(source)
                from_checkout = False
            else:
                candidate = Project.read(source)
        project = in_tree.get(distribution.name)
        if candidate:
            # The name finds a project that the change moved; the place, one that it renamed.
            in_same_place = Project.read(counterpart(candidate.folder, checkout, tree))
            if project is None or project.name == in_same_place.name:
                project = in_same_place
        if project is None:
            continue
        if source and distribution.editable:
            _redirect_editable(found, source, project)
        else:
            _redirect_copy(found, distribution, project, candidate, certain=from_checkout)
    return found


def _redirect_editable(found: Redirections, source: Path, project: Project) -> None:
    found.moves[source] = project.folder
    # Setuptools' strict mode builds a folder of links, which lacks the files added since.
    found.moves |= dict.fromkeys(source.glob("build/__editable__.*"), project.import_root)
    found.roots.append(project.import_root)


def _redirect_copy(
    found: Redirections, distribution: _Distribution, project: Project, candidate: Project | None, *, certain: bool
) -> None:
    places = {module: project.locate(module) for module in sorted(distribution.copied_modules())}
    if not (certain or any(places.values()) or (candidate and any(map(candidate.locate, places)))):
        return  # Only the name is the same.
    for module, place in places.items():
        found.moves[distribution.metadata.parent / module] = place or project.import_root / module
        if place and place.parts[-len(module.parts) :] == module.parts:
            found.roots.append(place.parents[len(module.parts) - 1])
    found.roots.append(project.import_root)


def _distributions(search_path: Sequence[Path]) -> Iterator[_Distribution]:
    for folder in dict.fromkeys(entry.resolve() for entry in search_path if os.path.isdir(entry)):
        for metadata in folder.glob("*.*-info"):
            distribution = _Distribution(metadata, normalized(metadata.stem.partition("-")[0]))
            with suppress(OSError, ValueError, KeyError):
                origin = json.loads((metadata / "direct_url.json").read_bytes())
                distribution.editable = origin["dir_info"].get("editable", False)
                source = Path(unquote(urlsplit(origin["url"]).path), origin.get("subdirectory", ""))
                distribution.source = source.resolve()
            yield distribution
