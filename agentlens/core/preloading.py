"""Imports that overlap with waiting, since they dominate a short run."""

from contextlib import suppress
from importlib import import_module
from threading import Thread


def import_meanwhile(module: str) -> None:
    def load() -> None:
        with suppress(Exception):  # The real import will say what is wrong.
            import_module(module)

    Thread(target=load).start()
