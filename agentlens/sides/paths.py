"""Where a path lies with respect to a tree."""

import os
from pathlib import Path


def within(root: Path, path: Path) -> Path | None:
    """The path from `root`, or None if it is outside. Symlinks that lead to the tree are followed, those in it not."""
    path = Path(os.path.abspath(path))
    if os.path.realpath(path) == str(path):  # No link is on the way.
        return path.relative_to(root) if path.is_relative_to(root) else None
    for ancestor in (*reversed(path.parents), path):
        real = Path(os.path.realpath(ancestor))
        if real.is_relative_to(root):
            return real.relative_to(root) / path.relative_to(ancestor)
    return None


def counterpart(path: Path, source: Path, target: Path) -> Path:
    """The same place in the tree `target`, for a path in the tree `source`; any other path as it is."""
    relative = within(source, path)
    return path if relative is None else target / relative


def is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
