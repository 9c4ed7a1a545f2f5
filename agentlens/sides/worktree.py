"""Temporary trees: a commit, or a snapshot of the working tree."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentlens.core import locations
from agentlens.core.errors import NoVerdict
from agentlens.sides.carry import checked_carry, copy_carry
from agentlens.sides.git import Git, GitFailed
from agentlens.sides.paths import counterpart, is_environment
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import claimed, clear_abandoned, remove, scratch_folder

_SUBMODULE_MODE = "160000"
_SYMLINK_MODE = "120000"


@contextmanager
def worktree(repository: Repository, commit: str, carry: Sequence[Path]) -> Iterator[Path]:
    """The commit, checked out outside the user's checkout."""
    with _temporary_tree(repository.root, carry) as (tree, stack):
        links = _check_out(repository, commit, tree, stack)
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
        yield scratch / (checkout.name or "tree"), stack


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
    git = Git(tree)
    git.output("reset", "--quiet", "--hard", commit)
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
    for source, git in _sources_of_removed_submodule(tree, path):
        try:
            git.output("clone", "--quiet", "--no-checkout", "--", source, tree / path)
            return _populate(checkout / path, tree / path, Repository(tree / path).resolve(commit), stack)
        except NoVerdict as error:
            failure = error
            remove(tree / path)
    if failure:
        raise failure
    return []


def _sources_of_removed_submodule(tree: Path, path: str) -> Iterator[tuple[str, Git]]:
    """The copy that git keeps after a submodule is moved or removed, then its URL."""
    git = Git(tree)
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
    for name in sorted(map(Path, names)):
        source, target = checkout / name, tree / name
        # A tracked folder may have become a link, through which a copy would land outside the tree.
        if not os.path.lexists(source) or (links and target.is_relative_to(links[-1])):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            links.append(target)
        if source.is_symlink() or source.is_file():
            shutil.copy2(source, target, follow_symlinks=False)
        elif (source / ".git").exists():
            links += _copy_working_tree(source, target, stack)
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
