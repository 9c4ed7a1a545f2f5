"""Which files belong to the tests, and so come from the candidate for both sides.

In doubt a file is code: if both sides got the candidate's, its change could not show.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from agentlens.sides.checkout import Checkout
from agentlens.sides.git import Git
from agentlens.sides.paths import counterpart, is_environment
from agentlens.suite.load import suite_name
from agentlens.suite.model import AgentKind

_ONLY_TESTS = re.compile(r"tests?|__tests__|(unit|integration|e2e|functional)[_-]tests?")
_MOSTLY_TESTS = re.compile(r"evals?|evaluations?|testing|specs?|e2e|tests?[_-]\w+|\w+[_-](tests|evals)")
_DATA_FOLDERS = ("testdata", "test_data", "fixtures", "__snapshots__")
_LIKELY_CODE = re.compile(r"agent|prompt|\b(app|bot|tools?|main)\b")
_ANY_RUNNERS_TEST = re.compile(r".+[._](test|spec)\.\w+|test_.+\.py|.+Tests?\.(java|kt|cs)")
_IMPORTED = re.compile(r"^\s*(?:from|import)\s+\.*(\w+)", re.MULTILINE)
_SOURCES = ("*.py", "*.js", "*.mjs", "*.cjs", "*.ts")


def files_in(tree: Path, checkout: Checkout) -> list[Path]:
    """From the top of the tree. Call it before anything has run there."""
    carried = {counterpart(path, checkout.root, tree) for path in checkout.carry}
    found: list[Path] = []
    for folder, folders, names in os.walk(tree):
        here = Path(folder)
        folders[:] = [
            name
            for name in folders
            if name not in (".git", "node_modules", "__pycache__") and not is_environment(here / name)
        ]
        found += (here / name for name in names if name != ".git" and not name.startswith(".env"))
    ignored = checkout.repository.ignored_among(list(checkout.carry)) if checkout.repository and carried else set()
    shared = [counterpart(path, checkout.root, tree) for path in ignored]
    return [path.relative_to(tree) for path in found if path.is_file() and not any(map(path.is_relative_to, shared))]


def named_like_tests(files: Iterable[Path], checkout: Checkout) -> set[Path]:
    """For a runner that does not say where its tests are."""
    here = checkout.cwd.relative_to(checkout.root)
    return {
        file
        for file in files
        if file.is_relative_to(here)
        and (_ANY_RUNNERS_TEST.fullmatch(file.name) or _ONLY_TESTS.fullmatch(file.parent.name))
    }


def belonging_to_tests(
    checkout: Checkout, kind: AgentKind, tree: Path, files: Collection[Path], tests: set[Path], doubtful: set[Path]
) -> set[Path]:
    """`tests` hold tests and nothing else. The `doubtful` hold tests too, but are not named so."""
    above = {folder for file in tests | doubtful for folder in file.parents}
    certain = tests | {folder / "conftest.py" for folder in above}.intersection(files)
    here = checkout.cwd.relative_to(checkout.root)
    around = {folder for folder in above if not here.is_relative_to(folder) or _ONLY_TESTS.fullmatch(folder.name)}
    folders = {folder for folder in around if _ONLY_TESTS.fullmatch(folder.name)}
    folders |= {file.parent / name for file in tests for name in _DATA_FOLDERS}
    beside = {file for file in files if not folders.isdisjoint(file.parents)}

    likely_folders = {folder for folder in around if _MOSTLY_TESTS.fullmatch(folder.name)}
    likely = doubtful | {file for file in files if not likely_folders.isdisjoint(file.parents)}
    others = set(files) - certain - beside - likely
    helpers = {file for file in beside - certain if file.suffix == ".py"}
    if kind.pytest and not _imports_any(tree, certain | doubtful | helpers, (others | likely) - beside - certain):
        beside = {file for file in beside - helpers if not _LIKELY_CODE.search(str(file))}
    elif _imports_any(tree, certain | doubtful, others):
        beside |= doubtful | {file for file in likely if not _LIKELY_CODE.search(str(file))}
        folders |= likely_folders
    beside -= certain
    beside -= {*_named_by_code(tree, folders, beside, certain), *_agentlens_files(checkout, tree, beside)}
    chosen = certain | beside | set(_matching(checkout, files, kind.test_files))
    return chosen - set(_matching(checkout, chosen, kind.under_test))


def _imports_any(tree: Path, tests: Iterable[Path], others: Iterable[Path]) -> bool:
    """If the tests import none of the other files, the code that they test is among them."""
    names = {part for file in others if file.suffix == ".py" for part in file.with_suffix("").parts}
    return any(names.intersection(_IMPORTED.findall((tree / file).read_text(errors="replace"))) for file in tests)


def _named_by_code(tree: Path, folders: set[Path], files: set[Path], tests: set[Path]) -> Iterator[Path]:
    """As `evals/rules.txt` and `from evals import rules` name a file."""
    used = {folder for file in files for folder in folders.intersection(file.parents)}
    for name in {folder.name for folder in used}:
        found = Git(tree).attempt("grep", "--no-index", "--exclude-standard", "-lzwF", "-e", name, "--", *_SOURCES)
        sources = {Path(each) for each in (found or "").split("\0") if each} - files - tests
        text = "\n".join((tree / source).read_text(errors="replace") for source in sources)
        rests = re.findall(rf"^[^#\n]*?\b{re.escape(name)}(?:[./\"']| import )(.{{0,80}})", text, re.MULTILINE)
        words = set(re.findall(r"[\w-]+", " ".join(rests)))
        yield from (file for file in files if file.stem in words and name in file.parts)


def _agentlens_files(checkout: Checkout, tree: Path, files: Iterable[Path]) -> Iterator[Path]:
    own = {checkout.relative(path) for path in (checkout.suite.path, checkout.options.gates) if path}
    for file in files:
        if str(file) in own or (file.suffix in (".yaml", ".yml") and suite_name(tree / file)):
            yield file


def _matching(checkout: Checkout, files: Iterable[Path], globs: Collection[str]) -> Iterator[Path]:
    """A glob is read from the suite's folder, or from the working directory. A folder stands for all that it holds."""
    patterns = [os.path.normpath(start / glob) for glob in globs for start in (checkout.suite.home, checkout.cwd)]
    for file in files if patterns else ():
        path = str(checkout.root / file)
        if any(fnmatch(path, pattern) or fnmatch(path, f"{pattern}/*") for pattern in patterns):
            yield file
