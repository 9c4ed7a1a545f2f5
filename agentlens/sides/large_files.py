"""Git LFS: a commit's tree holds a file's content where the checkout does, and its pointer where the checkout does."""

import os
from pathlib import Path

from agentlens.core.errors import NoVerdict
from agentlens.sides.git import Git

KEEP_POINTERS = {"GIT_LFS_SKIP_SMUDGE": "1"}
_POINTER = b"version https://git-lfs.github.com/spec/"
# Settings that spare downloads would leave the base without what the user has since pulled by hand.
_FETCH_ALL = (
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.required=true",
    "lfs.fetchinclude=",
    "lfs.fetchexclude=",
    "lfs.skipdownloaderrors=false",
)


def fill_in(checkout: Path, tree: Path) -> None:
    """For a tree that was checked out with KEEP_POINTERS."""
    pointers = [name for name in _large_files(tree) if _is_pointer(tree / name)]
    if not pointers:
        return
    in_checkout = _large_files(checkout) if (checkout / ".git").exists() else []
    uses_none = in_checkout and all(_is_pointer(checkout / name) for name in in_checkout)
    wanted = [
        name
        for name in pointers
        if (not _is_pointer(checkout / name) if (checkout / name).is_file() else not uses_none)
    ]
    for name in wanted:
        (tree / name).unlink()
    git = Git(tree, {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "0"}, _FETCH_ALL)
    git.output("checkout-index", "--index", "-z", "--stdin", stdin=b"\0".join(map(os.fsencode, wanted)))
    for name in (name for name in wanted if _is_pointer(tree / name)):
        raise NoVerdict(f"Git LFS did not provide the content of {name}.")


def _large_files(root: Path) -> list[str]:
    """Without those that a sparse checkout leaves out."""
    return [name for name in Git(root).records("ls-files", "--", ":(attr:filter=lfs)") if (root / name).is_file()]


def _is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_POINTER)) == _POINTER
