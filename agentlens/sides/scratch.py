"""Temporary folders that outlive no run for long, even a killed one."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "agentlens-side-"
_MARKER = "agentlens-temporary"


@contextmanager
def scratch_folder(outside: Path) -> Iterator[Path]:
    choices = (Path(choice).resolve() for choice in (tempfile.gettempdir(), "/tmp"))
    parent = next((choice for choice in choices if not choice.is_relative_to(outside)), Path("/var/tmp").resolve())
    clear_abandoned(parent.glob(f"{_PREFIX}*"))
    with claimed(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))) as folder:
        yield folder


def is_scratch(path: Path) -> bool:
    return f"/{_PREFIX}" in str(path)


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Marks a folder as ours and in use, and removes it afterwards. The system drops the lock however we die."""
    with _opened(folder) as descriptor:
        try:
            # Where the file system has no locks, the folder stays unmarked, and no other run will take it.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                (folder / _MARKER).touch()
            yield folder
        finally:
            remove(folder)


def clear_abandoned(folders: Iterable[Path]) -> None:
    """Removes those of the folders that were claimed by a process that is gone."""
    for folder in folders:
        with suppress(OSError), _opened(folder) as descriptor:
            if os.fstat(descriptor).st_uid == os.getuid() and (folder / _MARKER).exists():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder)


def remove(folder: Path) -> None:
    try:
        # The marker goes last, so that the next run finishes an interrupted removal.
        with suppress(OSError):
            for child in folder.iterdir():
                shutil.rmtree(child, ignore_errors=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _make_writable(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _make_writable(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
