"""`--install`: an environment for one side, from that side's own lock file and on its own Python."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides import pip_settings
from agentlens.sides.installers import InstallFailed, require, uv
from agentlens.sides.lock_files import MANAGERS, Parts, declaration, folders_up, is_package, nearest_project, read_toml
from agentlens.sides.pythons import create_environment, requested_pythons

AUTO = "auto"
# With Conda's `base` active, Poetry would install somewhere else.
_NOT_FOR_INSTALLERS = ("UV_SYSTEM_PYTHON", "UV_PYTHON", "PYTHONPATH", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")
_FILE_OPTIONS = ("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints")
_INDEX_OPTIONS = ("-i", "--index-url", "--default-index")
_LACKS_A_BUILD = re.compile("but not at the requested version|only found wheels|[Ww]heels are available")
_INCLUDE = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)


def install_arguments(install: str) -> list[str]:
    try:
        arguments = shlex.split(install)
    except ValueError as error:
        raise UsageError(f"--install cannot be read: {error}. Quote it as in a shell.") from None
    if not arguments:
        raise UsageError(f"--install is empty. Give it `{AUTO}`, or the arguments of `uv pip install`, such as '-e .'.")
    return arguments


def install_dependencies(
    prefix: Path,
    arguments: Sequence[str],
    *,
    root: Path,
    cwd: Path,
    suite_folder: Path,
    python: Path,
    is_python_chosen: bool,
    env: Mapping[str, str],
) -> Path:
    """Returns the new environment's interpreter. Raises InstallFailed."""
    home = nearest_project(root, cwd, suite_folder) or cwd
    if list(arguments) == [AUTO]:
        locked, rest = _as_declared(home, root)
        cwd = home
    else:
        locked, rest = _as_given(arguments, cwd, root)
    pips = pip_settings.as_uv_variables(env, _files_that_name_indexes(rest, cwd, root))
    if any(word.partition("=")[0] in _INDEX_OPTIONS for word in rest):
        pips.pop("UV_DEFAULT_INDEX", None)
    env = {name: value for name, value in env.items() if name not in _NOT_FOR_INSTALLERS}
    requests = [] if is_python_chosen else requested_pythons(next(iter(locked), home), root)
    executable = create_environment(prefix, requests or [str(python)], env, preferred=python)
    env |= {"VIRTUAL_ENV": str(prefix), "UV_PROJECT_ENVIRONMENT": str(prefix), "UV_PYTHON": str(executable)}
    for project, (lock, parts) in reversed(locked.items()):  # The first one's versions win.
        _install_locked(project, lock, parts, env)
    if rest:
        _install_with_pip(rest, cwd, env, pips)
    return executable


Locked = dict[Path, tuple[str, Parts]]
"""Each project's folder, with the name of its lock file."""


def _as_declared(project: Path, root: Path) -> tuple[Locked, list[str]]:
    file = declaration(project, root)
    if file is None:
        return {}, []
    if file.name in MANAGERS:
        return {project: (file.name, Parts())}, []
    if read_toml(file, "tool", "poetry"):  # Only Poetry reads its own sources and constraints.
        return {project: ("poetry.lock", Parts())}, []
    if file.name == "setup.py" or (file.name == "pyproject.toml" and is_package(project)):
        return {}, ["-e", "."]
    return {}, ["-r", file.name]


@dataclass
class _Request:
    """What the arguments of `uv pip install` ask of projects in folders."""

    projects: dict[Path, tuple[bool, list[str]]] = field(default_factory=dict)
    """Whether to install the project itself, and its extras."""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    all_extras: bool = False
    has_more: bool = False


def _as_given(arguments: Sequence[str], cwd: Path, root: Path) -> tuple[Locked, list[str]]:
    """`uv pip install .` ignores the project's lock file. So the lock goes first, and the arguments add to it."""
    request, locked = _read(arguments, cwd), Locked()
    for project, (itself, extras) in sorted(request.projects.items(), key=lambda item: item[0] != cwd):
        # Outside the tree, a package manager could rewrite the user's own lock file.
        file = declaration(project, root) if project.is_relative_to(root) and "--no-deps" not in arguments else None
        if file and file.name in MANAGERS:
            locked[project] = file.name, Parts(itself, extras + request.extras, request.all_extras, request.groups)
    is_covered = locked and not request.has_more and len(locked) == len(request.projects)
    return locked, [] if is_covered else list(arguments)


def _read(arguments: Sequence[str], cwd: Path) -> _Request:
    request = _Request()
    for option, value in _pairs(arguments):
        place = re.fullmatch(r"(.*?)(?:\[(.*)\])?", value, re.DOTALL)
        assert place
        path, extras = (cwd / place[1]).resolve(), re.findall(r"[\w.-]+", place[2] or "")
        if option in ("--extra", "--group"):
            (request.extras if option == "--extra" else request.groups).append(value)
        elif value == "--all-extras":
            request.all_extras = True
        elif option in _FILE_OPTIONS[:3] and path.name == "pyproject.toml":
            request.projects[path.parent] = False, extras
        elif option in ("", "-e", "--editable") and (option or re.search("[./]", place[1])) and path.is_dir():
            request.projects[path] = True, extras
        else:
            request.has_more = True
    return request


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option that matters here with its value, and every other word with no option."""
    words, known = iter(arguments), ("-e", "--editable", "--extra", "--group", *_FILE_OPTIONS)
    for word in words:
        option, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        yield (option, value or next(words, "")) if option in known else ("", word)


def _files_that_name_indexes(arguments: Sequence[str], cwd: Path, root: Path) -> list[Path]:
    files = [(cwd / value).resolve() for option, value in _pairs(arguments) if option in _FILE_OPTIONS]
    for file in filter(Path.is_file, files):  # The list grows as it is read.
        included = {(file.parent / name).resolve() for name in _INCLUDE.findall(file.read_text(errors="replace"))}
        files += included.difference(files)
    return files + [folder / name for folder in folders_up(cwd, root) for name in ("uv.toml", "pyproject.toml")]


def _install_with_pip(arguments: Sequence[str], cwd: Path, env: dict[str, str], pips: dict[str, str]) -> None:
    step = f"`uv pip install {shlex.join(arguments)}`"
    command = [*uv(), "pip", "install", *["--no-index"] * pip_settings.forbids_indexes(env), *arguments]
    try:
        require(step, command, cwd, env | pips)
    except InstallFailed as failure:
        # uv takes a package only from the first index that has it, which keeps private names private. But open extra
        # indexes, such as PyTorch's, hold a few builds of common packages, and count on pip to look further.
        extra, has_own = pips.get("UV_EXTRA_INDEX_URL"), env.get("UV_INDEX") or env.get("UV_INDEX_STRATEGY")
        if not extra or has_own or "@" in extra or not _LACKS_A_BUILD.search(" ".join(failure.output.split())):
            raise
        require(step, command, cwd, env | pips | {"UV_INDEX_STRATEGY": "unsafe-best-match"})


def _install_locked(project: Path, lock: str, parts: Parts, env: Mapping[str, str]) -> None:
    program, arguments = MANAGERS[lock]
    words, env = arguments(parts, project), dict(env)
    if program == "uv":
        command = uv()
    elif installed := shutil.which(program, path=env.get("PATH")):
        command = [installed]
    else:
        command = [str(_fetched(program, Path(env["VIRTUAL_ENV"]).with_name(program), env))]
    # Each of them installs into the active environment, unless its settings say otherwise.
    env["PATH"] = f"{env['VIRTUAL_ENV']}/bin:{env.get('PATH', '')}"
    env |= {"PDM_PYTHON": env["UV_PYTHON"], "PDM_CHECK_UPDATE": "false", "PIPENV_IGNORE_VIRTUALENVS": "0"}
    require(f"`{shlex.join([program, *words])}`", [*command, *words], project, env)


def _fetched(program: str, prefix: Path, env: Mapping[str, str]) -> Path:
    """A package manager that is not on PATH, on the Python that runs AgentLens: the project's may be too old for it."""
    python = prefix / "bin" / "python"
    if not python.exists():
        create_environment(prefix, [sys.executable], env)
        command = [*uv(), "pip", "install", "--quiet", f"--python={python}", program]
        require(f"Installing `{program}`", command, prefix, {**env, **pip_settings.for_public_tools(env)})
    return python.with_name(program)
