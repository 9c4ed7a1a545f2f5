"""Finds a tree's tests, by having the project's own runner list them in a copy of it."""

import os
import signal
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.errors import UsageError
from agentlens.core.values import shorten
from agentlens.evaluators.project_test import CHECKS
from agentlens.sides.arguments import arguments_in, program_variables
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment, open_environment
from agentlens.sides.evaluator_code import Piece, digest
from agentlens.sides.paths import counterpart
from agentlens.sides.project_tests import junit_run, pytest_run
from agentlens.sides.project_tests.code import CodeOfTests, PythonTests, is_prose, whole
from agentlens.sides.project_tests.collecting import MOST_PRINTED_BYTES, Collector, collect
from agentlens.sides.project_tests.files import belonging_to_tests, files_in, named_like_tests
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.state import open_state
from agentlens.sides.worktree import snapshot, worktree
from agentlens.suite.model import AgentKind, Case, JUnit, Subject
from agentlens.worker.pytest_final_checks import WHOLE_SESSION

_LONGEST_RUN_S = 3600.0


@dataclass
class Listing:
    """Its paths are from the top of the tree."""

    cases: list[Case] = field(default_factory=list)
    pieces: dict[str, set[Piece]] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)
    """Those that belong to the tests."""
    errors: dict[str, str] = field(default_factory=dict)
    """Of the files that do not load."""
    configuration: Path | None = None
    path: Path | None = None
    """What pytest was given, in the checkout."""
    collector: Collector | None = None
    """Until a side takes it."""

    def dismiss_collector(self) -> None:
        if self.collector:
            self.collector.stop()
        self.collector = None

    @property
    def code(self) -> CodeOfTests:
        return CodeOfTests(self.pieces)

    def add(self, name: str, pieces: set[Piece], given: Mapping[str, Any], **fields: Any) -> None:
        """The input holds a digest of the test's code, so no stored trial of another version is taken for its own."""
        self.pieces[name] = pieces
        self.cases.append(Case(id=name, input={"test": name, **given, "code": digest(pieces)}, checks=CHECKS, **fields))


class _Test(msgspec.Struct):
    id: str
    file: str
    line: int
    holder: str | None
    definitions: list[tuple[str, str]]
    parameters: str | None
    tags: tuple[str, ...]
    is_expected_to_fail: bool
    is_function: bool


class _Collected(msgspec.Struct):
    tests: list[_Test]
    final_checks: list[tuple[str, str]]
    errors: dict[str, str]
    skipped: dict[str, str]
    configuration: str | None
    patterns: list[str]


def list_tests(
    checkout: Checkout,
    subject: Subject,
    commit: str | None = None,
    path: Path | None = None,
    keep: ExitStack | None = None,
) -> Listing:
    """Those of the working tree, or of a commit. Raises UsageError.

    `path` is for pytest, whose process and tree stay until `keep` closes.
    """
    kind, repository = subject.tests, checkout.repository
    assert kind
    with ExitStack() as stack:
        tree = stack.enter_context(
            worktree(repository, commit, checkout.carry)
            if commit and repository
            else snapshot(checkout.root, checkout.carry)
        )
        files = files_in(tree, checkout)
        where = stack.enter_context(
            open_environment(
                repository,
                tree=tree,
                is_base=commit is not None,
                cwd=checkout.cwd,
                suite_folder=checkout.suite.home,
                python=checkout.options.python,
                install=checkout.options.install,
                carry=checkout.carry,
                env=checkout.env,
                install_env=checkout.install_env,
            )
        )
        lister = _Lister(checkout, subject, where, files, stack)
        try:
            lister.build()
            listing = lister.junit(kind, kind.junit) if kind.junit else lister.pytest(kind, path or checkout.cwd)
        except UsageError as error:
            raise UsageError(str(error).replace(f"{tree}/", "")) from None
        listing.errors = {name: text.replace(f"{tree}/", "") for name, text in listing.errors.items()}
        if keep and listing.collector:
            keep.enter_context(stack.pop_all())
        else:
            listing.collector = None
        return listing


class _Lister:
    def __init__(
        self, checkout: Checkout, subject: Subject, where: Environment, files: Collection[Path], stack: ExitStack
    ) -> None:
        self._checkout, self._subject, self._where, self._files = checkout, subject, where, set(files)
        self._scratch = stack.enter_context(scratch_folder(outside=checkout.root))
        self._model = checkout.options.model or subject.model or ""
        self._env = {**checkout.env, **where.env, **program_variables(where, self._model, subject.params)}
        self._state, self._stack = stack.enter_context(open_state(where, checkout.env, checkout.shared_files)), stack

    def build(self) -> None:
        if words := self._subject.build:
            failure, printed = self._run(self._argv(words), self._checkout.install_env)
            if failure:
                raise UsageError(f"`{' '.join(words)}` failed: {failure}\n{printed}")

    def pytest(self, kind: AgentKind, path: Path) -> Listing:
        where, checkout, written = self._where, self._checkout, self._scratch / "tests.json"
        if not counterpart(path, checkout.root, where.root).exists():
            return Listing(path=path)
        collector = collect(checkout, where, self._state, pytest_run.variables(where, path), written, self._stack)
        found = msgspec.json.decode(written.read_bytes(), type=_Collected)
        holders = {
            self._own(each) for each in (*found.skipped.values(), *(t.file for t in found.tests if t.is_function))
        }
        named = {file for file in holders if any(fnmatch(file.name, pattern) for pattern in found.patterns)}
        named |= {self._own(test.file) for test in found.tests if not test.file.endswith((".py", ".md", ".rst"))}
        files = belonging_to_tests(
            checkout, kind, where.root, self._files, named & self._files, (holders - named) & self._files
        )
        configuration = self._own(found.configuration) if found.configuration else None
        listing = Listing(files=files, errors=found.errors, path=path, collector=collector)
        listing.configuration = configuration if configuration in self._files else None
        code = PythonTests(where.root, files | (holders & self._files))
        for test in found.tests:
            file, places = self._own(test.file), [(self._own(file), name) for file, name in test.definitions]
            listing.add(
                checkout.secrets.hide(test.id),
                code.pieces(file, places, test.holder, has_values=bool(places and test.parameters)),
                {"test": test.id} | ({"parameters": test.parameters} if test.parameters else {}),
                tags=test.tags,
                expected_failure=test.is_expected_to_fail,
                file=checkout.root / file,
                line=test.line,
            )
        for name, skipped in found.skipped.items():
            listing.add(name, set(), {}, file=checkout.root / self._own(skipped), line=1)
        if places := [(self._own(file), name) for file, name in found.final_checks]:
            pieces = code.pieces(places[0][0], places, None, has_values=False)
            listing.add(WHOLE_SESSION, pieces, {}, file=checkout.root / places[0][0], line=1)
        return listing

    def junit(self, kind: AgentKind, junit: JUnit) -> Listing:
        """The XML seldom names a test's file, so a test is taken to be in those that hold its name."""
        where, checkout = self._where, self._checkout
        junit_run.clear(junit, where)
        ended = self._run(self._argv(junit.command), {**self._state.env, **junit_run.VARIABLES})
        results = junit_run.results_of(junit, where, *ended)
        tests = named_like_tests(self._files, checkout)
        files = belonging_to_tests(checkout, kind, where.root, self._files, tests, set())
        files = {file for file in files if (where.root / file).exists() and not file.match(junit.path)}
        texts = {whole(where.root, file) for file in files if not is_prose(file)}
        holders = {
            each.id: {piece for piece in texts if each.name.rpartition(" > ")[2].partition("[")[0] in piece.text}
            for each in results
            if each.id != junit_run.EXIT_CODE
        }
        shared, listing = texts.difference(*holders.values()), Listing(files=files)
        for result in results:
            if result.is_unloaded:
                listing.errors[result.name] = shorten(result.trace.traceback, 2000)
                continue
            own = holders.get(result.id)
            file = checkout.root / min(own).file if own else checkout.suite.path
            listing.add(result.id, set() if own is None else (own or texts) | shared, {}, file=file, line=1)
        return listing

    def _own(self, path: str) -> Path:
        return Path(path.removeprefix(f"{self._where.root}/"))

    def _argv(self, words: Sequence[str]) -> list[str]:
        return arguments_in(self._where, words, self._model)

    def _run(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[str | None, str]:
        """How it failed, if it did, and the end of what it printed. Nothing that it started stays."""
        with (self._scratch / "printed").open("w+b") as printed:
            try:
                process = subprocess.Popen(
                    argv,
                    cwd=self._where.cwd,
                    env={**self._env, **env},
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    start_new_session=True,
                )
            except OSError as error:
                raise UsageError(f"`{argv[0]}` cannot be started: {error.strerror}") from None
            try:
                failure = f"the process exited with code {code}" if (code := process.wait(_LONGEST_RUN_S)) else None
            except subprocess.TimeoutExpired:
                failure = f"it did not end within {_LONGEST_RUN_S:g} s"
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            printed.seek(max(printed.seek(0, os.SEEK_END) - MOST_PRINTED_BYTES, 0))
            return failure, printed.read().decode(errors="replace").strip()
