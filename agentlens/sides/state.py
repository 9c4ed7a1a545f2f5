"""What a side's agent can leave on disk: put back between rounds, and watched where it cannot be."""

import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agentlens.core.errors import NoVerdict
from agentlens.sides.environment import Environment
from agentlens.sides.git import Git
from agentlens.sides.private_folders import PrivateFolders, is_download
from agentlens.sides.scratch import remove, scratch_folder
from agentlens.sides.worktree import ENV_FILE
from agentlens.worker import file_use

_TICK_S = 0.012
"""File times advance in steps of up to 10 ms."""


class _Entry(NamedTuple):
    mode: int
    size: int = 0
    modified: int = 0
    link: str = ""


@contextmanager
def open_state(where: Environment, env: Mapping[str, str], shared: Collection[Path]) -> Iterator["State"]:
    with scratch_folder(outside=where.checkout) as scratch:
        yield State(where, scratch, PrivateFolders(scratch, env, shared))


class State:
    def __init__(self, where: Environment, scratch: Path, folders: PrivateFolders) -> None:
        self._where, self._folders, self._began = where, folders, time.time()
        self._log, self._backups = scratch / "file-use", scratch / "backups"
        self._log.touch()
        self._log_read = 0
        tree = {where.root: where.checkout} if where.root != where.checkout else {}
        self.stand_ins = tree | folders.stand_ins
        """The user's folder for each private one."""
        self._roots = [*tree, folders.home, folders.temporary]
        watched = [self._log, *(path for pair in self.stand_ins.items() for path in pair)]
        self.env = {**folders.env, file_use.VARIABLE: "\n".join(map(str, watched))}
        self._wanted: dict[str, _Entry] | None = None
        self._backed_up: dict[str, Path] = {}
        self.cases_run: set[int] = set()
        """Since the last fresh start."""
        self.leaves_files: bool | None = None
        """Unknown until it has first been put back."""
        self.uses: defaultdict[Path, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        """By file and kind of use, the trials or processes that made it."""

    def read_log(self) -> None:
        with self._log.open("rb") as log:
            log.seek(self._log_read)
            *notes, _ = log.read().split(b"\0")
        for note in notes:
            self._log_read += len(note) + 1
            kind, who, path = os.fsdecode(note).split("\t", 2)
            self.uses[Path(path)][kind].add(who)

    def has_changed(self, path: Path) -> bool:
        """Since the side started."""
        return any(each.exists() and each.stat().st_mtime > self._began for each in (path, Path(f"{path}-wal")))

    def remember(self) -> None:
        """This is how every round will start. Only files that neither git nor the checkout has are backed up."""
        self._wanted, self._backed_up = dict(self._scan()), {}
        self._backups.mkdir(exist_ok=True)
        files = {path: entry for path, entry in self._wanted.items() if stat.S_ISREG(entry.mode)}
        tree, made = f"{self._where.root}/", self._where.made_at_ns
        for path in (
            path
            for path, entry in files.items()
            if entry.modified >= made or not path.startswith(tree) or ENV_FILE.search(path)
        ):
            self._backed_up[path] = self._backups / str(len(self._backed_up))
            shutil.copyfile(path, self._backed_up[path])
        if any(abs(time.time() - files[path].modified / 1e9) < _TICK_S for path in self._backed_up):
            time.sleep(_TICK_S)  # Or a write just after this could go unseen.

    def restore(self) -> None:
        if self._wanted is None:
            return
        found, wanted = dict(self._scan()), self._wanted
        changed = [path for path, entry in found.items() if entry != wanted.get(path)]
        changed += wanted.keys() - found.keys()
        self.leaves_files = self.leaves_files or bool(changed)
        cache = self._folders.cache
        downloads = (
            tuple(f"{each}/" for each in cache.iterdir() if is_download(each)) if changed and cache.is_dir() else ()
        )
        changed = sorted(path for path in changed if not f"{path}/".startswith(downloads))
        # All removals come first: through a link that has been put back, they would reach the user's own files.
        for path in changed:
            now, then = found.get(path), wanted.get(path)
            # A file keeps its identity, since a loaded agent may hold its log open.
            if now and not (then and stat.S_IFMT(now.mode) == stat.S_IFMT(then.mode) != stat.S_IFLNK):
                with suppress(FileNotFoundError):
                    remove(Path(path)) if stat.S_ISDIR(now.mode) else os.unlink(path)
        for path in filter(wanted.__contains__, changed):
            self._put_back(Path(path), wanted[path])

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
        name = path.relative_to(self._where.root)
        original = self._where.checkout / name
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
