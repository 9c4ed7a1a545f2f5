"""Sides that are the base with only some of a change's hunks."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from agentlens.core.errors import DeadBase, UsageError
from agentlens.sides.checkout import Checkout
from agentlens.sides.hunks import Hunk, Kind, apply_hunks, find_hunks
from agentlens.sides.lock_files import names_dependencies
from agentlens.sides.paths import counterpart, within
from agentlens.sides.side import Side, in_tree
from agentlens.sides.worktree import worktree
from agentlens.suite.model import Subject

_WORD = re.compile(r"[^\W\d]\w*")
_NAMED_IN_ERROR = re.compile(r"""['"`]([\w./-]+)['"`]|(\w+)(?:\(\)| is not (?:defined|a function))""")
_TOP_KEY = re.compile(rb"[\"']?([\w-]+)[\"']? *:")
_MOST_LACKING = 30
"""A name that more hunks hold is too common to point to any."""


class Subsets:
    def __init__(self, checkout: Checkout, commit: str) -> None:
        assert checkout.repository
        self.checkout, self.commit, self._repository = checkout, commit, checkout.repository
        with worktree(self._repository, commit, checkout.carry) as tree:
            self._every = find_hunks(checkout, commit, tree)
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
        with worktree(self._repository, self.commit, checkout.carry) as tree:
            path = counterpart(checkout.suite.path, checkout.root, tree)
            try:
                apply_hunks([*self._always, *(self.hunks[each] for each in chosen)], self._every, tree, checkout.root)
                if not path.exists():  # Git ignores it.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(checkout.suite.path.read_bytes())
                side = in_tree(checkout, tree, path, name, self.commit)
            except (OSError, UsageError) as error:
                raise DeadBase(str(error).replace(f"{tree}/", "")) from None
            if checkout.tests:
                side.subject = replace(side.subject, agent=checkout.suite.subject.agent)
            yield side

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
