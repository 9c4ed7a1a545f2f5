"""Copies git-ignored paths of the checkout into a temporary tree."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.sides.git import Git
from agentlens.sides.paths import counterpart, within


def checked_carry(checkout: Path, carry: Sequence[Path]) -> list[Path]:
    """The paths from the checkout's root."""
    checked = []
    for path in carry:
        relative = within(checkout, path)
        if relative is None:
            raise UsageError(f"`carry` lists {path}, which is outside {checkout}. Both sides can read it where it is.")
        if not path.exists():
            raise UsageError(f"`carry` lists {relative}, which does not exist. Create it first, or remove the entry.")
        checked.append(relative)
    return checked


def copy_carry(checkout: Path, tree: Path, carry: Sequence[Path]) -> None:
    """Copies rather than links, so that an agent that writes to its data cannot reach the originals."""
    for relative in carry:
        source = checkout / relative
        # Files that git tracks belong to the change, even where they share a folder with ignored ones.
        listing = Git(source).attempt("ls-files", "-z") if source.is_dir() else None
        tracked = {source / name for name in (listing or "").split("\0") if name}
        try:
            if Path(os.path.realpath((tree / relative).parent)).is_relative_to(tree):
                _Copier(checkout, tree, source, tracked).copy(source, tree / relative, ())
        except OSError as error:
            raise NoVerdict(f"{relative} could not be copied: {error}. Fix that, or take it out of `carry`.") from None


@dataclass
class _Copier:
    checkout: Path
    tree: Path
    carried: Path
    tracked: set[Path]

    def copy(self, source: Path, target: Path, open_folders: tuple[Path, ...]) -> None:
        merging = source.is_dir() and target.is_dir() and not target.is_symlink()
        if source in self.tracked or source.name == ".git" or (os.path.lexists(target) and not merging):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and not merging and (inside := self._link_target(source)):
            target.symlink_to(inside)
        elif source.is_file():
            shutil.copy2(source, target)
        elif source.is_dir() and (real := source.resolve()) not in open_folders:
            target.mkdir(exist_ok=True)
            for child in source.iterdir():
                self.copy(child, target / child.name, (*open_folders, real))

    def _link_target(self, link: Path) -> Path | None:
        """Where a link can point within the tree. Any other link is replaced by a copy of what it points to."""
        real = Path(os.path.realpath(link))
        inside = counterpart(real, self.checkout, self.tree)
        return inside if inside != real and (real.is_relative_to(self.carried) or inside.exists()) else None
