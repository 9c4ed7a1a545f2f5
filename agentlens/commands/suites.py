"""`check` and `run` on a list or a folder of suites, with one verdict."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from agentlens.commands import check as single
from agentlens.commands.blame_breaks import with_culprits
from agentlens.commands.gates import accepted_removals
from agentlens.commands.reports import are_several
from agentlens.commands.turns import Job, in_turn, side_by_side
from agentlens.core.errors import NoVerdict, UsageError, did_you_mean
from agentlens.core.gates import Gates
from agentlens.core.limits import MOST_SUITES
from agentlens.core.options import Options
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import find_base, refuse_untrusted_code
from agentlens.sides.group import Group
from agentlens.sides.known_suites import former_suites
from agentlens.store import open_store
from agentlens.suite.finding import data_files, has_cases, name_if_meant_as_suite
from agentlens.suite.load import load_suite
from agentlens.suite.load_gates import check_gates_fit
from agentlens.suite.model import Suite
from agentlens.verdict.combining import Removal, combine
from agentlens.verdict.model import AnyVerdict, CombinedVerdict, Verdict


def run(paths: Sequence[Path], options: Options, set_baseline: bool = False) -> AnyVerdict:
    if not are_several(paths):
        with _opened_alone(paths[0], options, set_baseline) as checkout:
            return single.run_checkout(checkout, set_baseline)
    single.require_whole_suite(options, set_baseline)
    with opened(paths, options, set_baseline) as checkouts:
        role = "baseline" if set_baseline else "run"
        return _carry_out(paths, checkouts, role, lambda each: single.run_checkout(each, set_baseline))


def check(
    paths: Sequence[Path],
    options: Options,
    base: str | None = None,
    baseline: str | None = None,
    *,
    baseline_may_be_missing: bool = False,
) -> AnyVerdict:
    began = time.monotonic()
    if not are_several(paths):
        with _opened_alone(paths[0], options, baseline is not None) as checkout:
            verdict = single.check_checkout(checkout, base, baseline, baseline_may_be_missing)
        return with_culprits(verdict, {verdict.suite: paths[0]}, options, began)
    with opened(paths, options, baseline is not None) as checkouts:
        commit = _base_commit(checkouts[0], base, is_needed=baseline is None or bool(base))
        base = commit if base or baseline is None else None
        removals = _removals(paths, checkouts[0], commit) if commit and not (options.cases or options.tags) else []

        def job(checkout: Checkout) -> Verdict:
            return single.check_checkout(checkout, base, baseline, baseline_may_be_missing)

        combined = _carry_out(paths, checkouts, "candidate", job, removals)
    return with_culprits(combined, {each.suite.name: each.suite.path for each in checkouts}, options, began)


def _keeping(stores_ids: bool) -> AbstractContextManager[ExitStack | None]:
    """Tests are imported once, unless a stored baseline rests on their ids: a second import shows that those hold."""
    return nullcontext() if stores_ids else ExitStack()


@contextmanager
def _opened_alone(path: Path, options: Options, stores_ids: bool) -> Iterator[Checkout]:
    with _keeping(stores_ids) as keep:
        yield Checkout(path, options, keep=keep)


@contextmanager
def opened(paths: Sequence[Path], options: Options, stores_ids: bool = True) -> Iterator[list[Checkout]]:
    """One for each suite that has a chosen case. Whatever is wrong with any file shows before a run is spent."""
    refuse_untrusted_code()
    if options.shard:
        raise UsageError("--shard takes one suite. Give each job its own suites instead.")
    suites, whole = _load(paths), replace(options, cases=(), tags=(), gates=None)
    with _keeping(stores_ids) as keep, ExitStack() as stack:
        listed = {path: Checkout(path, whole, keep=keep).tests for path in suites if suites[path].subject.tests}
        suites |= {
            path: msgspec.structs.replace(suites[path], cases=tuple(it.cases)) for path, it in listed.items() if it
        }
        group = stack.enter_context(Group(suites))
        chosen = _choose(group.suites, options)
        group.checked = len(chosen)
        checkouts = [
            Checkout(path, own, group=group, tests=listed.get(path), keep=keep) for path, own in chosen.items()
        ]
        first = checkouts[0]
        if stranger := next((each for each in checkouts if each.root != first.root), None):
            raise UsageError(f"{stranger.suite.path} is in another repository than {first.suite.path}. Check it apart.")
        for each in checkouts:
            # Whether a gate on removed cases fits depends on the base.
            gates = tuple(gate for gate in each.gates.gates if gate.name != "removed_cases")
            check_gates_fit(Gates(gates=gates), each.suite)
        yield checkouts


def _load(paths: Sequence[Path]) -> dict[Path, Suite]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = list(filter(name_if_meant_as_suite, data_files(path))) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path}: no suite is in this folder. A suite is a YAML or JSON file with `agent:`.")
        files |= {each.resolve(): each for each in found}
    if len(files) > MOST_SUITES:
        raise UsageError(f"That is {len(files):,} suites, and one command takes {MOST_SUITES}. Check them in parts.")
    suites, by_name, problems = dict[Path, Suite](), dict[str, Path](), []
    for path in files.values():
        try:
            suites[path] = load_suite(path)
        except UsageError as error:
            problems.append(str(error))
            continue
        if (other := by_name.setdefault(suites[path].name, path)) != path:
            problems.append(f"{path}: {other} is also called `{suites[path].name}`. Give one of them another `name`.")
    if problems:
        raise UsageError("\n".join(problems))
    return suites


def _choose(suites: Mapping[Path, Suite], options: Options) -> dict[Path, Options]:
    if not (options.cases or options.tags):
        return dict.fromkeys(suites, options)
    ids = {path: {case.id for case in suite.cases} for path, suite in suites.items()}
    tags = {path: {tag for case in suite.cases for tag in case.tags} for path, suite in suites.items()}
    for kind, words, by_suite in (("id", options.cases, ids), ("tag", options.tags, tags)):
        known = set[str]().union(*by_suite.values())
        if word := next((word for word in words if word not in known), None):
            raise UsageError(f"No case of these suites has the {kind} `{word}`.{did_you_mean(word, known)}")
    chosen = {
        path: replace(options, cases=sorted(ids[path] & {*options.cases}), tags=sorted(tags[path] & {*options.tags}))
        for path in suites
    }
    return {path: own for path, own in chosen.items() if own.cases or own.tags}


def _base_commit(checkout: Checkout, base: str | None, is_needed: bool) -> str | None:
    """Stored baselines can do without."""
    with suppress(*[] if is_needed else [NoVerdict, UsageError]):
        repository = single.repository_of(checkout)
        return repository.resolve(base) if base else find_base(repository)
    return None


def _removals(paths: Sequence[Path], checkout: Checkout, base: str) -> list[Removal]:
    assert checkout.repository and checkout.group
    suites, options = checkout.group.suites, checkout.options
    former = former_suites(checkout.repository, base, [path for path in paths if path.is_dir()], suites)
    names = {suite.name for suite in suites.values()}
    gone = {path: name for path, name in former.items() if name not in names}
    reasons = accepted_removals(options.gates, base, checkout.together) if gone and options.gates else {}
    for path in (path for path, name in gone.items() if path.exists() and name not in reasons):
        load_suite(path)  # Says why it is a suite no more.
    is_gated = bool(options.gates or options.more_gates)
    return [Removal(name, str(path), is_gated, reasons.get(name)) for path, name in gone.items()]


def _unread(paths: Sequence[Path], group: Group) -> list[str]:
    """Files of the folders that hold cases, but name no agent and are part of no suite."""
    read = {file.resolve() for suite in group.suites.values() for file in (suite.path, *suite.files)}
    files = (file for path in paths if path.is_dir() for file in data_files(path))
    return [str(file) for file in files if file.resolve() not in read and has_cases(file)]


def _carry_out(
    paths: Sequence[Path], checkouts: Sequence[Checkout], role: str, job: Job, removals: Sequence[Removal] = ()
) -> CombinedVerdict:
    group, options = checkouts[0].group, checkouts[0].options
    assert group
    with open_store(options.db, create=True) as store:  # So that the suites do not race to make it.
        if options.resume and not any(single.stopped_early(store, each, role) for each in checkouts):
            raise UsageError(single.NOTHING_TO_RESUME)
    # A plain run works in the user's own files, which nothing watches.
    verdicts = {} if role == "run" else side_by_side(group, checkouts, job)
    verdicts |= in_turn(group, [each for each in checkouts if each not in verdicts], job)
    # Trials that were given up were paid for too.
    costs = [budget.spent_usd for budget in group.budgets if budget.spent_usd is not None]
    combined = combine([verdicts[each] for each in checkouts], removals, _unread(paths, group))
    trials = sum(budget.trials for budget in group.budgets)
    return msgspec.structs.replace(combined, trials=trials, spent_usd=sum(costs) if costs else None)
