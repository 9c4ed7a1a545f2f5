"""A limit on the processor time of a library call that has none of its own."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentlens.evaluators.base import CannotScore


@contextmanager
def time_limit(seconds: float, message: str) -> Iterator[None]:
    """Only a signal interrupts `re`, and only the main thread gets signals, so other threads have no limit."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(number: int, frame: Any) -> None:
        raise CannotScore(message)

    earlier = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
