"""What the sides' use of files shows: inputs that they lack, the other side's files, and state that trials share."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from agentlens.core.errors import NoVerdict
from agentlens.core.locations import is_output
from agentlens.core.records import Note
from agentlens.sides.paths import counterpart, is_environment
from agentlens.sides.private_folders import holds_no_answers, is_cache
from agentlens.sides.scratch import is_scratch
from agentlens.sides.shared_packages import version_notes
from agentlens.sides.side import Side
from agentlens.worker.file_use import APPEND, DATABASE, HOOK, LISTED, MISSING, READ, WRITE

_LITTER = re.compile(r"\.git|\.agentlens|\.DS_Store|__pycache__|.*\.(egg-info|dist-info|log|pyc|swp)|logs?")
_PATH_IN_TEXT = re.compile(r"[\w.@+/-]*[./][\w.@+/-]*\w")
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".ipynb")
_COUNTER_BYTES = 64
_MOST_NAMED = 5
_FEW_FILES = 2


class Likeness:
    def __init__(self) -> None:
        self._sides: Sequence[Side] = ()
        self._looked_for: dict[Path, Path] = {}
        """The user's files, each with the folder that a side has a private one for."""
        self.made_anew: set[Path] = set()
        """Those of them that the agent then made for itself: they are its state, not its input."""
        self.elsewhere: set[Note] = set()
        """What other machines noticed."""

    def require(self, sides: Sequence[Side], messages: Iterable[str] = ()) -> None:
        """Call it before the sides' files are put back. `messages` may name missing files. Raises NoVerdict."""
        self._sides = sides
        for side in sides:
            side.state.read_log()
            self._looked_for |= dict(_looked_for(side, [*messages, *side.observations.errors]))
            if side.is_base and (reached := list(_candidates_files(side))):
                raise NoVerdict(
                    f"The base read {_named(reached)} in your checkout, so both sides would have the change's version. "
                    "Build such paths from `__file__` or from the working directory."
                )
        unsettled = [path for path in self._looked_for if path not in self.made_anew]
        self.made_anew.update(path for path in unsettled if any(_was_made(side, path) for side in sides))
        # A trial that failed may not have come to write its own file of that kind.
        kinds = Counter((path.parent, path.suffix) for path in self.made_anew if path.parent != self._looked_for[path])
        self.made_anew.update(path for path in unsettled if kinds[path.parent, path.suffix] > _FEW_FILES)
        checkout, has_failed = sides[0].checkout, bool(messages) or any(side.observations.failures for side in sides)
        lacking = [path for path in unsettled if path not in self.made_anew]
        if in_checkout := [checkout.relative(path) for path in lacking if self._looked_for[path] == checkout.root]:
            raise NoVerdict(
                f"The agent looked for the git-ignored {_named(in_checkout)}, which your checkout has and the sides' "
                "own trees lack. List it under `carry:` in the suite, or under `leave_out:` to run without it."
            )
        if lacking and has_failed:
            raise NoVerdict(
                f"The agent looked for {_named(lacking)}, but each side has its own cache and temporary folders. "
                "List it under `shared_files:` in the suite, or under `leave_out:` to run without it."
            )

    def written_outside(self) -> list[Path]:
        uses = _outside_uses(self._sides)
        return sorted(path for path, kinds in uses.items() if _was_written(self._sides[0], path, kinds))

    def notes(self, written_earlier: Collection[str], run_alone: bool, base: Side | None = None) -> Iterator[Note]:
        """`base` need not have been started, as when memory stood in for it."""
        yield from sorted(self.elsewhere, key=str)
        if not (sides := self._sides):
            return
        checkout = sides[0].checkout
        for path in sorted({*_shared(sides, written_earlier, run_alone), *_brought_along(sides, written_earlier)})[:1]:
            yield Note("shared_file", cause=checkout.secrets.hide(str(path)))
        for path in sorted(path for path in self.made_anew if path.is_relative_to(checkout.root))[:1]:
            yield Note("started_without", cause=checkout.relative(path))
        if base := next((side for side in (base, *sides) if side and side.is_base), None):
            yield from _carried_from_change(base, sides) if checkout.carry else ()
            for candidate in (side for side in sides if not side.is_base):
                yield from version_notes(base, candidate)


def _named(paths: Sequence[object]) -> str:
    return ", ".join(f"`{path}`" for path in sorted(map(str, paths))[:_MOST_NAMED])


def _looked_for(side: Side, messages: Iterable[str]) -> Iterator[tuple[Path, Path]]:
    uses, checkout = side.state.uses, side.checkout
    missing = [path for path, kinds in uses.items() if kinds.pop(MISSING, None)]
    named = (side.environment.cwd / word for message in messages for word in _PATH_IN_TEXT.findall(message))
    missing += [path for path in map(Path, map(os.path.normpath, named)) if not os.path.lexists(path)]
    for folder in [path for path, kinds in uses.items() if kinds.pop(LISTED, None)]:
        users = counterpart(folder, side.environment.root, checkout.root)
        if users != folder and folder != side.environment.root and users.is_dir() and not _was_filled(side, folder):
            missing += [folder / name for name in os.listdir(users) if not name.startswith(".")]
    found = {}
    for path in missing:
        own = next((own for own in side.state.stand_ins if path.is_relative_to(own)), None)
        if own and os.path.exists(wanted := side.state.stand_ins[own] / path.relative_to(own)):
            parts, is_tree = path.relative_to(own).parts, own == side.environment.root
            is_litter = any(_LITTER.fullmatch(part) or is_cache(part) for part in parts) or is_environment(wanted)
            if not (is_litter or is_output(wanted) or any(map(wanted.is_relative_to, checkout.left_out))):
                found[wanted] = side.state.stand_ins[own], is_tree
    in_tree = [path for path, (_, is_tree) in found.items() if is_tree]
    ignored = checkout.repository.ignored_among(in_tree) if checkout.repository else set()
    yield from ((path, folder) for path, (folder, is_tree) in found.items() if not is_tree or path in ignored)


def _was_filled(side: Side, folder: Path) -> bool:
    return any(side.state.has_changed(each) for each in folder.glob("*"))


def _was_made(side: Side, users: Path) -> bool:
    own = next(
        (own / users.relative_to(it) for own, it in side.state.stand_ins.items() if users.is_relative_to(it)), None
    )
    # Opening a database that is not there makes an empty file.
    return bool(own and own.exists() and (own.is_dir() or own.stat().st_size or not users.stat().st_size))


def _candidates_files(base: Side) -> Iterator[str]:
    checkout, shared = base.checkout, base.environment.imports["shared"]
    read = [path for path, kinds in base.state.uses.items() if kinds.keys() & {READ, DATABASE}]
    inside = [path for path in read if path.is_relative_to(checkout.root) and not any(map(path.is_relative_to, shared))]
    differing = [path for path in inside if path.is_file() and not base.state.has_changed(path)]
    differing = [path for path in differing if not _is_same(path, base.environment.root / checkout.relative(path))]
    ignored = checkout.repository.ignored_among(differing) if checkout.repository else set()
    yield from (checkout.relative(path) for path in differing if path not in ignored)


def _is_same(file: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(file, other, shallow=False)


def _outside_uses(sides: Sequence[Side]) -> dict[Path, defaultdict[str, set[str]]]:
    """Of the files that no side has for itself, and that could hold answers."""
    uses: defaultdict[Path, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for side in sides:
        for path, kinds in side.state.uses.items():
            if not (
                is_scratch(path) or any(map(path.is_relative_to, side.checkout.shared_files)) or holds_no_answers(path)
            ):
                for kind, users in kinds.items():
                    uses[path][kind] |= users
    return uses


def _was_written(side: Side, path: Path, kinds: dict[str, set[str]]) -> bool:
    """Not by a hook, which is there to put things in order."""
    is_hooks = any(HOOK in users for users in kinds.values())
    return not is_hooks and bool(kinds.keys() & {WRITE, APPEND, DATABASE}) and side.state.has_changed(path)


def _shared(sides: Sequence[Side], written_earlier: Collection[str], run_alone: bool) -> Iterator[Path]:
    for path, kinds in _outside_uses(sides).items():
        readers, writers = kinds.get(READ, set()), kinds.get(WRITE, set()) | kinds.get(APPEND, set())
        is_written = _was_written(sides[0], path, kinds)
        if DATABASE in kinds:
            # Trials that pass only one at a time each set the database up for themselves.
            is_shared = is_written and len(kinds[DATABASE]) > 1 and not run_alone
        else:  # A trial that reads a file and adds to it may only be counting.
            is_rewritten = (
                WRITE in kinds and len(readers) > 1 and path.is_file() and path.stat().st_size > _COUNTER_BYTES
            )
            is_shared = is_written and bool(readers - writers or is_rewritten)
        is_named_so = any(map(is_cache, path.parts[-3:])) and path.suffix != ".py" and not _is_unignored(sides[0], path)
        was_filled = not is_written and (str(path) in written_earlier or is_named_so) and HOOK not in writers
        if is_shared or (was_filled and (readers - writers or DATABASE in kinds)):
            yield path


def _brought_along(sides: Sequence[Side], written_earlier: Collection[str]) -> Iterator[Path]:
    """Files that the agent once wrote in the checkout, and that came into a side's tree as if they were its input."""
    for side in sides:
        checkout, tree = side.checkout, side.environment.root
        for path, kinds in side.state.uses.items() if checkout.repository and tree != checkout.root else ():
            if not (path.is_relative_to(tree) and kinds.keys() & {READ, DATABASE}) or holds_no_answers(path):
                continue
            original = checkout.root / path.relative_to(tree)
            is_carried = any(map(original.is_relative_to, checkout.carry))
            is_own = str(original) in written_earlier or (WRITE in kinds and not is_carried and _is_new(side, original))
            is_copied = is_own and original.exists() and (is_carried or _is_unignored(side, original))
            if is_copied and not any(map(original.is_relative_to, checkout.shared_files)):
                yield original


def _is_new(side: Side, path: Path) -> bool:
    repository = side.checkout.repository
    return bool(repository and path.exists() and not repository.git.attempt("ls-files", "--", path))


def _is_unignored(side: Side, path: Path) -> bool:
    repository = side.checkout.repository
    return path.is_relative_to(side.checkout.root) and not (repository and repository.ignores(path))


def _carried_from_change(base: Side, sides: Sequence[Side]) -> Iterator[Note]:
    """A script that names a carried file, and that no trial ran, may be what makes it, from the files that it names."""
    checkout, repository = base.checkout, base.checkout.repository
    assert repository and base.commit
    used = {counterpart(path, each.environment.root, checkout.root) for each in sides for path in each.state.uses}
    changed = {
        checkout.root / name
        for name in (repository.git.attempt("diff", "-z", "--name-only", base.commit) or "").split("\0")
        if name
    } - used
    changed -= {*checkout.suite.files, checkout.suite.path}
    for carried in (path for path in checkout.carry if changed and any(each.is_relative_to(path) for each in used)):
        naming = repository.git.attempt("grep", "-lIFwz", "-e", carried.name, "-e", carried.stem) or ""
        scripts = {checkout.root / name for name in naming.split("\0") if name.endswith(_SCRIPTS)} - used
        texts = b"".join(path.read_bytes() for path in scripts if path.is_file())
        if sources := [path for path in changed if path in scripts or os.fsencode(path.name) in texts]:
            yield Note(
                "carried_from_change", tuple(sorted(map(checkout.relative, sources))), checkout.relative(carried)
            )
