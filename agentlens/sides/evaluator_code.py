"""The project's own code that a check runs, found by reading it. Editing that code edits what the check demands.

Of a Python module, only the definitions that the check uses count, since the agent often lives beside them.
"""

import ast
import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from agentlens.core.records import CodeChange
from agentlens.core.values import shorten
from agentlens.evaluators.base import Evaluator
from agentlens.evaluators.custom import UserFunction
from agentlens.evaluators.workspace import Verify
from agentlens.sides.git import Git
from agentlens.suite.fingerprint import fingerprint
from agentlens.suite.model import Case, Subject

_LONGEST_DIFF = 3000
_EVERYTHING = "*"


class Piece(NamedTuple):
    file: Path
    line: int
    text: str
    meaning: str
    """The text without comments and layout."""


class EvaluatorCode:
    def __init__(self, root: Path, cwd: Path, suite_folder: Path, subject: Subject | None = None) -> None:
        self.root, self._suite_folder = root, suite_folder
        self._state_hooks = [hook for hook in (subject.setup, subject.state) if hook] if subject else []
        self._folders = [cwd, suite_folder, cwd / "src", suite_folder / "src"]
        self._statements = cache(_statements)
        self._definition = cache(self._find_definition)

    @cached_property
    def _tracked(self) -> set[Path]:
        return {self.root / name for name in (Git(self.root).attempt("ls-files", "-z") or "").split("\0")}

    def by_case(self, cases: Sequence[Case]) -> dict[str, set[Piece]]:
        """Only the cases that have some."""
        evaluators = {id(check.evaluator): check.evaluator for case in cases for check in case.checks}
        own = {key: pieces for key, evaluator in evaluators.items() if (pieces := self._of(evaluator))}
        found = {
            c.id: {piece for check in c.checks for piece in own.get(id(check.evaluator), ())} for c in cases if own
        }
        return {case: pieces for case, pieces in found.items() if pieces}

    def by_file(self, cases: Sequence[Case]) -> defaultdict[str, set[Piece]]:
        files = defaultdict(set)
        for piece in chain.from_iterable(self.by_case(cases).values()):
            files[os.path.relpath(piece.file, self.root)].add(piece)
        return files

    def of_function(self, function: str) -> set[Piece]:
        return self._definition(*function.split(":"))

    def _of(self, evaluator: Evaluator) -> set[Piece]:
        if evaluator.reads_state:
            return {piece for hook in self._state_hooks for piece in self.of_function(hook)}
        if isinstance(evaluator, Verify):
            scripts = (self._suite_folder / word for word in evaluator.command)
            return {_whole(path) for path in scripts if _is_file(path) and path.is_relative_to(self.root)}
        if isinstance(evaluator, UserFunction):
            named = self._files(evaluator.options.values(), self._folders)
            return {*self.of_function(evaluator.function), *named}
        module = type(evaluator).__module__
        return set() if module.startswith("agentlens.") else self._definition(module, type(evaluator).__qualname__)

    def _find_definition(self, module: str, name: str) -> set[Piece]:
        pieces: set[Piece] = set()
        if not any(self._imported(module, name, self._folders)):  # It may be installed from elsewhere in the tree.
            stem = "/" + module.replace(".", "/")
            found = (re.fullmatch(f"(.*){re.escape(stem)}(/__init__)?.py", str(path)) for path in sorted(self._tracked))
            self._folders += [Path(each[1]) for each in found if each]
        wanted, seen = list(self._imported(module, name.partition(".")[0], self._folders)), set()
        while wanted:
            if (place := wanted.pop()) in seen:
                continue
            seen.add(place)
            file, name = place
            for statement, defined, piece in self._statements(file):
                if isinstance(statement, ast.Import | ast.ImportFrom):
                    wanted += self._through_import(file, statement, name)
                elif {name, _EVERYTHING} & defined:
                    pieces.add(piece)
                    wanted += self._used_by(file, statement)
                    texts = (node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
                    pieces.update(self._files(texts, [file.parent, *self._folders]))
        return pieces

    def _used_by(self, file: Path, statement: ast.stmt) -> Iterator[tuple[Path, str]]:
        nodes = list(ast.walk(statement))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names |= {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
        yield from ((file, name) for name in names)
        for inner in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
            yield from (place for name in names for place in self._through_import(file, inner, name))

    def _through_import(
        self, file: Path, statement: ast.Import | ast.ImportFrom, name: str
    ) -> Iterator[tuple[Path, str]]:
        """Where a name, such as `helpers.tidy`, leads if the statement imports it."""
        level, parent = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
        folders = [file.parents[level - 1]] if 0 < level <= len(file.parents) else self._folders
        for alias in statement.names:
            local = alias.asname or alias.name
            if local == _EVERYTHING or name == local or name.startswith(f"{local}."):
                dotted = name if local == _EVERYTHING else alias.name + name.removeprefix(local)
                module, _, inner = f"{parent}.{dotted}".lstrip(".").rpartition(".")
                yield from self._imported(module, inner, folders)

    def _imported(self, module: str, name: str, folders: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        places = (folder.joinpath(*module.split(".")) for folder in folders)
        files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
        if found := next(filter(_is_file, files), None):
            yield found, name

    def _files(self, values: Iterable[object], folders: Sequence[Path]) -> Iterator[Piece]:
        names = (value for value in values if isinstance(value, str) and "." in value)
        paths = (folder / name for name in names for folder in folders)
        # A file that git does not track may be the agent's own output.
        return (_whole(path) for path in paths if _is_file(path) and path.resolve() in self._tracked)


def digest(pieces: Iterable[Piece]) -> str | None:
    """The same wherever the files lie."""
    meanings = sorted(piece.meaning for piece in pieces)
    return fingerprint(meanings) if meanings else None


def differences(before: EvaluatorCode, after: EvaluatorCode, cases: Sequence[Case]) -> Iterator[CodeChange]:
    old, new = before.by_file(cases), after.by_file(cases)
    for file in sorted(file for file in {*old, *new} if digest(old[file]) != digest(new[file])):
        was, now = ([line for piece in sorted(side[file]) for line in piece.text.splitlines()] for side in (old, new))
        lines = list(difflib.unified_diff(was, now, lineterm=""))[3:]
        yield CodeChange(file, shorten("\n".join(" …" if line[:2] == "@@" else line for line in lines), _LONGEST_DIFF))


def imports_of(file: Path) -> list[str]:
    return [piece.meaning for each, _, piece in _statements(file) if isinstance(each, ast.Import | ast.ImportFrom)]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Any text may have been taken for a name.
        return False


def _whole(path: Path) -> Piece:
    text = path.read_text(encoding="utf-8", errors="backslashreplace")
    return Piece(path, 0, text, text)


def _statements(file: Path) -> list[tuple[ast.stmt, set[str], Piece]]:
    whole = _whole(file)
    try:
        body, lines = ast.parse(file.read_bytes()).body, whole.text.split("\n")
    except (SyntaxError, ValueError):  # The agent's Python may be newer than ours, so any edit of the file counts.
        return [(ast.Pass(), {_EVERYTHING}, whole)]
    found: list[tuple[ast.stmt, set[str], Piece]] = []
    for statement in body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        text = "\n".join(lines[first - 1 : statement.end_lineno])
        found.append((statement, defined_by(statement), Piece(file, first, text, ast.unparse(statement))))
    return found


def defined_by(statement: ast.stmt) -> set[str]:
    """The names that it binds, or may alter as `WORDS.append(...)` does."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return set()
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.alias):
            names.add(getattr(node, "asname", None) or node.name)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            names.add(ast.unparse(node).partition("[")[0])
        elif isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute):
            names.add(ast.unparse(node).partition(".")[0])
    return names
