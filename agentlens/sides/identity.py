"""What ran: the tree, and all else that could change a trial. Commits and commands do not count."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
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
    files = hashlib.sha256(suite.path.read_bytes()).hexdigest(), sorted(_carried(checkout.carry))
    place = checkout.relative(checkout.cwd), checkout.relative(suite.path)
    return fingerprint([__version__, code, cases, given, checkout.settings, variables, files, place, _packages(python)])


def _carried(carry: Sequence[Path]) -> Iterator[str]:
    for top in carry:
        inside = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for path in (top, *inside) if top.is_file() else inside:
            with suppress(OSError):
                status = path.stat()
                yield f"{path.relative_to(top)} {status.st_size} {status.st_mtime_ns}"


def _packages(python: Path | None) -> list[str]:
    """Each folder's name has its package's version."""
    return sorted(path.name for path in python.parents[1].glob("lib/*/site-packages/*.dist-info")) if python else []
