"""Notes the files that an agent's process uses, so that the runner can see what the sides and trials have in common.

Every Python process of an agent loads this at its start, so it stands alone and imports only what Python has loaded.
A note is `kind<TAB>who<TAB>path<NUL>`, appended to the side's log.
"""

from __future__ import annotations

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

VARIABLE = "AGENTLENS_FILE_USE"
"""Lines: the log, then each private folder followed by the user's folder that it stands in for."""
MODULE = "_agentlens_file_use"
READ, WRITE, APPEND, DATABASE, MISSING, LISTED = "read", "write", "append", "database", "missing", "listed"
HOOK = "hook"
"""In place of a trial: the suite's `setup` or `teardown`."""

_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/lib/", "/usr/share/", os.path.dirname(os.__file__) + "/")
_LIBRARIES = ("/site-packages", "/dist-packages", "/__pycache__")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect", "subprocess.Popen"}
_MOST_REMEMBERED = 100_000
_stat = os.stat

whose: Callable[[], str] = str
"""The trial under way, in a process that runs several."""


def _mode(path: str) -> int:
    try:
        return _stat(path).st_mode
    except (OSError, ValueError):
        return 0


class _Watcher:
    def __init__(self, log: str, *folders: str) -> None:
        self._log = log
        self._private = [(own + "/", users + "/") for own, users in zip(folders[::2], folders[1::2])]
        self._noted: set[tuple[str, str, str]] = set()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        path = arguments[0]
        if event == "open":
            flags = arguments[2]
            writes = flags & (os.O_WRONLY | os.O_RDWR)
            if writes or arguments[1] is not None or "/" in str(path):  # Else the name may be within any folder.
                self.note(READ if not writes else APPEND if flags & os.O_APPEND else WRITE, path)
        elif event == "os.rename":
            self.note(WRITE, arguments[1])
        elif event == "sqlite3.connect":
            self.note(DATABASE, path[5:].partition("?")[0] if str(path).startswith("file:") else path)
        elif event == "subprocess.Popen":
            for word in arguments[1] if isinstance(arguments[1], (list, tuple)) else ():
                if str(word).startswith(("/", "./")):
                    self.note(READ, word)
        else:
            self.note(LISTED, path)

    def note(self, kind: str, given: Any) -> None:
        try:
            path = os.path.abspath(os.fsdecode(given))
            if (kind, "", path) not in self._noted and not path.startswith(_SYSTEM) and path != self._log:
                self._note(kind, path)
        except (OSError, TypeError, ValueError):
            pass  # It is no path, or a sandbox keeps the log out of reach. The agent must not notice.

    def _note(self, kind: str, path: str) -> None:
        who = whose()
        if (kind, who, path) in self._noted or any(part in path for part in _LIBRARIES):
            return
        real, mode = os.path.realpath(path), _mode(path)
        own, users = next((pair for pair in self._private if (real + "/").startswith(pair[0])), ("", ""))
        if len(self._noted) > _MOST_REMEMBERED:
            self._noted.clear()
        self._noted.add((kind, "" if own else who, path))
        if own and not mode:
            if kind in (WRITE, APPEND) or not _mode(users + real[len(own) :]):
                return
            kind = MISSING
        elif kind == MISSING or (kind == READ and not stat.S_ISREG(mode)):
            self._noted.discard((kind, who, path))  # It may be there when the trial next looks.
            return
        elif kind == LISTED and (not own or path in sys.path):
            return
        log = os.open(self._log, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(log, os.fsencode(f"{kind}\t{who or os.getpid()}\t{real}\0"))
        finally:
            os.close(log)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        """Asked last, so only for modules that are nowhere."""
        for folder in sys.path if path is None else path:
            if any(f"{folder}/".startswith(own) for own, _ in self._private):
                for suffix in ("", ".py"):
                    self.note(MISSING, os.path.join(folder, name.rpartition(".")[2] + suffix))


class _NotingStat:
    """Asking whether a file exists raises no audit event. This is no function, since a class would bind one."""

    __name__ = "stat"

    def __init__(self, watcher: _Watcher) -> None:
        self._watcher = watcher

    def __call__(self, path: Any, **options: Any) -> os.stat_result:
        try:
            return _stat(path, **options)
        except FileNotFoundError:
            if options.get("dir_fd") is None:
                self._watcher.note(MISSING, path)
            raise


def watch() -> None:
    if not os.environ.get(VARIABLE):
        return
    watcher = _Watcher(*os.environ[VARIABLE].split("\n"))
    sys.addaudithook(watcher.audit)
    sys.meta_path.append(watcher)
    os.stat = _NotingStat(watcher)
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(os.stat)
    if sys.argv[0].endswith(".py"):
        watcher.note(READ, sys.argv[0])
