"""Patches a library when the agent imports it. Importing it just to patch it would slow every worker's start."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Patch = Callable[[Any], object]


class _Finder:
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.patches or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                for patch in self.patches.get(module.__name__, ()):
                    _apply(patch, module)

            spec.loader.exec_module = execute_and_patch
        return spec


_finder = _Finder()


def when_imported(name: str, patch: Patch) -> None:
    """Also at once, if it has been imported already."""
    if not _finder.patches:
        sys.meta_path.insert(0, _finder)
    _finder.patches.setdefault(name, []).append(patch)
    if name in sys.modules:
        _apply(patch, sys.modules[name])


def _apply(patch: Patch, module: Any) -> None:
    with suppress(AttributeError):  # A module of the user's that only shares the name.
        patch(module)
