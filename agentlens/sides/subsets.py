"""Sides that are the base with only some of a change's hunks."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from agentlens.core.errors import DeadBase, UsageError
from agentlens.sides.checkout import Checkout
from agentlens.sides.group import SharedTree
from agentlens.sides.hunks import Hunk, Kind, apply_hunks, find_hunks, is_in_tree
from agentlens.sides.lock_files import names_dependencies
from agentlens.sides.paths import counterpart, within
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.side import Side, at_commit, in_tree
from agentlens.sides.worktree import worktree
from agentlens.suite.model import Subject

_WORD = re.compile(r"[^\W\d]\w*")
_NAMED_IN_ERROR = re.compile(r"""['"`]([\w./-]+)['"`]|(\w+)(?:\(\)| is not (?:defined|a function))""")
_TOP_KEY = re.compile(rb"[\"']?([\w-]+)[\"']? *:")
_AHEAD_S = 120
_MOST_LACKING = 30
"""A name that more hunks hold is too common to point to any."""


class Subsets:
    def __init__(self, checkout: Checkout, commit: str, stack: ExitStack) -> None:
        """`stack` gets the trees."""
        self.checkout, self.commit, self._stack = checkout, commit, stack
        first = self._checked_out()
        self._every = find_hunks(checkout, commit, first)
        self._names = {name for hunk in self._every for name in (hunk.file.old_name, hunk.file.name)}
        self._stamped = 0.0
        self._free = [self._to_put_back(first)]
        self._state_edit = None
        if checkout.suite.subject.state:
            with at_commit(checkout, commit) as base:
                self._state_edit = base.state_edit if base else None
        self._suite_name = within(checkout.root, checkout.suite.path)
        self._suite_files = {within(checkout.root, path) for path in (checkout.suite.path, *checkout.suite.files)}
        self._always = list(filter(self._is_of_the_checks, self._every))
        self.hunks = sorted((hunk for hunk in self._every if not self._is_of_the_checks(hunk)), key=_needed_first)

    def _is_of_the_checks(self, hunk: Hunk) -> bool:
        """Every subset gets the candidate's tests, and a suite that the base lacks."""
        file, tests = hunk.file, self.checkout.tests
        if tests and (file.name in tests.files or (file.name == tests.configuration and "pytest" in file.name.name)):
            return True
        return file.name in self._suite_files and (
            hunk.kind is Kind.NAME or (file.is_new and file.name == self._suite_name)
        )

    @contextmanager
    def side(self, chosen: Iterable[int], name: str) -> Iterator[Side]:
        """`chosen` are places in `hunks`. Raises DeadBase."""
        checkout = self.checkout
        with self._tree() as tree:
            path = counterpart(checkout.suite.path, checkout.root, tree)
            try:
                apply_hunks([*self._always, *(self.hunks[each] for each in chosen)], self._every, tree, checkout.root)
                self._stamp(tree)
                if not path.exists():  # Git ignores it.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(checkout.suite.path.read_bytes())
                side = in_tree(checkout, tree, path, name, self.commit)
            except (OSError, UsageError) as error:
                raise DeadBase(str(error).replace(f"{tree}/", "")) from None
            side.state_edit = self._state_edit
            if checkout.tests:
                side.subject = replace(side.subject, agent=checkout.suite.subject.agent)
            yield side

    @contextmanager
    def _tree(self) -> Iterator[Path]:
        """Putting a used tree back is far quicker than a checkout, but a submodule that was replaced is gone."""
        tree = self._free.pop() if self._free else self._to_put_back(self._checked_out())
        has_submodule = any((tree.path / name / ".git").exists() for name in self._names)
        tree.restore()
        try:
            yield tree.path
        finally:
            self._free += [] if has_submodule else [tree]

    def _checked_out(self) -> Path:
        assert self.checkout.repository
        return self._stack.enter_context(worktree(self.checkout.repository, self.commit, self.checkout.carry))

    def _to_put_back(self, tree: Path) -> SharedTree:
        self._stamp(tree)
        return SharedTree(tree, self.checkout.root, self._stack.enter_context(scratch_folder(self.checkout.root)))

    def _stamp(self, tree: Path) -> None:
        """Dated ahead, a changed file is backed up like one that git lacks, and matches no earlier bytecode."""
        self._stamped = max(self._stamped + 1, time.time() + _AHEAD_S)
        for path in (tree / name for name in self._names if is_in_tree(tree, name)):
            os.utime(path, (self._stamped, self._stamped), follow_symlinks=False)

    def likely(self, read: Collection[Path]) -> set[int]:
        """The hunks that the agent can be seen to depend on, given the files that it has read."""

        def is_likely(hunk: Hunk) -> bool:
            file = hunk.file
            if file.name in self._suite_files and _is_under_test(hunk):
                return True
            is_installed = self.checkout.options.install is not None and names_dependencies(file.name.name)
            return is_installed or file.name in read or file.old_name in read

        return {place for place, hunk in enumerate(self.hunks) if is_likely(hunk)}

    def named_by(self, error: str) -> set[int]:
        """The hunks that bring in or take out a name that the error quotes."""
        quoted = (found[1] or found[2] for found in _NAMED_IN_ERROR.finditer(error))
        names = {name for text in quoted for name in (text.rpartition("/")[2], text.rpartition(".")[2])}
        by_name = ([place for place, words in enumerate(self._changed_words) if name in words] for name in names)
        return {place for places in by_name if len(places) <= _MOST_LACKING for place in places}

    @cached_property
    def _changed_words(self) -> list[set[str]]:
        return list(map(_changed_words, self.hunks))


def files_read(side: Side) -> set[Path]:
    """From the top of its tree, as far as could be seen."""
    kind, root = side.subject.agent, side.environment.root
    prompt = None if isinstance(kind, str) else kind.promptfoo.prompt if kind.promptfoo else kind.prompt
    side.state.read_log()
    return {path.relative_to(root) for path in (*side.state.uses, prompt) if path and path.is_relative_to(root)}


def _needed_first(hunk: Hunk) -> int:
    """What is added tends to be needed by what is changed, and what is removed by what was there before."""
    if hunk.file.is_new or hunk.file.is_deleted:
        return 0 if hunk.file.is_new else 4
    return 2 + (not hunk.edit.new) - (not hunk.edit.old)


def _is_under_test(hunk: Hunk) -> bool:
    """Of a suite's file: whether the lines are under a key such as `model`, and not under `cases`."""
    for lines, span in ((hunk.file.old, hunk.edit.old), (hunk.file.new, hunk.edit.new)):
        keys = (_TOP_KEY.match(lines[place]) for place in range(span.start, -1, -1)) if span else ()
        if (key := next(filter(None, keys), None)) and key[1].decode() in Subject.__struct_fields__:
            return True
    return False


def _changed_words(hunk: Hunk) -> set[str]:
    file = hunk.file
    words = set(_WORD.findall("\n".join(hunk.removed))) ^ set(_WORD.findall("\n".join(hunk.added)))
    if file.is_new or hunk.kind in (Kind.NAME, Kind.WHOLE):
        words.update(each for name in (file.name, file.old_name) for each in (name.name, name.stem, name.parent.name))
    return words
