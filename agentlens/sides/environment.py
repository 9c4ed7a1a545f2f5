"""Makes a tree runnable: its interpreter, its environment variables and the rules for its imports."""

import os
import py_compile
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentlens.core.errors import DeadBase, NoVerdict, UsageError
from agentlens.sides.installed import Redirections, find_redirections
from agentlens.sides.interpreter import InstallFailed, build_environment, choose_python, install_arguments, search_path
from agentlens.sides.paths import counterpart, is_environment
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.worktree import snapshot

_OWN_PACKAGE = Path(__file__).resolve().parents[1]
_ABSOLUTE_PATH = re.compile(r"(?:^|(?<=file://)|(?<=[=@ ]))/[^\[#]*")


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
) -> Iterator[Environment]:
    """`tree` is None for the checkout itself. `env` is a whole environment, PATH included."""
    cwd = cwd.resolve()
    checkout = repository.root if repository else cwd
    interpreter = choose_python(python, cwd, checkout, env)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(outside=checkout))
        # Builds write into the source tree, so the candidate is installed from a copy.
        root = tree or (checkout if install is None else stack.enter_context(snapshot(checkout, carry)))
        relocate = partial(_relocated, repository, checkout, root)
        side_cwd = counterpart(cwd, checkout, root)
        _create_working_directory(side_cwd)
        if install is not None:
            arguments = [_with_paths_relocated(argument, relocate) for argument in install_arguments(install)]
            try:
                interpreter = build_environment(scratch / "venv", interpreter, arguments, side_cwd, env)
            except InstallFailed as failure:
                raise _install_error(install, failure, is_base) from None

        redirections = find_redirections(
            repository, checkout, root, search_path(interpreter, cwd, env), by_name=install is None
        )
        first, last = _import_roots(side_cwd, counterpart(suite_folder, checkout, root), root, install is not None)
        imports = _import_settings(checkout, root, first, last, redirections) | {"is_base": is_base}
        variables = _variables(cwd, interpreter, _write_startup_hook(scratch, imports), env, relocate)
        yield Environment(
            root=root,
            checkout=checkout,
            suite_folder=counterpart(suite_folder, checkout, root),
            cwd=side_cwd,
            python=interpreter,
            env=variables | {"PWD": str(side_cwd)},
            imports=imports,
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
    return path if repository is None or is_environment(path.parent) or repository.ignores(path) else there


def _with_paths_relocated(argument: str, relocate: Callable[[Path], Path]) -> str:
    """An absolute path into the checkout would install the candidate on both sides."""

    def replace(match: re.Match[str]) -> str:
        there = relocate(Path(match[0]))
        return match[0] if there == Path(match[0]) else str(there)

    return _ABSOLUTE_PATH.sub(replace, argument)


def _install_error(install: str, failure: InstallFailed, is_base: bool) -> Exception:
    if is_base:
        remedy = "If it needs git-ignored files, list them under `carry`."
        return DeadBase(f"`uv pip install {install}` failed on the base. {remedy}\n{failure}")
    return UsageError(f"`uv pip install {install}` failed on the candidate. Fix it, or change --install.\n{failure}")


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
    (folder / "sitecustomize.py").write_text(f"{guard}\nguard_subprocess({imports!a})\n", encoding="utf-8")
    py_compile.compile(str(folder / "sitecustomize.py"))  # Containers often forbid each process to cache it.
    return folder


def _variables(
    cwd: Path, python: Path, startup: Path, env: Mapping[str, str], relocate: Callable[[Path], Path]
) -> dict[str, str]:
    def entries(variable: str, default: str = "") -> list[Path]:
        return [cwd / entry for entry in env.get(variable, default).split(os.pathsep) if entry]

    # The guard redirects the entries of PYTHONPATH, as it does any other entry of `sys.path`.
    variables = {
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
