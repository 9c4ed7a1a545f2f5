"""Runs the agent's async code from the worker's sync code."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Awaiter:
    """Keeps one event loop for good, because a module-level async client is tied to the loop that first used it."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._loop: AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def settle(self, result: Any) -> Any:
        """An async function may return what has to be awaited in turn."""
        while inspect.isawaitable(result):
            result = self._wait(result)
        return result

    def in_each_thread(self, action: Callable[[], None]) -> None:
        """Those in which a trial's code runs."""
        action()
        if self._threaded and self._loop:
            self._loop.call_soon_threadsafe(action)

    def loop(self) -> AbstractEventLoop:
        import asyncio  # Sync agents never pay for this import.

        with self._lock:
            if self._loop is None:
                # Python 3.9 ties locks made at import to the main thread's default loop.
                default = sys.version_info[:2] == (3, 9) and threading.current_thread() is threading.main_thread()
                self._loop = asyncio.get_event_loop_policy().get_event_loop() if default else asyncio.new_event_loop()
                if self._threaded:
                    threading.Thread(target=_spin, args=(self._loop,), daemon=True).start()
                else:
                    asyncio.set_event_loop(self._loop)  # Frameworks' `run_sync` then uses it too.
            return self._loop

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        if self._threaded:
            result, error = asyncio.run_coroutine_threadsafe(_caught(awaitable), self.loop()).result()
        else:
            result, error = self.loop().run_until_complete(_caught(awaitable))
        if error is not None:
            raise error
        return result


def _spin(loop: AbstractEventLoop) -> None:
    while True:
        # One trial's `sys.exit()` in a task stops the loop that the others need.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
