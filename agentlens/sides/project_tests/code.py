"""The part of the tests' files that each test rests on. Editing it edits the test, and editing the rest does not."""

import ast
import copy
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agentlens.sides.evaluator_code import EvaluatorCode, Piece, defined_by
from agentlens.suite.model import Case

_EVERYTHING = "*"
_LONGEST_SHOWN = 100_000
_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_Place = tuple[Path, str]
"""A file, and a name in it such as `tidy` or `TestRefunds.test_small`."""


class CodeOfTests(EvaluatorCode):
    """It was read while the tests' tree was there."""

    def __init__(self, pieces: Mapping[str, set[Piece]]) -> None:
        self.root, self._pieces = Path(), pieces

    def by_case(self, cases: Sequence[Case]) -> dict[str, set[Piece]]:
        return {case.id: self._pieces[case.id] for case in cases if self._pieces.get(case.id)}


def whole(tree: Path, file: Path) -> Piece:
    data = (tree / file).read_bytes().replace(b"\r\n", b"\n")
    digest = hashlib.sha256(data).hexdigest()
    is_shown = len(data) < _LONGEST_SHOWN and b"\0" not in data
    return Piece(file, 0, data.decode(errors="replace") if is_shown else f"(SHA-256 {digest})", digest)


def is_prose(file: Path) -> bool:
    return file.stem.upper() == "README" or file.name.startswith(".git")


class _Part(NamedTuple):
    piece: Piece
    uses: set[_Place]
    data: set[Path]


class PythonTests:
    def __init__(self, tree: Path, files: Iterable[Path]) -> None:
        self._tree, files = tree, set(files)
        self._modules = {file for file in files if file.suffix == ".py"}
        self._data: defaultdict[str, set[Path]] = defaultdict(set)
        for file in files - self._modules:
            self._data[file.name].update(() if is_prose(file) else (file,))
        self._whole = cache(lambda file: whole(tree, file))
        self._parts = cache(self._read)
        self._closure = cache(self._follow)
        self._find_module = cache(self._modules_named)
        parts = (part for file in self._modules for each in self._parts(file).values() for part in each)
        named = {file for part in parts for file in part.data}
        self._unnamed = {self._whole(file) for each in self._data.values() for file in each - named}
        """Data that no code names. It may be found by a glob, so it counts for every test."""

    def pieces(self, file: Path, definitions: Iterable[_Place], holder: str | None, has_values: bool) -> set[Piece]:
        """With `has_values` the test's parameters are known, so a further row beside its own is no edit."""
        always = [(each, "") for each in (file, *(folder / "conftest.py" for folder in file.parents))]
        places = [*definitions, *always, *([(file, holder)] if holder else [])]
        if has_values:
            places[0] = places[0][0], f"{places[0][1]}[]"
        found = {piece for place in places for piece in self._closure(place)}
        return found | self._unnamed | ({self._whole(file)} if file in self._data.get(file.name, ()) else set())

    def _follow(self, start: _Place) -> set[Piece]:
        pieces: set[Piece] = set()
        wanted, seen = [start], {start}
        while wanted:
            file, name = wanted.pop()
            parts = self._parts(file) if file in self._modules else {}
            name = name.partition(".<locals>")[0]
            names = list(parts) if name == _EVERYTHING else [name, "", name.removesuffix("[]").rpartition(".")[0]]
            for part in (part for each in names for part in parts.get(each, ())):
                pieces |= {part.piece, *map(self._whole, part.data)}
                wanted += part.uses - seen
                seen |= part.uses
        return pieces

    def _read(self, file: Path) -> dict[str, list[_Part]]:
        """By the name that each defines. Those under no name apply to whatever uses the file."""
        source = (self._tree / file).read_bytes()
        try:
            body, lines = ast.parse(source).body, source.decode(errors="replace").split("\n")
        except (SyntaxError, ValueError, RecursionError):  # The agent's Python may be newer than ours.
            return {"": [_Part(self._whole(file), {(each, _EVERYTHING) for each in self._modules}, set())]}
        parts = defaultdict(list)
        for names, statement in _definitions(body):
            first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
            meaning = ast.unparse(statement)
            is_cut = isinstance(statement, ast.ClassDef | ast.Import | ast.ImportFrom)
            piece = Piece(
                file, first, meaning if is_cut else "\n".join(lines[first - 1 : statement.end_lineno]), meaning
            )
            nodes = list(ast.walk(statement))
            texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
            data = {each for text in texts for each in self._data.get(text.rpartition("/")[2], ())}
            part = _Part(piece, {place for node in nodes for place in self._used(file, node)}, data)
            for name in names:
                parts[name].append(part)
        return parts

    def _used(self, file: Path, node: ast.AST) -> Iterator[_Place]:
        if isinstance(node, ast.Name):
            yield file, node.id
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "getfixturevalue":
            names = [each.value for each in node.args if isinstance(each, ast.Constant)] or [_EVERYTHING]
            yield from ((each, str(names[0])) for each in (file, *(up / "conftest.py" for up in file.parents)))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            parent = getattr(node, "module", None) or ""
            for alias in node.names:
                yield from ((each, alias.name) for each in self._find_module(parent))
                yield from ((each, _EVERYTHING) for each in self._find_module(f"{parent}.{alias.name}".strip(".")))

    def _modules_named(self, dotted: str) -> list[Path]:
        path = dotted.replace(".", "/")
        return [each for each in self._modules if f"/{each}".endswith((f"/{path}.py", f"/{path}/__init__.py"))]


def _definitions(body: Iterable[ast.stmt], holder: str = "") -> Iterator[tuple[set[str], ast.stmt]]:
    """An import is split by name, and a class into its tests and the rest."""
    for statement in body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                single = copy.copy(statement)
                single.names = [alias]
                yield {(alias.asname or alias.name).partition(".")[0].replace(_EVERYTHING, "")}, single
        elif isinstance(statement, ast.ClassDef):
            tests = [each for each in statement.body if _is_test(each)]
            rest = copy.copy(statement)
            rest.body = [each for each in statement.body if each not in tests]
            yield {holder + statement.name}, rest
            yield from _definitions(tests, f"{holder}{statement.name}.")
        elif isinstance(statement, _FUNCTION):
            bare = copy.copy(statement)
            bare.decorator_list = [each for each in statement.decorator_list if not _is_table(each)]
            yield {"" if statement.name.startswith("pytest_") else holder + statement.name}, statement
            yield {f"{holder}{statement.name}[]"}, bare
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            names = {re.split(r"\W", name)[0] for name in defined_by(statement)}
            is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign) and names == defined_by(statement)
            yield (names if is_assignment and "pytestmark" not in names else {""}), statement


def _is_test(statement: ast.stmt) -> bool:
    return isinstance(statement, _FUNCTION | ast.ClassDef) and statement.name.lower().startswith("test")


def _is_table(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", None) == "parametrize"
