"""Tells whether an id or a date is written in a case, a side's files or its variables. Then it means something."""

from functools import cache, cached_property

from agentlens.gateway.volatile import DATE, RANDOM_UUID, UUID, WEEKDAY, Value, bare
from agentlens.sides.git import Git
from agentlens.sides.side import Side
from agentlens.suite.model import Case

_PLAIN = ("--no-color", "--no-line-number", "--no-column")
"""Whatever the user's git is set to."""


class Written:
    def __init__(self, side: Side) -> None:
        self._side, self._git = side, Git(side.tree or side.checkout.root)
        self._has_text = cache(self._search)
        self._case: tuple[Case | None, str, str] = None, "", ""
        """The latest, as text: a request's values are all asked about in a row."""

    def holds(self, case: Case, value: Value) -> bool:
        if value.kind == WEEKDAY:
            return False
        if self._case[0] is not case:
            self._case = case, repr(case), bare(repr(case))
        _, text, bare_text = self._case
        if value.kind == UUID:
            uuid = bare(value.text)
            return uuid in self._uuids or uuid in self._variables or uuid in bare_text
        # A time of day is not looked for in files: each would be a search, and none is written to the very minute.
        return value.text in text or (value.kind == DATE and self._has_text(value.text))

    @cached_property
    def _variables(self) -> str:
        return bare(" ".join(self._side.checkout.env.values()))

    @cached_property
    def _uuids(self) -> set[str]:
        """Those in binary files too, such as a database of fixtures."""
        return set(bare(self._grep("--text", "-ihoE", RANDOM_UUID)).split())

    def _search(self, text: str) -> bool:
        return bool(self._grep("-IlF", text))

    def _grep(self, *arguments: str) -> str:
        return self._git.attempt("grep", "--no-index", "--exclude-standard", *_PLAIN, *arguments) or ""
