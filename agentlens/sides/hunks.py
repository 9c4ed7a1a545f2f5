"""A change as hunks, any of which can be applied to a tree of the base."""

import filecmp
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from agentlens.sides.checkout import Checkout
from agentlens.sides.line_edits import Edit, edits_between, in_single_lines
from agentlens.sides.scratch import remove
from agentlens.sides.worktree import ENV_FILE

_MOST_TEXT_BYTES = 2**22
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class Kind(Enum):
    LINES = auto()
    WHOLE = auto()
    """A file that is deleted, empty, binary or very large, a link, or a submodule."""
    NAME = auto()
    MODE = auto()
    LINE_ENDS = auto()


@dataclass(frozen=True, eq=False)
class File:
    """Both names are from the top of the tree. The lines have their ends."""

    old_name: Path
    name: Path
    old: Sequence[bytes] = ()
    new: Sequence[bytes] = ()
    is_new: bool = False
    is_deleted: bool = False


class Hunk(NamedTuple):
    file: File
    kind: Kind
    edit: Edit = Edit(range(0), range(0))

    @property
    def removed(self) -> list[str]:
        return [_bare(self.file.old[line]).decode(errors="replace") for line in self.edit.old]

    @property
    def added(self) -> list[str]:
        return [_bare(self.file.new[line]).decode(errors="replace") for line in self.edit.new]


def find_hunks(checkout: Checkout, commit: str, base: Path) -> list[Hunk]:
    """Between the commit, whose tree is `base`, and the working tree. In the order of files and lines."""
    root, before, after, hunks = checkout.root, dict[Path, list[bytes]](), dict[Path, list[bytes]](), []
    for name in _changed_names(checkout, commit):
        was, now = (is_in_tree(tree, name) for tree in (base, root))
        if not (was or now) or (was and now and _is_same(base / name, root / name)):
            continue
        old, new = _lines(base / name) if was else [], _lines(root / name) if now else []
        if old is None or new is None or not (old or new):
            hunks.append(Hunk(File(name, name, is_new=not was, is_deleted=not now), Kind.WHOLE))
        else:
            before |= {name: old} if was else {}
            after |= {name: new} if now else {}
    bare_before, bare_after = ({name: list(map(_bare, it)) for name, it in each.items()} for each in (before, after))
    for (old_name, name), edits in edits_between(bare_before, bare_after).items():
        file = File(
            old_name, name, before.get(old_name, ()), after.get(name, ()), old_name not in before, name not in after
        )
        if file.is_deleted:
            hunks.append(Hunk(file, Kind.WHOLE))
            continue
        singles = list(in_single_lines(name, bare_before.get(old_name, ()), bare_after[name], edits))
        hunks += [Hunk(file, Kind.LINES, edit) for edit in singles]
        others = {
            Kind.NAME: old_name != name,
            Kind.MODE: not file.is_new and _is_executable(base / old_name) != _is_executable(root / name),
            Kind.LINE_ENDS: _text(file, singles, has_new_ends=False) != b"".join(file.new),
        }
        hunks += [Hunk(file, kind) for kind, differs in others.items() if differs]
    return sorted(hunks, key=lambda hunk: (hunk.file.name, hunk.edit.new.start, hunk.edit.old.start))


def _changed_names(checkout: Checkout, commit: str) -> Iterator[Path]:
    """Some may have been changed back."""
    assert checkout.repository
    git = checkout.repository.git
    names = {*git.records("diff-tree", "-r", "--name-only", "--no-renames", commit, "HEAD"), *checkout.changed_paths}
    # Each tree gets the env files that git does not track.
    given = set(git.records("ls-files", "--others", "--exclude-standard")) if any(map(ENV_FILE.search, names)) else ()
    return (Path(name) for name in sorted(names) if not (name in given and ENV_FILE.search(name)))


def is_in_tree(tree: Path, name: Path) -> bool:
    """As git sees it: a plain folder is no file, and nothing lies beyond a link."""
    path = tree / name
    if not os.path.lexists(path) or path.parent.resolve() != tree.resolve() / name.parent:
        return False
    return path.is_symlink() or path.is_file() or (path / ".git").exists()


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False) and _is_executable(one) == _is_executable(other)


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)


def _lines(path: Path) -> list[bytes] | None:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MOST_TEXT_BYTES:
        return None
    content = path.read_bytes()
    return None if b"\0" in content else _LINE.findall(content)


def _bare(line: bytes) -> bytes:
    return line.removesuffix(b"\n").removesuffix(b"\r")


def _text(file: File, chosen: Sequence[Edit], has_new_ends: bool, every: Sequence[Edit] = ()) -> bytes:
    """`every` edit of the file says which of its new lines each kept one is."""
    lines: list[bytes] = []
    at_old, at_new, applied = 0, 0, set(map(_key, chosen))
    end = Edit(range(len(file.old), len(file.old)), range(len(file.new), len(file.new)))
    for edit in (*(every or chosen), end):
        lines += file.new[at_new : edit.new.start] if has_new_ends else file.old[at_old : edit.old.start]
        source, span = (file.new, edit.new) if _key(edit) in applied else (file.old, edit.old)
        lines += source[span.start : span.stop]
        at_old, at_new = edit.old.stop, edit.new.stop
    line_end = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    return b"".join([*(line if line.endswith(b"\n") else line + line_end for line in lines[:-1]), *lines[-1:]])


def _key(edit: Edit) -> tuple[int, int]:
    """Empty ranges are all equal, wherever they are."""
    return edit.old.start, edit.new.start


def apply_hunks(chosen: Iterable[Hunk], every: Sequence[Hunk], tree: Path, checkout: Path) -> None:
    """Raises OSError where a file that stays is in another's way."""
    by_file, edits = defaultdict[File, list[Hunk]](list), defaultdict[File, list[Edit]](list)
    for hunk in chosen:
        by_file[hunk.file].append(hunk)
    for hunk in (each for each in every if each.kind is Kind.LINES):
        edits[hunk.file].append(hunk.edit)
    modes = {file: (tree / file.old_name).lstat().st_mode for file in by_file if not file.is_new}
    for file in modes:
        remove(tree / file.old_name) if stat.S_ISDIR(modes[file]) else (tree / file.old_name).unlink()
        _remove_empty_folders(tree, file.old_name)
    for file, hunks in ((file, hunks) for file, hunks in by_file.items() if not file.is_deleted):
        kinds, source = {hunk.kind for hunk in hunks}, checkout / file.name
        target = _vacant(tree, file.name if Kind.NAME in kinds else file.old_name)
        if Kind.WHOLE not in kinds:
            lines = sorted((hunk.edit for hunk in hunks if hunk.kind is Kind.LINES), key=_key)
            target.write_bytes(_text(file, lines, Kind.LINE_ENDS in kinds, sorted(edits[file], key=_key)))
            target.chmod(stat.S_IMODE(source.stat().st_mode if file.is_new or Kind.MODE in kinds else modes[file]))
        elif source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git", "__pycache__"))
        else:
            shutil.copy(source, target, follow_symlinks=False)


def _remove_empty_folders(tree: Path, name: Path) -> None:
    """Python would import one as a package."""
    for folder in (tree / each for each in name.parents[:-1]):
        if any(folder.iterdir()):
            return
        folder.rmdir()


def _vacant(tree: Path, name: Path) -> Path:
    """Never through a link, which could lead to the user's own files."""
    path = tree / name
    if path.parent.resolve() != tree.resolve() / name.parent or path.is_symlink():
        raise FileExistsError(f"a link is in the way of {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        path.rmdir()
    return path
