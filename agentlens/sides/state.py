"""What a side's agent can leave on disk: put back between rounds, and watched where it cannot be."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from agentlens.sides.environment import Environment
from agentlens.sides.files import Files
from agentlens.sides.private_folders import PrivateFolders, is_download
from agentlens.sides.scratch import scratch_folder
from agentlens.worker import file_use


@contextmanager
def open_state(where: Environment, env: Mapping[str, str], shared: Collection[Path]) -> Iterator["State"]:
    with scratch_folder(outside=where.checkout) as scratch:
        yield State(where, scratch, PrivateFolders(scratch, env, shared))


class State:
    def __init__(self, where: Environment, scratch: Path, folders: PrivateFolders) -> None:
        self._folders, self._began = folders, time.time()
        self._log = scratch / "file-use"
        self._log.touch()
        self._log_read = 0
        tree = {where.root: where.checkout} if where.root != where.checkout else {}
        self.stand_ins = tree | folders.stand_ins
        """The user's folder for each private one."""
        roots = [*([] if where.is_watched else tree), folders.home, folders.temporary]
        self._files = Files(roots, scratch / "backups", where.root, where.checkout, where.made_at_ns)
        watched = [self._log, *(path for pair in self.stand_ins.items() for path in pair)]
        self.env = {**folders.env, file_use.VARIABLE: "\n".join(map(str, watched))}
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
        """This is how every round will start."""
        self._files.remember()

    def restore(self) -> None:
        cache = self._folders.cache
        had_changed = self._files.restore(staying=lambda: filter(is_download, cache.glob("*")))
        self.leaves_files = self.leaves_files or had_changed
