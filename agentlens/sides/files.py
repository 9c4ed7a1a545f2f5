"""Folders that are put back as they were."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentlens.core.errors import NoVerdict
from agentlens.sides.git import Git
from agentlens.sides.scratch import remove
from agentlens.sides.worktree import ENV_FILE

_TICK_S = 0.012
"""File times advance in steps of up to 10 ms."""


class _Entry(NamedTuple):
    mode: int
    size: int = 0
    modified: int = 0
    link: str = ""


class Files:
    def __init__(self, roots: Sequence[Path], backups: Path, tree: Path, checkout: Path, made_at_ns: int) -> None:
        """The files of `tree` from before `made_at_ns` can be had again from git or from the checkout."""
        self._roots, self._backups = roots, backups
        self._tree, self._checkout, self._made_at_ns = tree, checkout, made_at_ns
        self._wanted: dict[str, _Entry] | None = None
        self._backed_up: dict[str, Path] = {}

    def remember(self) -> None:
        """Only files that neither git nor the checkout has are backed up."""
        self._wanted, self._backed_up = dict(self._scan()), {}
        self._backups.mkdir(exist_ok=True)
        files = {path: entry for path, entry in self._wanted.items() if stat.S_ISREG(entry.mode)}
        tree, made = f"{self._tree}/", self._made_at_ns
        for path in (
            path
            for path, entry in files.items()
            if entry.modified >= made or not path.startswith(tree) or ENV_FILE.search(path)
        ):
            self._backed_up[path] = self._backups / str(len(self._backed_up))
            shutil.copyfile(path, self._backed_up[path])
        if any(abs(time.time() - files[path].modified / 1e9) < _TICK_S for path in self._backed_up):
            time.sleep(_TICK_S)  # Or a write just after this could go unseen.

    def have_changed(self) -> bool:
        return dict(self._scan()) != self._wanted

    def restore(self, staying: Callable[[], Iterable[Path]] = tuple) -> bool | None:
        """Whether anything had changed; None before `remember`."""
        if self._wanted is None:
            return None
        found, wanted = dict(self._scan()), self._wanted
        if found == wanted:
            return False
        changed = [path for path, entry in found.items() if entry != wanted.get(path)]
        changed += wanted.keys() - found.keys()
        kept = tuple(f"{each}/" for each in staying())
        changed = sorted(path for path in changed if not f"{path}/".startswith(kept))
        # All removals come first: through a link that has been put back, they would reach the user's own files.
        for path in changed:
            now, then = found.get(path), wanted.get(path)
            # A file keeps its identity, since a loaded agent may hold its log open.
            if now and not (then and stat.S_IFMT(now.mode) == stat.S_IFMT(then.mode) != stat.S_IFLNK):
                with suppress(FileNotFoundError):
                    remove(Path(path)) if stat.S_ISDIR(now.mode) else os.unlink(path)
        for path in filter(wanted.__contains__, changed):
            self._put_back(Path(path), wanted[path])
        return True

    def _put_back(self, path: Path, entry: _Entry) -> None:
        if entry.link:
            path.symlink_to(entry.link)
            return
        if stat.S_ISDIR(entry.mode):
            path.mkdir(exist_ok=True)
        elif stat.S_ISREG(entry.mode):
            with suppress(FileNotFoundError):
                path.chmod(0o600)
            self._rewrite(path, entry)
            os.utime(path, ns=(entry.modified, entry.modified))
        with suppress(FileNotFoundError):
            path.chmod(stat.S_IMODE(entry.mode))

    def _rewrite(self, path: Path, entry: _Entry) -> None:
        if backup := self._backed_up.get(str(path)):
            shutil.copyfile(backup, path)
            return
        name = path.relative_to(self._tree)
        original = self._checkout / name
        if original.is_file() and (original.stat().st_size, original.stat().st_mtime_ns) == entry[1:3]:
            shutil.copyfile(original, path)
        elif Git(path.parent).attempt("checkout-index", "--force", "--", path.name) is None or (
            path.stat().st_size != entry.size
        ):
            raise NoVerdict(f"The agent changed {name}, and so did someone in the checkout meanwhile. Run again.")

    def _scan(self) -> Iterator[tuple[str, _Entry]]:
        folders = list(map(str, self._roots))
        while folders:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for each in entries:
                    if each.name == ".git" or each.name == "__pycache__":
                        continue
                    status = each.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(each.path)
                        yield each.path, _Entry(status.st_mode)
                    elif stat.S_ISLNK(status.st_mode):
                        yield each.path, _Entry(status.st_mode, link=os.readlink(each.path))
                    else:
                        yield each.path, _Entry(status.st_mode, status.st_size, status.st_mtime_ns)
