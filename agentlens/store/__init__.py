"""Experiments and their trials, in SQL. Importing this module does not yet load SQLAlchemy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from agentlens.core.preloading import import_meanwhile

if TYPE_CHECKING:
    from agentlens.store.store import Store

MARKED = "baseline"
"""The name that means a suite's marked baseline."""


@contextmanager
def open_store(location: str, *, create: bool = False, on_first_use: bool = False) -> Iterator["Store"]:
    """Importing SQLAlchemy takes longer than starting a small agent. With `on_first_use`, the two can overlap."""
    if on_first_use:
        with _Unopened(location, create) as unopened:
            yield cast("Store", unopened)
    else:
        from agentlens.store.database import connect
        from agentlens.store.store import Store

        with connect(location, create=create) as connection:
            yield Store(connection)


def prepare_to_open() -> None:
    """For a caller that is about to wait. Any earlier, the import would hold up what it waits for."""
    import_meanwhile("agentlens.store.store")


class _Unopened(ExitStack):
    def __init__(self, location: str, create: bool) -> None:
        super().__init__()
        self._opening = open_store(location, create=create)

    @cached_property
    def _store(self) -> "Store":
        return self.enter_context(self._opening)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)
