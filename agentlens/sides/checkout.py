"""The user's checkout, with the suite and gates as one command runs them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.gates import CasePassesRule, Gates
from agentlens.core.options import Options
from agentlens.core.records import CaseRecord
from agentlens.core.secrets import Secrets, is_credential
from agentlens.sides.evaluator_code import EvaluatorCode, digest
from agentlens.sides.events import refuse_untrusted_code
from agentlens.sides.git import LOCATION_VARIABLES
from agentlens.sides.group import Group
from agentlens.sides.job_tokens import for_installers, without_job_powers
from agentlens.sides.known_suites import require_suites
from agentlens.sides.repository import Repository, fingerprint_of_changes, uncommitted_paths
from agentlens.sides.state_edit import StateEdit
from agentlens.suite.fingerprint import case_fingerprints, fingerprint
from agentlens.suite.gates_by_suite import gates_that_apply, load_gates_of, named_by_gates
from agentlens.suite.load import load_suite
from agentlens.suite.model import Case, Suite

if TYPE_CHECKING:
    from agentlens.sides.project_tests.listing import Listing


class Checkout:
    def __init__(
        self,
        suite_path: Path,
        options: Options,
        place: tuple[Repository, Path] | None = None,
        group: Group | None = None,
        tests: "Listing | None" = None,
        keep: ExitStack | None = None,
    ) -> None:
        """`place` is the repository and the folder to run in, where they are not the current ones.

        `tests` are those of a suite that names some, if they have been listed already. With `keep`, the process that
        lists them stays until that closes, and runs them too.
        """
        refuse_untrusted_code()
        self.options, self.group, self.keep = options, group, keep
        suite = group.suites[suite_path] if group else load_suite(suite_path)
        self.together = list(group.suites.values()) if group else [suite]
        """The command's suites, this one included."""
        written = load_gates_of(options.gates, self.together) if options.gates else Gates()
        self.gates = Gates(gates=gates_that_apply(written, suite.name, self.together))
        rules = (gate.rule for gate in (*self.gates.gates, *options.more_gates))
        needed = [rule.of for rule in rules if isinstance(rule, CasePassesRule)]
        self.suite = replace(
            suite,
            path=suite_path.resolve(),
            repetitions=max(options.repetitions or suite.repetitions, 1, *needed),
            concurrency=options.concurrency or suite.concurrency,
        )
        self.repository, self.cwd = place or _locate(self.suite)
        self.root = self.repository.root if self.repository else self.cwd
        require_suites(self.repository, named_by_gates(written), [each.name for each in self.together])
        self.evaluator_code = EvaluatorCode(self.root, self.cwd, suite.home, suite.subject)
        self.state_edit: StateEdit | None = None
        """Known once a base is open."""

        self.given_env = read_env_files(options.env_files)
        env = {
            name: value for name, value in {**os.environ, **self.given_env}.items() if name not in LOCATION_VARIABLES
        }
        self.env, self.install_env = without_job_powers(env), for_installers(env)
        """The agent's variables, and those that an install or a build gets on top."""
        self.secrets, self._env_files = Secrets(env), [self.given_env]
        for path in self.dotenv_files:  # An agent may load these by itself.
            with suppress(UsageError):
                self._env_files.append(read_env_files([path]))
                self.secrets.learn(self._env_files[-1])

        self.tests = self._take_cases_from_tests(tests) if suite.subject.tests else None
        self.chosen = _select(replace(self.suite, path=suite.path), options.cases, options.tags)
        self.cases = _of_shard(self.chosen, options.shard)

    def _take_cases_from_tests(self, tests: "Listing | None") -> "Listing":
        from agentlens.sides.project_tests.both_sides import candidates_tests

        tests = tests or candidates_tests(self)
        # pytest runs one test at a time in a process.
        self.suite = replace(self.suite, cases=tuple(tests.cases), processes=self.suite.concurrency)
        self.evaluator_code = tests.code
        return tests

    @property
    def dotenv_files(self) -> list[Path]:
        found = {path for folder in (self.cwd, self.root, self.suite.path.parent) for path in folder.glob(".env*")}
        return sorted(path for path in found if path.is_file() and path.suffix not in (".example", ".sample"))

    @cached_property
    def all_records(self) -> list[CaseRecord]:
        """Of every case in the suite, chosen or not."""
        return self.records_of(self.suite, self.evaluator_code)

    @cached_property
    def records(self) -> list[CaseRecord]:
        ids = {case.id for case in self.cases}
        return [record for record in self.all_records if record.id in ids]

    def records_of(self, suite: Suite, code: EvaluatorCode) -> list[CaseRecord]:
        fingerprints, relative = case_fingerprints(suite.cases), cache(self.relative)
        digests = {case: digest(pieces) for case, pieces in code.by_case(suite.cases).items()}
        return [
            CaseRecord(
                c.id,
                fingerprints[c.id],
                c.tags,
                c.group,
                c.expected_failure,
                relative(c.file),
                c.line,
                digests.get(c.id),
            )
            for c in suite.cases
        ]

    @cached_property
    def suite_fingerprint(self) -> str:
        return fingerprint({case.id: case.fingerprint for case in self.all_records})

    @cached_property
    def changed_paths(self) -> list[str]:
        """Of the uncommitted code, without the files that a run itself writes."""
        own = (self.options.db, self.options.cassette, self.options.cache_dir)
        besides = [self.relative(Path(path)) for path in own if path]
        return uncommitted_paths(self.repository, besides) if self.repository else []

    @cached_property
    def changes(self) -> str | None:
        return fingerprint_of_changes(self.repository, self.changed_paths) if self.repository else None

    @property
    def settings(self) -> str | None:
        """A fingerprint of the env files and --install. A new key, as after a spent quota, changes no answer."""
        files = (
            {name: value for name, value in each.items() if not is_credential(name, value)} for each in self._env_files
        )
        given = list(filter(None, (*files, self.secrets.hide(self.options.install))))
        return fingerprint(given) if given else None

    @property
    def compares_outputs(self) -> bool:
        """Whether some check needs both sides' outputs."""
        return any(check.evaluator.needs_rival for case in self.cases for check in case.checks)

    @property
    def carry(self) -> list[Path]:
        return list(map(self._located, self.suite.carry))

    @cached_property
    def left_out(self) -> list[Path]:
        return [Path(os.path.normpath(self._located(path))) for path in self.suite.leave_out]

    @cached_property
    def shared_files(self) -> list[Path]:
        """As written, and with links followed."""
        return [each for path in map(self._located, self.suite.shared_files) for each in (path, path.resolve())]

    def _located(self, written: str) -> Path:
        """It is looked for from the working directory, the suite's folder and the top of the repository."""
        path, places = os.path.expanduser(written), (self.cwd, self.suite.home, self.root)
        return next((place / path for place in places if (place / path).exists()), self.cwd / path)

    def relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.root)


def _locate(suite: Suite) -> tuple[Repository | None, Path]:
    """The repository under test, and the folder to run the agent in."""
    cwd, folder = Path.cwd().resolve(), suite.path.parent
    here = Repository.find(cwd)
    if here and folder.is_relative_to(here.root):
        return here, cwd
    package = suite.subject.label.partition(":")[0].partition(".")[0]
    agent_is_there = (
        not isinstance(suite.subject.agent, str) or (folder / package).is_dir() or (folder / f"{package}.py").exists()
    )
    if (agent_is_there or not here) and (there := Repository.find(folder)):
        return there, there.root
    return here, cwd


def _select(suite: Suite, ids: Sequence[str], tags: Sequence[str]) -> Sequence[Case]:
    if not ids and not tags:
        return suite.cases
    known_ids, known_tags = {case.id for case in suite.cases}, {tag for case in suite.cases for tag in case.tags}
    problems = [
        f"{suite.path}: no case has the {kind} `{word}`.{did_you_mean(word, known)}"
        for kind, words, known in (("id", ids, known_ids), ("tag", tags, known_tags))
        for word in words
        if word not in known
    ]
    if problems:
        raise UsageError("\n".join(problems))
    wanted_ids, wanted_tags = set(ids), set(tags)
    return [case for case in suite.cases if case.id in wanted_ids or wanted_tags.intersection(case.tags)]


def _of_shard(cases: Sequence[Case], shard: tuple[int, int] | None) -> Sequence[Case]:
    if shard and shard[1] > len(cases):
        raise UsageError(f"There are only {len(cases)} cases, so use at most as many shards.")
    return cases[shard[0] - 1 :: shard[1]] if shard else cases


def read_env_files(paths: Sequence[Path]) -> Mapping[str, str]:
    """Later files win."""
    if not paths:
        return {}
    from agentlens.suite.env_files import read_env_file

    return {name: value for path in paths for name, value in read_env_file(path).items()}
