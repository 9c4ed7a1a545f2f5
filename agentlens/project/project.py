"""The user's checkout, suite and gates, as one command sees them."""

import os
import platform
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from agentlens import __version__
from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.gates import Gates
from agentlens.core.options import Options
from agentlens.core.records import CaseRecord, Experiment
from agentlens.core.secrets import Secrets
from agentlens.sides.changes import uncommitted_changes
from agentlens.sides.events import refuse_untrusted_code, without_job_powers
from agentlens.sides.git import LOCATION_VARIABLES
from agentlens.sides.repository import Repository
from agentlens.sides.side import Side
from agentlens.sides.sides import open_side
from agentlens.sides.worktree import snapshot
from agentlens.suite.fingerprint import case_fingerprints, suite_fingerprint
from agentlens.suite.load import load_suite
from agentlens.suite.load_gates import check_gates_fit, load_gates
from agentlens.suite.model import Case, Subject, Suite


@dataclass(frozen=True)
class Version:
    """The code of one side."""

    subject: Subject
    suite_path: Path
    suite_folder: Path
    commit: str | None
    tree: Path | None = None
    """A worktree, or None for the checkout."""


class Project:
    def __init__(self, suite_path: Path, options: Options, place: tuple[Repository, Path] | None = None) -> None:
        """`place` is the repository and the folder to run in, where they are not the current ones."""
        refuse_untrusted_code()
        self.options = options
        suite = load_suite(suite_path)
        self.gates: Gates | None = load_gates(options.gates) if options.gates else None
        if self.gates:
            check_gates_fit(self.gates, suite)
        needed = [gate.of for gates in (self.gates, options.more_gates) if gates for gate in gates.case_passes]
        self.suite = replace(
            suite,
            path=suite_path.resolve(),
            repetitions=max(options.repetitions or suite.repetitions, 1, *needed),
            concurrency=options.concurrency or suite.concurrency,
        )
        self.cases = _of_shard(_select(suite, options.cases, options.tags), options.shard)
        self.repository, self.cwd = place or _locate(self.suite)
        self.root = self.repository.root if self.repository else self.cwd
        env = {**os.environ, **read_env_files(options.env_files)}
        self.env = {name: value for name, value in without_job_powers(env).items() if name not in LOCATION_VARIABLES}
        self.secrets = Secrets(env)
        for folder in {self.cwd, self.root, self.suite.path.parent}:  # An agent may load these by itself.
            for path in filter(Path.is_file, folder.glob(".env*")):
                with suppress(UsageError):
                    self.secrets.learn({} if path.suffix in (".example", ".sample") else read_env_files([path]))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of every case in the suite, selected or not."""
        return case_fingerprints(self.suite.cases)

    @cached_property
    def records(self) -> list[CaseRecord]:
        relative = cache(self.relative)
        return [
            CaseRecord(c.id, self.fingerprints[c.id], c.tags, c.group, c.expected_failure, relative(c.file), c.line)
            for c in self.cases
        ]

    @cached_property
    def candidate(self) -> Version:
        return Version(
            self.suite.subject, self.suite.path, self.suite.home, self.repository.head() if self.repository else None
        )

    @cached_property
    def changes(self) -> str | None:
        """A fingerprint of the uncommitted code, without the files that a run itself writes."""
        options = self.options
        own = (options.db, options.cassette, options.cache and options.cache.folder)
        besides = [self.relative(Path(path)) for path in own if path]
        return uncommitted_changes(self.repository, besides) if self.repository else None

    @property
    def compares_outputs(self) -> bool:
        """Whether some check needs both sides' outputs."""
        return any(check.evaluator.needs_rival for case in self.cases for check in case.checks)

    @property
    def carry(self) -> list[Path]:
        """Each path is looked for from the working directory, the suite's folder and the top of the repository."""
        places = (self.cwd, self.suite.home, self.root)
        return [next((p / path for p in places if (p / path).exists()), self.cwd / path) for path in self.suite.carry]

    def relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.root)

    @contextmanager
    def open(self, version: Version) -> Iterator[Side]:
        with ExitStack() as stack:
            tree, kind = version.tree, version.subject.agent
            writes_in_tree = version.subject.build or (not isinstance(kind, str) and kind.outputs)
            if tree is None and writes_in_tree:
                tree = stack.enter_context(snapshot(self.root, self.carry))
            yield stack.enter_context(
                open_side(
                    self.repository,
                    tree=tree,
                    cwd=self.cwd,
                    suite_folder=version.suite_folder,
                    python=self.options.python,
                    install=self.options.install,
                    carry=self.carry,
                    env=self.env,
                )
            )

    def experiment(self, version: Version, role: str, name: str | None = None) -> Experiment:
        changes = self.changes if version.tree is None else None
        return Experiment(
            name=name or f"{role}-{(version.commit or self.suite.name)[:12]}",
            role="base" if role in ("baseline", "recheck") and version.tree else role,
            shard=self.options.shard,
            suite=self.suite.name,
            commit=version.commit,
            dirty=changes is not None,
            changes=changes,
            suite_path=self.relative(self.suite.path),
            directory=self.relative(self.cwd),
            suite_fingerprint=suite_fingerprint(self.fingerprints),
            selection=len(self.cases) < len(self.suite.cases),
            agent=version.subject.label,
            model=self.options.model or version.subject.model,
            model_override=self.options.model,
            environment={"agentlens": __version__, "platform": f"{platform.system()} {platform.machine()}"},
            screening=self.suite.repetitions,
        )

    def reproduce(self, case: str, base: str | None) -> str:
        """The command that runs one case again, from the same folder."""
        words = ["agentlens", "check" if base else "run", os.path.relpath(self.suite.path, self.cwd)]
        words += ["--base", base[:12]] if base else []
        for option in ("model", "install", "cassette"):
            words += [f"--{option}", str(value)] if (value := getattr(self.options, option)) else []
        return self.secrets.hide(shlex.join([*words, "--case", case]))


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
