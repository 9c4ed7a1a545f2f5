"""A side: one version of the agent, and the experiment that holds its trials."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentlens import __version__
from agentlens.core.errors import DeadBase, UsageError
from agentlens.core.records import CaseChanges, Experiment
from agentlens.core.secrets import without_password
from agentlens.core.values import as_text
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment, open_environment
from agentlens.sides.evaluator_code import EvaluatorCode, differences
from agentlens.sides.lock_files import nearest_project
from agentlens.sides.paths import counterpart
from agentlens.sides.repository import Repository
from agentlens.sides.state import State
from agentlens.sides.state_edit import StateEdit, state_edit
from agentlens.sides.worktree import snapshot, worktree
from agentlens.stats.observations import Observations
from agentlens.suite.fingerprint import fingerprint
from agentlens.suite.load import load_subject, load_suite, suite_name
from agentlens.suite.model import Subject, Suite

if TYPE_CHECKING:
    from agentlens.sides.project_tests.both_sides import BaseTests
    from agentlens.sides.project_tests.collecting import Collector
    from agentlens.sides.project_tests.listing import Listing


@dataclass(eq=False)
class Side:
    checkout: Checkout
    subject: Subject
    suite_path: Path
    suite_folder: Path
    tree: Path | None = None
    """None for the checkout itself."""
    commit: str | None = None
    """Of a base. Other code is the user's own, whose failure to load is theirs to fix."""
    name: str = "candidate"
    changes: CaseChanges | None = None
    """Of a base whose cases load: what the checkout has done to them since."""
    is_borrowing: bool = False
    """Of a base that lacks the suite, and runs the candidate's."""
    tests: "BaseTests | None" = None
    """Of a base that was given the candidate's tests."""
    listing: "Listing | None" = None
    """Of its tests, if they were listed in a tree with the same files."""
    collector: "Collector | None" = None
    """The listing's, once this side has taken it."""
    state_edit: StateEdit | None = None
    """Of a base: what the checkout has done to the suite's `state` function since."""
    environment: Environment = field(init=False)
    state: State = field(init=False)
    """Both once a runner has started the side."""

    def __post_init__(self) -> None:
        checkout, repository = self.checkout, self.checkout.repository
        changes = None if self.is_base else checkout.changes
        is_part = len(checkout.chosen) < len(checkout.suite.cases)
        self.experiment = Experiment(
            name=self.name,
            suite=checkout.suite.name,
            shard=checkout.options.shard,
            commit=self.commit or (repository.head() if repository else None),
            dirty=changes is not None,
            changes=changes,
            suite_path=checkout.relative(checkout.suite.path),
            directory=checkout.relative(checkout.cwd),
            suite_fingerprint=checkout.suite_fingerprint,
            selection=len(checkout.cases) < len(checkout.suite.cases),
            choice=fingerprint([case.id for case in checkout.chosen]) if is_part else None,
            settings=checkout.settings,
            agent=checkout.secrets.hide(self.subject.label),
            environment={"agentlens": __version__, "platform": f"{platform.system()} {platform.machine()}"},
            metrics=checkout.suite.metrics,
            screening=checkout.suite.repetitions,
        )
        self.observations = Observations(self.experiment, len(checkout.cases))
        self.use_model(checkout.options.model)

    @property
    def is_base(self) -> bool:
        return self.commit is not None

    @property
    def env(self) -> Mapping[str, str]:
        """The agent's whole environment."""
        return {**self.checkout.env, **self.environment.env, **self.state.env}

    def take_collector(self) -> "Collector | None":
        """It serves one start of one side."""
        if self.listing:
            self.collector, self.listing.collector = self.listing.collector, None
        return self.collector

    def use_model(self, override: str | None) -> None:
        """In place of the suite's. What is stored of its address has no password, so --model must give that again."""
        given = self.checkout.options.model
        override = given if given and override == without_password(given) else override
        self.model = override or self.subject.model
        self.experiment.model = self.model and without_password(self.model)
        self.experiment.model_override = override and without_password(override)

    def cast_as(self, role: str, name: str | None = None) -> None:
        experiment = self.experiment
        experiment.role = "base" if self.is_base else role
        experiment.expendable = not name and experiment.role in ("candidate", "base", "solo")
        name = name or (None if self.is_base else self.checkout.options.default_name)
        experiment.name = without_password(name or f"{role}-{(experiment.commit or experiment.suite)[:12]}")

    def adopt(self, earlier: Experiment) -> None:
        """Go on with an experiment that was stopped."""
        if what := self.experiment.difference(earlier):
            whose = " of the base" * self.is_base
            raise UsageError(
                f"Experiment {earlier.id} cannot be resumed: {what}{whose} has changed since. "
                "Drop --resume to start anew."
            )
        self.experiment = self.observations.experiment = earlier

    @contextmanager
    def open_environment(self) -> Iterator[Environment]:
        checkout, tree, kind = self.checkout, self.tree, self.subject.agent
        with ExitStack() as stack:
            writes_in_tree = self.subject.build or self.subject.tests or (not isinstance(kind, str) and kind.outputs)
            if tree is None and (writes_in_tree or checkout.options.install is not None):
                tree = stack.enter_context(_tree(checkout))
            yield stack.enter_context(
                open_environment(
                    checkout.repository,
                    tree=tree,
                    is_base=self.is_base,
                    cwd=checkout.cwd,
                    suite_folder=self.suite_folder,
                    python=checkout.options.python,
                    install=checkout.options.install,
                    carry=checkout.carry,
                    env=checkout.env,
                    install_env=checkout.install_env,
                    group=checkout.group,
                )
            )


def _tree(checkout: Checkout, commit: str | None = None) -> AbstractContextManager[Path]:
    """A commit's, or else a copy of the working tree."""
    repository, carry = checkout.repository, checkout.carry
    # A suite of tests writes the candidate's into the base's tree.
    if checkout.group and repository and not checkout.suite.subject.tests:
        project = checkout.options.install and nearest_project(checkout.root, checkout.cwd, checkout.suite.home)
        return nullcontext(checkout.group.tree(repository, commit, carry, project or None))
    return worktree(repository, commit, carry) if repository and commit else snapshot(checkout.root, carry)


def working_tree(checkout: Checkout, name: str = "candidate") -> Side:
    suite = checkout.suite
    return Side(checkout, suite.subject, suite.path, suite.home, name=name, listing=checkout.tests)


@contextmanager
def in_private_copy(side: Side) -> Iterator[None]:
    """Moves the working tree's side into a copy, where it has what a base has, and cannot write to the checkout."""
    checkout = side.checkout
    with _tree(checkout) if checkout.repository else nullcontext() as side.tree:
        yield


def in_tree(checkout: Checkout, tree: Path, suite_path: Path, name: str, commit: str | None = None) -> Side:
    """The agent that a suite file in another tree names."""
    subject, folder = load_subject(suite_path)
    return Side(checkout, subject, suite_path, folder, tree, commit, name)


@contextmanager
def at_commit(checkout: Checkout, commit: str, may_borrow: bool = False) -> Iterator[Side | None]:
    """Where the suite does not exist: None, or with `may_borrow` today's suite on that tree. Raises DeadBase."""
    assert checkout.repository
    with _tree(checkout, commit) as tree, ExitStack() as stack:
        path = _suite_at(checkout, checkout.repository, commit, tree)
        if path:
            side: Side | None = _base(checkout, commit, tree, path)
        else:
            side = _borrowing(checkout, commit, tree) if may_borrow else None
        if side and (checkout.tests or side.subject.tests):
            _take_candidates_tests(side, commit, tree, stack)
        yield side


def _take_candidates_tests(base: Side, commit: str, tree: Path, stack: ExitStack) -> None:
    from agentlens.sides.project_tests.both_sides import give_to_base

    checkout, own = base.checkout, base.subject
    base.subject, base.changes = replace(own, agent=checkout.suite.subject.agent), None
    if checkout.tests:
        base.tests = give_to_base(checkout, own if own.tests else base.subject, commit, tree, stack)
        if listing := base.tests.own:
            base.changes = _changes_since(checkout, replace(checkout.suite, cases=tuple(listing.cases)), listing.code)
            is_at_home = base.suite_folder == counterpart(checkout.suite.home, checkout.root, tree)
            base.listing = listing if is_at_home else None


def _borrowing(checkout: Checkout, commit: str, tree: Path) -> Side | None:
    path = _copy_suite(checkout, tree)
    try:
        side = in_tree(checkout, tree, path, "base", commit)
    except UsageError:
        return None
    side.is_borrowing, side.changes = True, CaseChanges()
    return side


def _copy_suite(checkout: Checkout, tree: Path) -> Path:
    copy = counterpart(checkout.suite.path, checkout.root, tree)
    shared = checkout.group.shared(tree) if checkout.group else None
    with shared.editing() if shared else nullcontext():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(checkout.suite.path.read_bytes())
    return copy


def _base(checkout: Checkout, commit: str, tree: Path, path: Path) -> Side:
    try:
        suite = load_suite(path)
    except UsageError:
        try:
            return in_tree(checkout, tree, path, "base", commit)
        except UsageError as error:
            raise DeadBase(str(error).replace(f"{tree}/", "")) from None
    cwd, home = (counterpart(each, checkout.root, tree) for each in (checkout.cwd, suite.home))
    code = EvaluatorCode(tree, cwd, home, suite.subject)
    side = Side(checkout, suite.subject, path, suite.home, tree, commit, "base")
    side.changes = _changes_since(checkout, suite, code)
    side.state_edit = checkout.state_edit = state_edit(suite, code, checkout.suite, checkout.evaluator_code)
    return side


def _changes_since(checkout: Checkout, suite: Suite, code: EvaluatorCode) -> CaseChanges:
    before = checkout.records_of(suite, code)
    changes = CaseChanges.between(before, checkout.all_records)
    edited = set(changes.changed)
    diffs = differences(code, checkout.evaluator_code, [case for case in suite.cases if case.id in edited])
    removed = tuple(replace(case, file=None) for case in changes.removed)
    return replace(changes, removed=removed, code=tuple(map(checkout.secrets.hide, diffs)))


def _suite_at(checkout: Checkout, repository: Repository, commit: str, tree: Path) -> Path | None:
    path = checkout.suite.path
    if not path.is_relative_to(repository.root):
        return path
    if former := repository.former_path(commit, path):
        return tree / former
    if repository.ignores(path):  # Generated or private: one file serves both sides, each from its own folder.
        return _copy_suite(checkout, tree)
    # Git misses a rename that comes with many edits.
    gone = (name for name in repository.files(commit) if name.endswith((".yaml", ".yml", ".json")))
    suites = [tree / name for name in gone if not (repository.root / name).exists() and suite_name(tree / name)]
    same_name = (each for each in suites if suite_name(each) == checkout.suite.name)
    if checkout.group:  # Several suites often test one agent, so that does not tell whose earlier self a suite is.
        return next(same_name, None)
    return next(same_name, None) or next((each for each in suites if _is_predecessor(each, checkout)), None)


def _is_predecessor(path: Path, checkout: Checkout) -> bool:
    """Whether a suite that is gone tested the same agent, or had mostly the same cases."""
    try:
        if load_subject(path)[0].label == checkout.suite.subject.label:
            return True
        earlier = load_suite(path).cases
    except UsageError:
        return False
    ids, inputs = {case.id for case in checkout.suite.cases}, {as_text(case.input) for case in checkout.suite.cases}
    return 2 * sum(case.id in ids or as_text(case.input) in inputs for case in earlier) >= len(earlier)
