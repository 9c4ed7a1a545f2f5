"""Makes an interpreter load one side's code, wherever its environment points.

This file is also the `sitecustomize` of the agent's subprocesses, so it stands alone and imports only what Python has
loaded by then, or nearly.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import CodeType, ModuleType
    from typing import Any

_SITE_FOLDERS = ("site-packages", "dist-packages")


def _is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _place_of(file: str) -> str:
    """A module's folder if it is a package, else its file without the suffix."""
    folder, name = os.path.split(file)
    stem = name.partition(".")[0]
    return folder if stem == "__init__" else os.path.join(folder, stem)


class _Places:
    """Tells the side's code, the code that stands in for it, and third-party code apart."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._tree: str = settings["tree"]
        self._moves: list[tuple[str, str]] = sorted(settings["moves"].items(), key=lambda move: -len(move[0]))
        environment = (sys.prefix, sys.base_prefix, os.path.dirname(os.__file__))
        self._shared = [*settings["shared"], *map(os.path.realpath, environment)]
        self._real_folders: dict[str, str] = {}

    def in_tree(self, path: str) -> bool:
        return self._owns(self._tree, self._real(path))

    def moved(self, path: str) -> str | None:
        """The place in the tree to use instead of a folder or a module's place, or None if it is fine as it is."""
        if not self._moves:
            return None
        target = self._move(self._real(path))
        # As written where possible, since a link in the tree may lead elsewhere than the same link in the checkout.
        return target and (self._move(os.path.abspath(path)) or target)

    def moved_file(self, file: str) -> str | None:
        if self._moves and os.path.islink(file):
            file = os.path.realpath(file)
        return self.moved(_place_of(file))

    def _move(self, path: str) -> str | None:
        for source, target in self._moves:
            # The tree itself may lie inside another clone, from which the project was installed.
            if self._owns(source, path) and not (_is_under(self._tree, source) and _is_under(path, self._tree)):
                return target + path[len(source) :]
        return None

    def _owns(self, folder: str, path: str) -> bool:
        """Whether the path is in the folder, other than in an environment that the folder holds."""
        if not _is_under(path, folder) or any(part in _SITE_FOLDERS for part in path[len(folder) :].split(os.sep)):
            return False
        return not any(_is_under(path, shared) and not _is_under(folder, shared) for shared in self._shared)

    def _real(self, path: str) -> str:
        path = os.path.abspath(path)
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return os.path.join(self._real_folders[folder], name)


class ImportGuard:
    """Redirects imports into the side's tree, and reports what got past it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self._places = _Places(settings)
        self._strays: dict[str, str] = {}
        self._checked: set[str] = set()
        self._module_count = 0

    def install(self, position: int = 0) -> None:
        """`position` is where the side's own folders go in `sys.path`."""
        first, last = self.settings["first"], self.settings["last"]
        others = [entry for entry in sys.path[position:] if entry not in first]
        sys.path[position:] = first + others + [entry for entry in last if entry not in sys.path]
        # A worker already has a guard from its start, as every process of the side does.
        rest = [finder for finder in sys.meta_path if getattr(finder, "settings", None) != self.settings]
        sys.meta_path[:] = [self, *rest]
        sys.path_hooks.insert(0, self._finder_for_entry)
        sys.path_importer_cache.clear()
        self._watch_source_loading()

    def strays(self) -> list[str]:
        """Every module that the base has loaded from the candidate's code so far."""
        if self.settings["is_base"] and len(sys.modules) != self._module_count:
            modules = sys.modules.copy()
            self._module_count = len(modules)
            for name in modules.keys() - self._checked:
                self._checked.add(name)
                self._check(name, _file_of(modules[name]))
        return sorted(f"{name} ({file})" for file, name in self._strays.copy().items())

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Corrects the answers of the other finders, which may know installed copies or paths into the checkout."""
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        for finder in later:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                place = self._places.moved_file(spec.origin) if spec.has_location and spec.origin else None
                return spec if place is None else self._spec_in_tree(name, path, place)
        return None

    def _spec_in_tree(self, name: str, path: Sequence[str] | None, place: str) -> ModuleSpec:
        from importlib.util import spec_from_file_location

        # The folder may be named otherwise than the package that it is installed as.
        folder, stem = os.path.split(place)
        found = PathFinder.find_spec(stem, [folder]) if "." not in stem else None
        file = os.path.join(place, "__init__.py") if found is None else found.origin
        if file and os.path.isfile(file):
            spec = spec_from_file_location(name, file)
        elif found is not None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [place]
        else:
            entries = [entry for entry in (sys.path if path is None else path) if self._places.in_tree(entry)]
            spec = PathFinder.find_spec(name, entries)
        if spec is None:
            raise ModuleNotFoundError(
                f"No module named {name!r} in this side's tree. The installed one is not used, since it is another"
                " version's code; if a build makes it, use --install.",
                name=name,
            )
        return spec

    def _finder_for_entry(self, entry: str) -> Any:
        """Searches the tree in place of an entry of `sys.path` or `__path__`, whenever and however it got there."""
        moved = self._places.moved(entry)
        if moved is None:
            raise ImportError("not redirected")
        for hook in sys.path_hooks:
            try:
                return hook(moved)
            except ImportError:
                continue
        return FileFinder(moved)  # Finds nothing, where declining would let the next hook search the original.

    def _watch_source_loading(self) -> None:
        """Patches the class, to reach modules that are loaded by file name and never enter `sys.modules`."""
        cached_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            file = os.fspath(loader.path)
            if self._check(name, file) or self._places.in_tree(file):
                # Bytecode would litter the checkout, and is trusted after a same-size edit within one second.
                return loader.source_to_code(loader.get_data(file), file)
            return cached_code(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _check(self, name: str, file: str | None) -> bool:
        """Whether the file is another tree's code."""
        if file is None or self._places.moved_file(file) is None:
            return False
        if self.settings["is_base"]:
            self._strays.setdefault(file, name)
        return True


def _file_of(module: object) -> str | None:
    """Reads no attribute in the usual way, which would wake lazy modules."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return file if isinstance(file, str) else None


def guard_subprocess(settings: Mapping[str, Any]) -> None:
    """Runs as `sitecustomize`. The side's folders go behind the standard library, which the process may need intact."""
    sites = (index for index, entry in enumerate(sys.path) if os.path.basename(entry) in _SITE_FOLDERS)
    entries = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    ImportGuard(settings).install(next(sites, len(sys.path)))
    hidden = PathFinder.find_spec("sitecustomize", entries)
    if hidden is not None and hidden.loader is not None:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(hidden)
        hidden.loader.exec_module(module)
