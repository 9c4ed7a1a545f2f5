"""Copies of a loaded worker, so that a fresh process does not cost another import.

A copy must be as good as a process that loaded the agent itself. Where the load left anything that copies would share
or lose, the worker says so, and each process loads for itself.
"""

from __future__ import annotations

import atexit
import fcntl
import gc
import os
import stat
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentlens.worker import rerouting
from agentlens.worker.caught import is_called_by_own_code

FORK, WAIT = b"f", b"w"
"""The runner's two orders. WAIT is followed by a process id, and each is answered by a number."""
_DESCRIPTORS, _THREADS = "/proc/self/fd", "/proc/self/task"


class Load:
    """Watches the agent load."""

    def __init__(self, tree: str) -> None:
        self._tree, self._is_over = tree, False
        self._obstacle: str | None = None
        self._unseeded: dict[int, Any] = {}
        self._descriptors = _open_descriptors() if os.path.isdir(_DESCRIPTORS) else None
        self._temporary = _temporary_files()
        os.urandom = self._watched(os.urandom, "draws a random value")
        atexit.register = self._watched(atexit.register, "registers an exit handler")
        self._watch_generators()

    def _watched(self, function: Callable[..., Any], deed: str) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            self._notice(deed)
            return function(*args, **kwargs)

        return watched

    def _notice(self, deed: str) -> None:
        """Only the project's own doing counts: libraries see to their own state after a fork."""
        if not self._is_over and is_called_by_own_code(sys._getframe(2), self._tree):
            self._obstacle = f"it {deed}"

    def _watch_generators(self) -> None:
        import random

        seed = random.Random.seed

        def noting(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if not self._is_over:
                self._notice("seeds a random generator")
                self._unseeded[id(generator)] = generator if a is None else None
            seed(generator, a, version)

        random.Random.seed = noting  # type: ignore[method-assign, assignment]
        # Its functions are bound to one generator already. Model clients draw from that when they are imported.
        drawing = [name for name in random.__all__ if hasattr(getattr(random, name), "__self__") and name != "getstate"]
        self._random, self._originals = random, {name: getattr(random, name) for name in drawing}
        vars(random).update({name: self._watched(it, "draws from `random`") for name, it in self._originals.items()})
        vars(random).update({name: self._noting_seed(self._originals[name]) for name in ("seed", "setstate")})

    def _noting_seed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Whoever calls it: a fork would undo the seed."""

        def noting(*args: Any, **kwargs: Any) -> Any:
            self._obstacle = "it seeds `random`"
            return function(*args, **kwargs)

        return noting

    def obstacle(self) -> str | None:
        """Why copies would not be independent, if they would not."""
        self._is_over = True
        vars(self._random).update(self._originals)
        if self._descriptors is None:
            return "only Linux shows what a process holds"
        opened = _open_descriptors() - self._descriptors
        checks: dict[str, Callable[[], object]] = {
            "it keeps a file or connection open": lambda: not all(map(_can_be_shared, opened)),
            "it makes a temporary file": lambda: _temporary_files() - self._temporary,
            "it asks a model": lambda: rerouting.questions,
            "it starts a process": _has_children,
            "it starts a thread": _has_threads,
        }
        return self._obstacle or next((obstacle for obstacle, check in checks.items() if check()), None)

    def reseed(self) -> None:
        """Python does this for `random` itself, but not for libraries' generators."""
        for generator in filter(None, self._unseeded.values()):
            generator.seed()
        with suppress(KeyError, AttributeError):
            numpy = sys.modules["numpy.random"]
            if numpy.mtrand._rand._bit_generator._seed_seq is not None:  # None once it has been seeded.
                numpy.seed()
        with suppress(KeyError, AttributeError):
            if sys.modules["torch"].initial_seed() >= 2**32:  # Nobody chose it.
                sys.modules["torch"].seed()


def _open_descriptors() -> set[int]:
    return {int(each) for each in os.listdir(_DESCRIPTORS) if os.path.lexists(f"{_DESCRIPTORS}/{each}")}


def _temporary_files() -> set[str]:
    folder = os.environ.get("TMPDIR", "")
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return {name for name in names if not name.endswith(".lock")}  # A lock is there to be shared.


def _can_be_shared(descriptor: int) -> bool:
    """A log can, since every write goes to its end."""
    mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
    is_log = stat.S_ISREG(mode) and bool(flags & os.O_APPEND)
    return is_log or os.readlink(f"{_DESCRIPTORS}/{descriptor}") in (os.devnull, "/dev/urandom")


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _has_threads() -> bool:
    """Besides the worker's own two. Libraries that are ready for a fork, as OpenBLAS is, stop theirs at the first."""
    if len(os.listdir(_THREADS)) > 2 and sys.modules["threading"].active_count() <= 2:
        if (pid := _fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)
    return len(os.listdir(_THREADS)) > 2


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Our own thread only waits, and holds no lock.
        return os.fork()


def serve_copies(descriptor: int) -> list[int]:
    """Returns only in a copy, with the descriptors that the runner sent for it."""
    import _socket

    orders = _socket.socket(fileno=descriptor)
    gc.freeze()  # Or each copy's collector would touch, and so duplicate, all the memory.
    while True:
        order, attached, _, _ = orders.recvmsg(32, _socket.CMSG_LEN(3 * 4))
        if not order:
            os._exit(0)  # The copies run the exit handlers.
        if order == FORK:
            descriptors = list(memoryview(attached[0][2]).cast("i"))
            if (answer := _fork()) == 0:
                os.setsid()
                orders.close()
                return descriptors
            for each in descriptors:
                os.close(each)
        else:
            answer = os.waitstatus_to_exitcode(os.waitpid(int(order[1:]), 0)[1])
        orders.send(b"%d" % answer)
