"""Makes a tree runnable: its interpreter, its environment variables and the rules for its imports."""

import ast
import os
import py_compile
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentlens.core.errors import AgentLensError, DeadBase, NoVerdict, UsageError
from agentlens.sides.dependencies import install_arguments, install_dependencies
from agentlens.sides.group import Group
from agentlens.sides.installed import Redirections, find_redirections
from agentlens.sides.installers import InstallFailed, run
from agentlens.sides.lock_files import nearest_project
from agentlens.sides.paths import counterpart, is_environment
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.worktree import snapshot
from agentlens.worker import file_use

_OWN_PACKAGE = Path(__file__).resolve().parents[1]
_ABSOLUTE_PATH = re.compile(r"(?:^|(?<=file://)|(?<=[=@ ]))/[^\[#]*")
_OLDEST_PYTHON = (3, 9)
_PROBE = "import sys; print(ascii((tuple(sys.version_info[:2]), sys.path)))"


class Environment(Struct, frozen=True, kw_only=True):
    root: Path
    """The top of this side's tree."""
    cwd: Path
    """The user's working directory, within this side's tree."""
    suite_folder: Path
    checkout: Path
    """The user's own tree, whichever side this is."""
    python: Path
    env: Mapping[str, str]
    """Variables to lay over the agent's environment, so that its subprocesses run this side's code too."""
    imports: Mapping[str, Any]
    """JSON settings for `agentlens.worker.imports.ImportGuard`."""
    made_at_ns: int
    """Files of the tree that are newer come from an install, a build or the agent."""
    is_watched: bool = False
    """Other suites are running in the tree, which is therefore watched, and not put back."""


@contextmanager
def open_environment(
    repository: Repository | None,
    *,
    tree: Path | None,
    is_base: bool,
    cwd: Path,
    suite_folder: Path,
    python: str | None,
    install: str | None,
    carry: Sequence[Path],
    env: Mapping[str, str],
    install_env: Mapping[str, str] | None = None,
    group: Group | None = None,
) -> Iterator[Environment]:
    """`tree` is None for the checkout itself. `env` is a whole environment; an install gets `install_env` on top."""
    cwd = cwd.resolve()
    checkout = repository.root if repository else cwd
    interpreter = choose_python(python, cwd, checkout, env)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(outside=checkout))
        # Builds write into the source tree, so the candidate is installed from a copy.
        root = tree or (checkout if install is None else stack.enter_context(snapshot(checkout, carry)))
        shared = group.shared(root) if group else None
        made_at_ns = shared.made_at_ns if shared else time.time_ns() - 10**7  # File times lag the clock.
        relocate = partial(_relocated, repository, checkout, root)
        side_cwd, side_suite_folder = counterpart(cwd, checkout, root), counterpart(suite_folder, checkout, root)
        _create_working_directory(side_cwd)
        if install is not None:
            arguments = [_with_paths_relocated(argument, relocate) for argument in install_arguments(install)]
            install_into = partial(
                install_dependencies,
                arguments=arguments,
                root=root,
                cwd=side_cwd,
                suite_folder=side_suite_folder,
                python=interpreter,
                is_python_chosen=python is not None,
                env={**env, **(install_env or {})},
            )
            try:
                if shared:
                    interpreter = shared.installed(nearest_project(root, side_cwd, side_suite_folder), install_into)
                else:
                    interpreter = install_into(scratch / "venv")
            except InstallFailed as failure:
                raise _install_failure(failure, is_base) from None

        redirections = find_redirections(
            repository, checkout, root, search_path(interpreter, cwd, env), by_name=install is None
        )
        first, last = _import_roots(side_cwd, side_suite_folder, root, install is not None)
        imports = _import_settings(checkout, root, first, last, redirections) | {"is_base": is_base}
        variables = _variables(cwd, interpreter, _write_startup_hook(scratch, imports), env, relocate)
        yield Environment(
            root=root,
            checkout=checkout,
            suite_folder=side_suite_folder,
            cwd=side_cwd,
            python=interpreter,
            env=variables | {"PWD": str(side_cwd)},
            imports=imports,
            made_at_ns=made_at_ns,
            is_watched=bool(group and group.is_side_by_side),
        )


def _create_working_directory(folder: Path) -> None:
    """The user may stand in a folder that is new, or ignored."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        raise NoVerdict(f"`{folder.name}` is not a folder at the base. Run from a folder that both have.") from None


def _relocated(repository: Repository | None, checkout: Path, root: Path, path: Path) -> Path:
    """A path as this side should see it. Ignored tools and wheels, which no tree has, stay where they are."""
    there = counterpart(path, checkout, root)
    if there == path or there.exists():
        return there
    return (
        path
        if repository is None or is_environment(path) or is_environment(path.parent) or repository.ignores(path)
        else there
    )


def _with_paths_relocated(argument: str, relocate: Callable[[Path], Path]) -> str:
    """An absolute path into the checkout would install the candidate on both sides."""

    def replace(match: re.Match[str]) -> str:
        there = relocate(Path(match[0]))
        return match[0] if there == Path(match[0]) else str(there)

    return _ABSOLUTE_PATH.sub(replace, argument)


def _import_roots(cwd: Path, suite_folder: Path, root: Path, built: bool) -> tuple[list[Path], list[Path]]:
    """The folders to search before the environment, and those to search after it."""
    first, last = [cwd, suite_folder], []
    around_suite = [folder for folder in (suite_folder, *suite_folder.parents) if folder.is_relative_to(root)]
    for source in (folder / "src" for folder in (cwd, *around_suite) if (folder / "src").is_dir()):
        # A fresh build has generated files that its sources lack, and the modules of a package named `src`
        # were never meant to hide others.
        if built or (source / "__init__.py").exists() or source.parent not in (cwd, suite_folder):
            last.append(source)
        else:
            first.append(source)
    return first, last


def _import_settings(
    checkout: Path, root: Path, first: list[Path], last: list[Path], redirections: Redirections
) -> dict[str, Any]:
    moves = {checkout: root} | redirections.moves
    return {
        "tree": str(root),
        "first": [str(folder) for folder in dict.fromkeys(first)],
        "last": [str(folder) for folder in dict.fromkeys(redirections.roots + last) if folder not in first],
        "moves": {str(source): str(target) for source, target in moves.items() if source != target},
        "shared": [str(folder) for folder in (_OWN_PACKAGE, *redirections.shared)],
    }


def _write_startup_hook(scratch: Path, imports: Mapping[str, Any]) -> Path:
    """A folder for PYTHONPATH, which installs the import guard in every Python process that the agent starts."""
    folder = scratch / "startup"
    folder.mkdir()
    guard = (_OWN_PACKAGE / "worker" / "imports.py").read_text(encoding="utf-8")
    start = f"import {file_use.MODULE}\n{file_use.MODULE}.watch()\nguard_subprocess({imports!a})"
    (folder / "sitecustomize.py").write_text(f"{guard}\n{start}\n", encoding="utf-8")
    shutil.copyfile(file_use.__file__, folder / f"{file_use.MODULE}.py")
    for module in list(folder.iterdir()):
        py_compile.compile(str(module))  # Containers often forbid each process to cache it.
    return folder


def _variables(
    cwd: Path, python: Path, startup: Path, env: Mapping[str, str], relocate: Callable[[Path], Path]
) -> dict[str, str]:
    def entries(variable: str, default: str = "") -> list[Path]:
        return [cwd / entry for entry in env.get(variable, default).split(os.pathsep) if entry]

    # A variable that names a file of the checkout names the side's own. The guard sees to PYTHONPATH's entries.
    named = {name: Path(value) for name, value in env.items() if value.startswith("/") and os.path.exists(value)}
    variables = {name: str(there) for name, path in named.items() if (there := relocate(path)) != path}
    variables |= {
        "PYTHONPATH": os.pathsep.join(map(str, [startup, *entries("PYTHONPATH")])),
        "PATH": os.pathsep.join(map(str, [python.parent, *map(relocate, entries("PATH", os.defpath))])),
        # The order of a set is fixed for a process's life, so with random seeds two equal sides could differ.
        "PYTHONHASHSEED": env.get("PYTHONHASHSEED") or "0",
    }
    prefix = python.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        variables["VIRTUAL_ENV"] = str(prefix)
    elif "VIRTUAL_ENV" in env:
        variables["VIRTUAL_ENV"] = ""
    return variables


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
        done = run([str(python), "-B", "-c", _PROBE], cwd, env)
    except OSError as error:
        raise UsageError(f"{python} cannot be started: {error.strerror}. Choose another with --python.") from None
    try:
        version, entries = ast.literal_eval(done.stdout.splitlines()[-1])
    except (IndexError, SyntaxError, TypeError, ValueError):
        raise UsageError(f"{python} is not a working Python 3. Choose another with --python.\n{done.stdout}") from None
    if version < _OLDEST_PYTHON:
        raise UsageError(f"{python} is Python {version[0]}.{version[1]}. Choose 3.9 or later with --python.")
    return [cwd / entry for entry in entries if entry]


def _install_failure(failure: InstallFailed, is_base: bool) -> AgentLensError:
    failed = f"{failure.step} failed on the"
    if is_base:
        return DeadBase(f"{failed} base. If it needs git-ignored files, list them under `carry`.\n{failure.output}")
    return UsageError(f"{failed} candidate. Fix it, or change --install.\n{failure.output}")
