"""Temporary trees: a commit, or a snapshot of the working tree."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from agentlens.core import locations
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.sides import large_files
from agentlens.sides.git import Git, GitFailed
from agentlens.sides.paths import counterpart, is_environment, within
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import claimed, clear_abandoned, is_scratch, remove, scratch_folder

_SUBMODULE_MODE = "160000"
_SYMLINK_MODE = "120000"
_MOST_NEIGHBOURS = 200
ENV_FILE = re.compile(r"(^|/)(\.env([._-][^/]*)?|[^/]*\.env)$")
CLONES_VARIABLE = "AGENTLENS_SUBMODULE_CLONES"
"""A folder of repositories, each named after its commit, for a step of a job that may not fetch them itself."""


class CannotCheckOut(NoVerdict):
    """A commit's files are not all to be had."""


@contextmanager
def worktree(repository: Repository, commit: str, carry: Sequence[Path]) -> Iterator[Path]:
    """The commit, checked out outside the user's checkout."""
    with _temporary_tree(repository.root, carry) as (tree, stack):
        try:
            links = _check_out(repository, commit, tree, stack)
        except NoVerdict as error:
            raise CannotCheckOut(str(error)) from None
        _finish(repository.root, tree, links, carry)
        yield tree


@contextmanager
def snapshot(checkout: Path, carry: Sequence[Path]) -> Iterator[Path]:
    """A copy of the working tree without its ignored files, in which git still answers questions about the version."""
    with _temporary_tree(checkout, carry) as (tree, stack):
        links = _copy_working_tree(checkout, tree, stack)
        _finish(checkout, tree, links, carry)
        yield tree


@contextmanager
def _temporary_tree(checkout: Path, carry: Sequence[Path]) -> Iterator[tuple[Path, ExitStack]]:
    checked_carry(checkout, carry)
    with scratch_folder(outside=checkout) as scratch, ExitStack() as stack:
        tree = scratch / (checkout.name or "tree")
        # A path that leaves the tree, as to `../.env`, leads where it does from the checkout.
        with suppress(OSError):
            for neighbour in islice(checkout.parent.iterdir(), _MOST_NEIGHBOURS):
                if neighbour.name not in (tree.name, ".git") and not is_scratch(neighbour):
                    (scratch / neighbour.name).symlink_to(neighbour)
        yield tree, stack


def _finish(checkout: Path, tree: Path, links: list[Path], carry: Sequence[Path]) -> None:
    """Links that lead into the checkout now lead into the tree; those that leave it lead where they did."""
    for link in links:
        destination = os.readlink(link)
        meant = Path(os.path.normpath(checkout / link.parent.relative_to(tree) / destination))
        wanted = counterpart(meant, checkout, tree)
        if wanted != Path(os.path.normpath(link.parent / destination)):
            link.unlink()
            link.symlink_to(wanted)
    copy_carry(checkout, tree, checked_carry(checkout, carry))
    _copy_env_files(checkout, tree)


def _copy_env_files(checkout: Path, tree: Path) -> None:
    """Those that git does not track. A path to a file of the checkout then leads to the tree's."""
    untracked = Git(checkout).attempt("ls-files", "-z", "--others", "--directory") or ""
    path_into_checkout = re.compile(re.escape(os.fsencode(checkout)) + rb"(/[^\s\"':]*)?(?=[\s\"':]|$)")

    def relocated(path: re.Match[bytes]) -> bytes:
        there = os.fsencode(tree) + (path[1] or b"")
        return there if os.path.exists(there) else path[0]

    for name in filter(ENV_FILE.search, untracked.split("\0")):
        source, target = checkout / name, tree / name
        if source.is_file() and not target.is_symlink() and target.parent.resolve().is_relative_to(tree):
            with suppress(PermissionError):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(path_into_checkout.sub(relocated, source.read_bytes()))


@contextmanager
def _registered(repository: Repository, commit: str, tree: Path) -> Iterator[None]:
    """An empty worktree. `git worktree prune` is never used: it would also drop the user's unmounted ones."""
    registry = repository.git.path("worktrees")
    clear_abandoned(registry.glob("*"))
    with ExitStack() as stack:
        try:
            repository.git.output("worktree", "add", "--quiet", "--detach", "--no-checkout", tree, commit)
        finally:
            stack.callback(_remove_if_empty, registry)
            with suppress(FileNotFoundError):
                entry = (tree / ".git").read_text().removeprefix("gitdir: ").removesuffix("\n")
                stack.enter_context(claimed(tree / entry))
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _check_out(repository: Repository, commit: str, tree: Path, stack: ExitStack) -> list[Path]:
    """Returns the tree's symlinks."""
    stack.enter_context(_registered(repository, commit, tree))
    return _populate(repository.root, tree, commit, stack)


def _populate(checkout: Path, tree: Path, commit: str, stack: ExitStack) -> list[Path]:
    git = Git(tree, large_files.KEEP_POINTERS)
    git.output("reset", "--quiet", "--hard", commit)
    large_files.fill_in(checkout, tree)
    links = []
    for entry in git.records("ls-files", "--stage"):
        if not entry.startswith((_SYMLINK_MODE, _SUBMODULE_MODE)):
            continue
        details, name = entry.split("\t", 1)
        if (tree / name).is_symlink():
            links.append(tree / name)
        elif entry.startswith(_SUBMODULE_MODE):
            try:
                links += _add_submodule(checkout, tree, name, details.split()[1], stack)
            except NoVerdict as error:
                raise NoVerdict(f"The base's submodule {name} could not be checked out. {error}") from None
    return links


def _add_submodule(checkout: Path, tree: Path, path: str, commit: str, stack: ExitStack) -> list[Path]:
    if (checkout / path / ".git").exists():
        submodule = Repository(checkout / path)
        return _check_out(submodule, submodule.resolve(commit), tree / path, stack)
    if (Git(checkout).attempt("ls-files", "--stage", "--", path) or "").startswith(_SUBMODULE_MODE):
        return []  # The candidate runs without it, and the user may have no access to it.
    failure = None
    for source, git in _sources_of_removed_submodule(tree, path, commit):
        try:
            git.output("clone", "--quiet", "--no-checkout", "--", source, tree / path)
            return _populate(checkout / path, tree / path, Repository(tree / path).resolve(commit), stack)
        except NoVerdict as error:
            failure = error
            remove(tree / path)
    if failure:
        raise failure
    return []


def _sources_of_removed_submodule(tree: Path, path: str, commit: str) -> Iterator[tuple[str, Git]]:
    """A clone that an earlier step left, the copy that git keeps after a move or a removal, then its URL."""
    git = Git(tree)
    if (clones := os.environ.get(CLONES_VARIABLE)) and Path(clones, commit).is_dir():
        yield str(Path(clones, commit)), git
    try:
        declared = dict(item.partition("\n")[::2] for item in git.records("config", "--file=.gitmodules", "--list"))
    except GitFailed:
        return
    for key, value in declared.items():
        if key.endswith(".path") and value == path:
            section = key.removesuffix(".path")
            kept = tree / git.text("rev-parse", "--git-common-dir") / "modules" / section.removeprefix("submodule.")
            if kept.is_dir():
                yield str(kept), git
            if url := git.attempt("config", f"{section}.url") or declared.get(f"{section}.url"):
                # The URL comes from a commit, so it gets only the protocols that git allows for submodules.
                yield _absolute_url(url, git), Git(tree, {"GIT_PROTOCOL_FROM_USER": "0"})


def _absolute_url(url: str, superproject: Git) -> str:
    if not url.startswith(("./", "../")):
        return url
    base = (superproject.attempt("config", "remote.origin.url") or ".").rstrip("/") + "/"
    url = url.removeprefix("./")
    while url.startswith("../"):
        base, url = re.sub(r"[^/:]+/$", "", base), url.removeprefix("../")
    return base + url


def _copy_working_tree(checkout: Path, tree: Path, stack: ExitStack) -> list[Path]:
    """Returns the copy's symlinks."""
    if (checkout / ".git").exists():
        repository = Repository(checkout)
        if head := repository.head():
            stack.enter_context(_registered(repository, head, tree))
        else:  # There is no commit to make a worktree of.
            repository.git.output("init", "--quiet", tree)
        staged = repository.git.output("ls-files", "--stage", "-z")
        Git(tree).output("update-index", "-z", "--index-info", stdin=staged)
        names = set(repository.git.records("ls-files", "--cached", "--others", "--exclude-standard"))
    else:
        names = set(_files_outside_git(checkout))
    tree.mkdir(parents=True, exist_ok=True)
    links: list[Path] = []
    folders = {""}
    for name in sorted(names, key=lambda name: name.split("/")):
        source, target = f"{checkout}/{name}", f"{tree}/{name}"
        # A tracked folder may have become a link, through which a copy would land outside the tree.
        if not os.path.lexists(source) or (links and target.startswith(f"{links[-1]}/")):
            continue
        if (folder := os.path.dirname(name)) not in folders:
            (tree / folder).mkdir(parents=True, exist_ok=True)
            folders.add(folder)
        status = os.lstat(source)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
            links.append(Path(target))
        elif stat.S_ISREG(status.st_mode):
            shutil.copyfile(source, target)
            os.chmod(target, stat.S_IMODE(status.st_mode))
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif os.path.exists(f"{source}/.git"):
            links += _copy_working_tree(Path(source), Path(target), stack)
    return links


def _files_outside_git(root: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if name not in (".git", locations.FOLDER, "__pycache__") and not is_environment(Path(parent, name))
        ]
        linked = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (os.path.relpath(Path(parent, name), root) for name in files + linked)


def checked_carry(checkout: Path, carry: Sequence[Path]) -> list[Path]:
    """The paths from the checkout's root."""
    checked = []
    for path in carry:
        relative = within(checkout, path)
        if relative is None:
            raise UsageError(f"`carry` lists {path}, which is outside {checkout}. Both sides can read it where it is.")
        if not path.exists():
            raise UsageError(f"`carry` lists {relative}, which does not exist. Create it first, or remove the entry.")
        checked.append(relative)
    return checked


def copy_carry(checkout: Path, tree: Path, carry: Sequence[Path]) -> None:
    """Copies rather than links, so that an agent that writes to its data cannot reach the originals."""
    for relative in carry:
        source = checkout / relative
        # Files that git tracks belong to the change, even where they share a folder with ignored ones.
        listing = Git(source).attempt("ls-files", "-z") if source.is_dir() else None
        tracked = {source / name for name in (listing or "").split("\0") if name}
        try:
            if Path(os.path.realpath((tree / relative).parent)).is_relative_to(tree):
                _Copier(checkout, tree, source, tracked).copy(source, tree / relative, ())
        except OSError as error:
            raise NoVerdict(f"{relative} could not be copied: {error}. Fix that, or take it out of `carry`.") from None


@dataclass
class _Copier:
    checkout: Path
    tree: Path
    carried: Path
    tracked: set[Path]

    def copy(self, source: Path, target: Path, open_folders: tuple[Path, ...]) -> None:
        merging = source.is_dir() and target.is_dir() and not target.is_symlink()
        if source in self.tracked or source.name == ".git" or (os.path.lexists(target) and not merging):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and not merging and (inside := self._link_target(source)):
            target.symlink_to(inside)
        elif source.is_file():
            shutil.copy2(source, target)
        elif source.is_dir() and (real := source.resolve()) not in open_folders:
            target.mkdir(exist_ok=True)
            for child in source.iterdir():
                self.copy(child, target / child.name, (*open_folders, real))

    def _link_target(self, link: Path) -> Path | None:
        """Where a link can point within the tree. Any other link is replaced by a copy of what it points to."""
        real = Path(os.path.realpath(link))
        inside = counterpart(real, self.checkout, self.tree)
        return inside if inside != real and (real.is_relative_to(self.carried) or inside.exists()) else None
