"""`check` and `run`: the candidate against a base commit, against a stored baseline, or alone."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentlens.commands.gates import gates_for
from agentlens.commands.planning import Sides, finish, follow_plan, solo_of
from agentlens.commands.remembering import Code, begin_sides, name_code
from agentlens.commands.stored_baseline import commit_to_confirm_on, find_baseline, prepare_stored
from agentlens.core.errors import AgentLensError, DeadBase, NoVerdict, UsageError
from agentlens.core.gates import Gates
from agentlens.core.options import Options
from agentlens.core.records import CaseChanges, Experiment, Facts, Mode, Note
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import find_base
from agentlens.sides.repository import Repository
from agentlens.sides.side import Side, at_commit, in_private_copy, working_tree
from agentlens.stats.comparison import Comparison
from agentlens.store import open_store, prepare_to_open
from agentlens.store.comparisons import memory_of, read_comparison
from agentlens.store.history import HISTORY, known_flaky
from agentlens.store.tidying import tidy
from agentlens.suite.load_gates import check_gates_fit
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict

if TYPE_CHECKING:
    from agentlens.store.store import Store

NOTHING_TO_RESUME = "There is nothing to resume: no run of this kind stopped early. Drop --resume."
_WAYS_OUT = (
    "If the base needs git-ignored files, list them under `carry:` in the suite; if it needs other dependencies, use "
    "--install; if it must be built, add `build:`. "
    "If this change repairs a broken base, add `accept: [{baseline: broken}]` to the gates file."
)


def run(suite: Path, options: Options, set_baseline: bool = False) -> Verdict:
    return run_checkout(Checkout(suite, options), set_baseline)


def run_checkout(checkout: Checkout, set_baseline: bool) -> Verdict:
    require_whole_suite(checkout.options, set_baseline)
    with _open_store(checkout) as store:
        candidate = _candidate(store, checkout, "baseline" if set_baseline else "run")
        verdict = _run_and_decide(store, candidate, None)
        if set_baseline:
            verdict = replace(verdict, notes=(*verdict.notes, _mark(store, candidate, verdict)))
        return _kept(store, candidate, verdict)


def require_whole_suite(options: Options, set_baseline: bool) -> None:
    if set_baseline and (options.cases or options.tags or options.shard):
        raise UsageError("A baseline needs the whole suite. Drop --set-baseline, or --case, --tag and --shard.")


def check_checkout(checkout: Checkout, base: str | None, baseline: str | None, may_be_missing: bool) -> Verdict:
    """With `baseline`, `base` is where suspects are confirmed."""
    if baseline is not None and checkout.options.shard:
        raise UsageError("--shard needs a base commit, not a stored baseline. Drop --baseline.")
    with _open_store(checkout) as store:
        candidate, stored = _candidate(store, checkout, "candidate"), None
        facts = candidate.experiment.facts
        if baseline is not None and checkout.compares_outputs:
            facts.notes.append(Note("pairwise_ran_base"))
        elif baseline is not None:
            stored = find_baseline(store, checkout, baseline, may_be_missing, facts.notes)
        if stored and not base:
            facts.base_commit = commit_to_confirm_on(store, checkout, stored, facts.notes)
        else:
            repository = repository_of(checkout)
            facts.base_commit = repository.resolve(base) if base else find_base(repository)
            facts.notes += [] if facts.base_commit else [Note("first_commit")]
        return _kept(store, candidate, _run_and_decide(store, candidate, stored))


def repository_of(checkout: Checkout) -> Repository:
    if checkout.repository is None:
        raise UsageError(f"{checkout.cwd} is not in a git repository, so there is no base. Use `agentlens run`.")
    return checkout.repository


def _kept(store: Store, candidate: Side, verdict: Verdict) -> Verdict:
    experiment = candidate.experiment
    if verdict.error:
        for each in filter(None, (experiment, store.get(experiment.paired_with), store.get(experiment.facts.solo))):
            each.sound = False
            store.update(each)
    store.save_report(experiment, verdict)
    tidy(store, experiment.suite)
    return verdict


def _open_store(checkout: Checkout) -> AbstractContextManager[Store]:
    subject = checkout.suite.subject
    # Starting a program may cost money, so there a bad --db must show first.
    return open_store(
        checkout.options.db, create=True, on_first_use=isinstance(subject.agent, str) and not subject.build
    )


def stopped_early(store: Store, checkout: Checkout, role: str) -> Experiment | None:
    """The suite's last experiment of this kind, if it can be resumed."""
    recent, options = store.experiments(checkout.suite.name, 10 * HISTORY), checkout.options
    alike = (each for each in recent if (each.role, each.shard) == (role, options.shard))
    earlier = next((each for each in alike if options.name in (None, each.name)), None)
    return earlier if earlier and (earlier.facts.stopped or not earlier.complete) else None


def _candidate(store: Store, checkout: Checkout, role: str) -> Side:
    candidate, options = working_tree(checkout), checkout.options
    candidate.cast_as(role, options.name)
    if options.resume:
        if earlier := stopped_early(store, checkout, role):
            candidate.adopt(earlier)
        elif not checkout.group:
            raise UsageError(NOTHING_TO_RESUME)
    before = candidate.experiment.facts
    candidate.experiment.facts = Facts(
        other_cases=len(checkout.chosen) - len(checkout.cases),
        suites=checkout.group.checked if checkout.group else 1,
        notes=[note for note in before.notes if note.kind == "ran_alone"],
        remembered=before.remembered,
        solo=before.solo,
    )
    return candidate


def _run_and_decide(store: Store, candidate: Side, stored: Experiment | None) -> Verdict:
    checkout, facts = candidate.checkout, candidate.experiment.facts
    gates = gates_for(candidate.experiment, stored, checkout.options, checkout.together)
    with ExitStack() as stack:
        if candidate.experiment.role != "run":
            stack.enter_context(in_private_copy(candidate))
        base = _open_base(stack, candidate, stored, gates)
        if base:
            facts.changes = base.changes or CaseChanges()
        elif stored:
            facts.changes = CaseChanges.between(store.cases(stored), checkout.all_records)
        check_gates_fit(checkout.gates, checkout.suite, facts.changes.removed, checkout.together)
        with _discarded_if_disturbed(store, candidate):
            asyncio.run(_run(store, gates, Sides(candidate, base), name_code(candidate, base), stored))
    return decide(read_comparison(store, candidate.experiment, gates))


@contextmanager
def _discarded_if_disturbed(store: Store, candidate: Side) -> Iterator[None]:
    """Trials that may have seen another suite's files are not for --resume or for memory either."""
    try:
        yield
    except (AgentLensError, asyncio.CancelledError):
        group, experiment = candidate.checkout.group, candidate.experiment
        if not (group and group.stop_if_written()):
            raise
        for each in filter(None, map(store.get, (experiment.id, experiment.paired_with, experiment.facts.solo))):
            store.remove(each)
        raise asyncio.CancelledError from None


def _open_base(stack: ExitStack, candidate: Side, stored: Experiment | None, gates: Gates) -> Side | None:
    facts = candidate.experiment.facts
    if facts.base_commit is None:
        return None
    try:
        base = stack.enter_context(at_commit(candidate.checkout, facts.base_commit, may_borrow=True))
    except DeadBase as dead:
        _do_without_base(facts, gates, dead)
        return None
    if base is None:
        facts.notes.append(Note("new_suite"))
        return None
    facts.notes += [Note("suite_borrowed")] if base.is_borrowing else []
    facts.notes += [Note("base_cases_unknown")] if base.changes is None else []
    if base.state_edit and any(entry.state for entry in gates.accept):
        base.state_edit = candidate.checkout.state_edit = base.state_edit._replace(kept=frozenset())
    base.cast_as("recheck" if stored else "baseline")
    if stored:  # --model may be the very change under test, so the base gets the stored baseline's.
        keeps = stored.commit == base.commit or stored.model_override == base.experiment.model_override
        base.use_model(stored.model_override if keeps else None)
    return base


async def _run(store: Store, gates: Gates, sides: Sides, code: Code, stored: Experiment | None) -> None:
    candidate, base, solo = sides.candidate, sides.base, solo_of(sides.candidate)
    checkout, experiment, facts = candidate.checkout, candidate.experiment, candidate.experiment.facts
    if checkout.group:
        checkout.group.let_stop_this_task()
    async with open_runner(candidate, lambda trials: store.add_trials(trials)) as runner:
        asyncio.get_running_loop().call_soon(prepare_to_open)  # Once the agent is loading.
        await runner.start(candidate)
        memory = begin_sides(store, Sides(candidate, base, solo), code, stored)
        runner.trajectories = store.trajectories(checkout.suite.name, checkout.options.cache_max_age)
        before = await prepare_stored(runner, store, stored, facts) if stored else None
        memory = memory_of(before, facts) if before else memory

        async def compare_with(base: Side | None) -> None:
            with_base, without = Mode.SCREENED if memory else Mode.PAIRED, Mode.STORED if stored else Mode.ALONE
            facts.mode, steering = (with_base, memory) if base else (without, None)
            sides = Sides(candidate, base, solo if steering else None)
            runner.replays = bool(memory) and checkout.options.reuses_answers
            runner.remembered = set(memory.trajectories) if memory else set()
            if memory:
                runner.sight.expect_calls(case.id for case in compress(checkout.cases, memory.latest.called_model))
            facts.command = _command(checkout, base)
            flaky = known_flaky(store, checkout.records, stored, experiment) if stored and not base else frozenset()
            comparison = Comparison(
                mode=facts.mode,
                cases=checkout.records,
                gates=gates,
                candidate=candidate.observations,
                base=base.observations if base else None,
                stored=steering.latest if steering else before,
                memory=steering,
                solo=sides.solo,
                known_flaky=flaky,
            )
            await follow_plan(runner, store, comparison, sides)
            if checkout.group and checkout.group.stop_if_written():
                raise asyncio.CancelledError
            facts.notes += [Note("pairwise_left_out")] if checkout.compares_outputs and not base else []
            finish(runner, store, comparison, sides)

        try:
            await compare_with(base)
        except DeadBase as dead:
            assert base
            if base.is_borrowing:  # The agent is as new as the suite.
                facts.notes[facts.notes.index(Note("suite_borrowed"))] = Note("new_suite")
            else:
                _do_without_base(facts, gates, dead)
            experiment.paired_with = None
            runner.agents.pop(base, None)
            await compare_with(None)


def _do_without_base(facts: Facts, gates: Gates, dead: DeadBase) -> None:
    if not any(entry.baseline for entry in gates.accept):
        raise NoVerdict(
            f"The base, {(facts.base_commit or '')[:12]}, does not work: {str(dead).strip()}\n\n{_WAYS_OUT}"
        )
    facts.notes.append(Note("base_accepted_as_broken", cause=str(dead).splitlines()[0]))


def _command(checkout: Checkout, base: Side | None) -> tuple[str, ...]:
    """Runs the same again, from the same folder."""
    words = ["agentlens", "check" if base else "run", os.path.relpath(checkout.suite.path, checkout.cwd)]
    words += ["--base", base.commit[:12]] if base and base.commit else []
    for option in ("model", "install", "cassette"):
        words += [f"--{option}", str(value)] if (value := getattr(checkout.options, option)) else []
    return tuple(map(checkout.secrets.hide, words))


def _mark(store: Store, candidate: Side, verdict: Verdict) -> str:
    if not verdict.passed:
        return "Not marked as the baseline, because the run did not pass."
    store.mark_baseline(candidate.experiment.suite, candidate.experiment)
    return "Marked as the suite's baseline."
