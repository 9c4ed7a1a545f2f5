"""What ran: the tree, and all else that could change a trial. Commits and commands do not count."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agentlens import __version__
from agentlens.core.secrets import is_credential
from agentlens.sides.checkout import Checkout
from agentlens.sides.git import Git, GitFailed
from agentlens.sides.repository import Repository
from agentlens.suite.fingerprint import fingerprint

_MOST_ANCESTORS = 1000
_SMALL_BYTES, _MOST_READ = 2**20, 200
# These tell one shell or CI job from the next. Any that is missing here only costs a repeated check its reuse.
_OF_THE_SESSION = re.compile(
    r"(GITHUB|RUNNER|ACTIONS?|INPUT|AGENTLENS|CI|GITLAB|GIT|SSH|XDG|TERM|ITERM|TMUX|VSCODE|SYSTEMD|PYTEST|STATE|DBUS)(_.*)?"
    r"|_|(OLD)?PWD|SHLVL|PATH|HOSTNAME|TMPDIR|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM|Image(Version|OS)"
)


class Trees(NamedTuple):
    candidate: str
    without_gates: str
    """Gates judge trials, and change none."""


def working_trees(checkout: Checkout) -> Trees | None:
    """The trees that a commit of the checkout would have. Nothing is written to the repository."""
    repository, gates = checkout.repository, checkout.options.gates
    if repository is None or repository.head() is None:
        return None
    paths = checkout.changed_paths
    if any((repository.root / path).is_dir() for path in paths):  # A submodule's own changes are in no tree.
        return None
    with TemporaryDirectory() as folder, suppress(GitFailed, OSError):
        index = shutil.copy2(repository.git.path("index"), folder)
        objects = str(repository.git.path("objects").resolve())
        variables = {
            "GIT_INDEX_FILE": index,
            "GIT_OBJECT_DIRECTORY": folder,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects,
        }
        git = Git(repository.root, variables)

        def tree_after(option: str, changed: Sequence[str]) -> str:
            if changed:
                listed = b"".join(os.fsencode(path) + b"\0" for path in changed)
                git.output("update-index", "--add", "--replace", "--info-only", option, "-z", "--stdin", stdin=listed)
            return git.text("write-tree", "--missing-ok")

        whole = tree_after("--remove", paths)
        is_inside = gates and gates.resolve().is_relative_to(repository.root)
        return Trees(whole, tree_after("--force-remove", [checkout.relative(gates)]) if gates and is_inside else whole)
    return None


def lineage(repository: Repository, commit: str) -> dict[str, str]:
    """The trees of a commit and its ancestors, by commit, as far as the clone has them."""
    lines = repository.git.text("log", "--no-show-signature", f"-{_MOST_ANCESTORS}", "--format=%H %T", commit, "--")
    return dict(line.split() for line in lines.splitlines())


def identity(checkout: Checkout, python: Path | None, *code: object) -> str:
    """Equal for two checks that would run the same trials. `code` names both sides'."""
    options, suite = checkout.options, checkout.suite
    variables = {
        name: bool(value) if is_credential(name, value) else value
        for name, value in checkout.env.items()
        if not _OF_THE_SESSION.fullmatch(name)
    }
    cases = [(case.id, case.fingerprint, case.code) for case in checkout.records]
    given = options.model, options.shard, options.share, options.python, suite.repetitions, suite.concurrency
    files = hashlib.sha256(suite.path.read_bytes()).hexdigest(), [each[1:] for each in _carried_files(checkout.carry)]
    place = checkout.relative(checkout.cwd), checkout.relative(suite.path)
    return fingerprint([__version__, code, cases, given, checkout.settings, variables, files, place, _packages(python)])


def carried(checkout: Checkout) -> str | None:
    """The same on another machine, so without the files' times. Only the first small files are read."""
    files = [(os.path.relpath(path, checkout.root), size) for path, size, _ in _carried_files(checkout.carry)]
    small = islice((checkout.root / name for name, size in files if size < _SMALL_BYTES), _MOST_READ)
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in small if os.access(path, os.R_OK)]
    left_out = list(map(checkout.relative, checkout.left_out))
    return fingerprint([files, contents, left_out]) if files or left_out else None


def _carried_files(carry: Sequence[Path]) -> list[tuple[Path, int, int]]:
    """Each with its size and time."""
    inside = (Path(folder, name) for top in carry for folder, _, names in os.walk(top) for name in names)
    files = sorted(path for path in (*carry, *inside) if path.is_file() and path.suffix != ".pyc")
    return [(path, (status := path.stat()).st_size, status.st_mtime_ns) for path in files]


def _packages(python: Path | None) -> list[str]:
    """Each folder's name has its package's version."""
    return sorted(path.name for path in python.parents[1].glob("lib/*/site-packages/*.dist-info")) if python else []
