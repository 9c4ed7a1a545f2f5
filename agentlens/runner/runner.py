"""Starts sides, and carries out the planner's steps on them: runs, scores and records each trial."""

import asyncio
import logging
import math
import resource
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import count, groupby, islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
from msgspec.structs import replace

from agentlens.core.errors import AgentLensError, DeadBase, NoVerdict, UsageError
from agentlens.core.metrics import summarize
from agentlens.core.preloading import import_meanwhile
from agentlens.core.records import Experiment, Finished, ModelCalls, Score, Spend, Trace, Trial, commonest
from agentlens.core.trajectories import Trajectories
from agentlens.evaluators.base import Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.replays import Replay, Replays, new_name
from agentlens.runner.agents import make_agent
from agentlens.runner.agents.base import Agent, Attempt, LoadFailure, RunAlone
from agentlens.runner.batches import BatchSize, Ran, RunsBatches
from agentlens.runner.budget import Budget
from agentlens.runner.conversation import converse
from agentlens.runner.model_use import ModelUse, model_to_swap, require_model_for_outputs
from agentlens.runner.repeats import Repeats
from agentlens.runner.retrieval import UncalledRetrievers
from agentlens.runner.rounds import Pace, Schedule, in_pairs, in_rounds, interleave
from agentlens.runner.scorer import Scorer, TrialServices
from agentlens.runner.sight import Sight, trusted
from agentlens.runner.starting_state import StartingStates
from agentlens.runner.written import Written
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment
from agentlens.sides.likeness import Likeness
from agentlens.sides.side import Side, working_tree
from agentlens.sides.state import open_state
from agentlens.stats.arrays import Ints, Mask
from agentlens.suite.fingerprint import situation_fingerprint
from agentlens.suite.model import Case
from agentlens.worker.unseen import NO_CALL_SEEN

Commit = Callable[[Sequence[Finished]], None]

RETRY_DELAYS_S = (0.5, 2.0)
_FRESH = ("look", "confirm", "control", "blame")
"""The purposes whose trials share no answer with the other side, and take none from a cassette or the cache."""
_REPLAYING = ("screen", "solo", "blame")
_TRAJECTORIES_PER_COMMIT = 200
_COMMIT_DELAY_S = 0.02
"""Trials that finish this close together share a commit."""
_UNSCORED_IN_A_ROW = 20
"""Past this the cause is not passing, and more runs would only cost money."""
_OPEN_FILES = 10_240
"""A trial in flight takes several, and macOS starts a process with 256. This is the most that it grants."""

_log = logging.getLogger(__name__)


class CannotLoad(UsageError):
    """The user's own agent or evaluators."""


def open_gateway(checkout: Checkout) -> aclosing[Gateway]:
    if getattr(checkout.suite.subject.agent, "prompt", None):
        import_meanwhile("agentlens.gateway.upstream")  # Half of that is OpenSSL's work, which needs no GIL.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))
    case_ids = [case.id for case in checkout.cases]
    return aclosing(Gateway(checkout.suite, case_ids, checkout.options, checkout.env, checkout.secrets))


@asynccontextmanager
async def open_runner(candidate: Side, commit: Commit = lambda trials: None) -> AsyncIterator["Runner"]:
    """With the suite's evaluators loaded from `candidate`, and no agent started yet."""
    checkout = candidate.checkout
    async with open_gateway(checkout) as gateway, AsyncExitStack() as stack:
        budget = Budget(checkout.options, checkout.group.budgets if checkout.group else [])
        parts = checkout, gateway, Scorer(checkout, gateway), stack, checkout.cases, budget, commit
        runner: Runner = (checkout.options.make_runner or Runner)(*parts)
        try:
            await runner.prepare(candidate)
            yield runner
        except AgentLensError as error:  # It may quote an installer's or the agent's output.
            if (task := asyncio.current_task()) and task.cancelling():  # Ctrl-C reached a program that we waited for.
                raise asyncio.CancelledError from None
            error.args = (checkout.secrets.hide(str(error)),)
            raise


def _is_prompt(side: Side) -> bool:
    return bool(getattr(side.subject.agent, "prompt", None))


def _is_service(side: Side) -> bool:
    return bool(getattr(side.subject.agent, "http", None))


def _first_of(failure: BaseException) -> BaseException:
    return _first_of(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure


class _Pair:
    """The trials of one case and repetition that are still to finish."""

    def __init__(self, sides: int) -> None:
        self.sides = self.left = sides
        self.waiting: tuple[Side, Trace, TrialServices] | None = None
        """A finished run whose checks need the other side's."""


class _Due(msgspec.Struct):
    """A trial that is still to be scored."""

    side: Side
    case: int
    repetition: int
    round: int
    pair: _Pair
    place: int
    """In its pair."""
    fresh: bool
    replays: bool
    ran: Ran | None = None


@dataclass
class Runner:
    checkout: Checkout
    gateway: Gateway
    scorer: Scorer
    stack: AsyncExitStack
    """Holds what must be closed when the command ends."""
    cases: Sequence[Case]
    budget: Budget
    commit: Commit
    agents: dict[Side, Agent] = field(default_factory=dict)
    slots: asyncio.Semaphore | None = None
    """Shared by runners that overlap: the next takes each slot over once this one has no trial left to start."""
    likeness: Likeness = field(default_factory=Likeness)
    repeats: Repeats = field(default_factory=Repeats)
    sight: Sight = field(default_factory=Sight)
    model_use: ModelUse = field(default_factory=ModelUse)
    one_at_a_time: bool = False
    trajectories: Trajectories | None = None
    """Without it, none is kept or replayed."""
    replays: bool = False
    remembered: set[str] = field(default_factory=set)
    """The names to prefer, where several trials got a trajectory's answers."""
    began: float = field(default_factory=time.time)
    written: dict[Side, Written] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._environments: dict[Path | None, Environment] = {}
        self._built: set[Path | None] = set()
        self._finished: list[Finished] = []
        self._has_finished = asyncio.Event()
        self._unscored_in_a_row = 0
        self._batch_size = BatchSize()
        self._stored: Replays | None = None
        self._undecided: list[tuple[Side, int, Trial, Trace, TrialServices]] = []
        self._retrievers, self._starting_states = UncalledRetrievers(self.checkout.suite), StartingStates()
        """Trials that made no call in sight, and whose checks wait for what the others show."""

    @property
    def spend(self) -> Spend:
        budget, calls = self.budget, msgspec.convert(self.gateway.broker.counts, ModelCalls)
        found = self.stored.findings if self.stored else None
        oldest = found and found.oldest_answer and datetime.fromtimestamp(found.oldest_answer, UTC)
        return Spend(
            budget.trials,
            budget.spent_usd,
            calls,
            budget.replayed,
            oldest.isoformat(timespec="seconds") if oldest else None,
            commonest(found.differences.values()) if found else None,
        )

    @property
    def stored(self) -> Replays | None:
        if self._stored is None and self.trajectories and not self.checkout.options.cassette:
            self._stored = Replays(self.trajectories, self.checkout.secrets, self.began)
        return self._stored

    def may_replay(self, purpose: str) -> bool:
        return self.replays and purpose in _REPLAYING and self.stored is not None

    async def prepare(self, candidate: Side) -> None:
        # Checks are the same for both sides, so they may read the checkout's ignored files, unless they need a build.
        needs_tree = self.checkout.options.install or candidate.subject.build or candidate.tree is None
        home = candidate if needs_tree else working_tree(self.checkout)
        environment = self._environment(home) if self.scorer.functions else None
        self._close_later(self.scorer)
        try:
            await self.scorer.start(environment)
        except LoadFailure as failure:
            raise self._cannot_load("evaluators", failure) from None

    async def start(self, side: Side) -> None:
        """Raises DeadBase for a base, and CannotLoad for any other side."""
        _log.info("Starting the %s: %s", side.name, side.experiment.agent)
        try:
            if collector := side.take_collector():
                side.environment, side.state = collector.environment, collector.state
            else:
                await self._make_runnable(side)
            require_model_for_outputs(side, self.gateway)
            self.written[side] = Written(side)
            self.agents[side] = make_agent(side, self.gateway)
            self._close_later(self.agents[side])
            side.experiment.environment |= await self.agents[side].start()
        except DeadBase as error:
            raise DeadBase(self.checkout.secrets.hide(str(error))) from None
        except LoadFailure as failure:
            self.agents.pop(side, None)
            self.likeness.require([side], [str(failure)])
            if side.is_base:
                raise DeadBase(
                    self.checkout.secrets.hide(f"it cannot load `{side.subject.label}`: {failure}")
                ) from None
            raise self._cannot_load(f"agent `{side.subject.label}`", failure) from None

    @asynccontextmanager
    async def started(self, side: Side) -> AsyncIterator[None]:
        """As `start`, for a side that has a tree to itself, and that ends before the command does."""
        async with AsyncExitStack() as own:
            own.callback(self._forget, side)
            lasting, self.stack = self.stack, own
            try:
                await self.start(side)
            finally:
                self.stack = lasting
            yield

    def _forget(self, side: Side) -> None:
        self.agents.pop(side, None)
        self.written.pop(side, None)
        self._environments.pop(side.tree, None)
        self._built.discard(side.tree)

    async def _make_runnable(self, side: Side) -> None:
        side.environment = self._environment(side)
        side.state = self.stack.enter_context(
            open_state(side.environment, self.checkout.env, self.checkout.shared_files)
        )
        if side.subject.build and side.tree not in self._built:
            from agentlens.runner.agents.programs import Launcher

            await Launcher(side, self.gateway).build(side.subject.build)
            self._built.add(side.tree)

    def _environment(self, side: Side) -> Environment:
        if side.tree not in self._environments:
            self._environments[side.tree] = self.stack.enter_context(side.open_environment())
        return self._environments[side.tree]

    def _cannot_load(self, what: str, failure: LoadFailure) -> CannotLoad:
        return CannotLoad(f"{self.checkout.relative(self.checkout.suite.path)}: cannot load the {what}: {failure}")

    def _close_later(self, opened: Agent | Scorer) -> None:
        async def close(failure: object, *_: object) -> None:
            await opened.close(gracefully=failure is None)

        self.stack.push_async_exit(close)

    async def run(self, purpose: str, wanted: Mapping[Side, Ints], alone: Mask | None = None) -> None:
        """Bring each side's cases to the depth given, as far as the budget allows."""
        if schedule := interleave(wanted):
            _log.info("%s: %d trials", purpose, len(schedule))
            if progress := self.checkout.options.progress:
                progress.begin(purpose, len(schedule))
            await self.within_budget(self._run_rounds(purpose, schedule, alone))
            if self.model_use.misuse:
                raise UsageError(self.model_use.misuse)
            if not self.budget.stopped:
                self.model_use.require(self.agents)

    async def _run_rounds(self, purpose: str, schedule: Schedule, alone: Mask | None) -> None:
        sides = list({side: None for side, _, _ in schedule})
        if all(map(_is_prompt, sides)):
            await self.carry_out(purpose, schedule, Pace.OVERLAPPING)
            return
        apart = np.full(len(self.cases), True) if self.one_at_a_time else alone
        together = schedule if apart is None else [trial for trial in schedule if not apart[trial[1]]]
        waiting = deque((each, Pace.TOGETHER) for each in in_rounds(together))
        if apart is not None:
            waiting += ((pair, Pace.ALONE) for pair in in_pairs(trial for trial in schedule if apart[trial[1]]))
        while waiting and not self.budget.stopped:
            trials, pace = waiting.popleft()
            await self.start_afresh(trials, is_continuing=purpose == "screen" and pace is Pace.TOGETHER)
            # An agent that leaves nothing on disk needs no pause between rounds, only new processes.
            while pace is not Pace.ALONE and waiting and waiting[0][1] is Pace.TOGETHER and self.may_overlap(sides):
                trials, pace = trials + waiting.popleft()[0], Pace.OVERLAPPING
            await self.carry_out(purpose, trials, pace)
            await self.require_likeness()

    async def require_likeness(self) -> None:
        try:
            self.likeness.require(list(self.agents))
        except NoVerdict:  # A file that seems to be missing may be one that the agent writes when it exits.
            await asyncio.gather(*(agent.end_round() for agent in self.agents.values()))
            self.likeness.require(list(self.agents))

    def may_overlap(self, sides: Sequence[Side]) -> bool:
        return all(side.state.leaves_files is False and not _is_service(side) for side in sides)

    async def start_afresh(self, schedule: Schedule, is_continuing: bool = False) -> None:
        """New processes, and files as they were. If `is_continuing`, only where a case would otherwise run twice."""
        cases = {case for _, case, _ in schedule}

        async def renew(side: Side) -> None:
            state = side.state
            if state.cases_run and not (is_continuing and state.cases_run.isdisjoint(cases)):
                await self.agents[side].end_round()
                state.restore()
                state.cases_run.clear()
            state.cases_run |= cases

        await asyncio.gather(*map(renew, {side for side, _, _ in schedule}))

    async def rescore(self, stored: Iterator[tuple[Case, Trial]], into: Experiment) -> None:
        """Apply today's checks to trials that have already run."""

        async def work() -> None:
            for case, old in stored:
                if not self.budget.admit(runs=0):
                    return
                services = TrialServices(self.scorer, CallLog(case.id, old.repetition, "base"))
                trial = await self._score(case, old.trace, services)
                self._store((into.id, trial, summarize(trial)))
                await asyncio.sleep(0)  # Quick checks never wait, and the commits must still get their turn.

        await self.within_budget(asyncio.gather(*(work() for _ in range(self.checkout.suite.concurrency))))

    async def within_budget(self, work: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(self.budget.seconds_left()), asyncio.TaskGroup() as tasks:
                committer = tasks.create_task(self._keep_committing())
                # In a task of its own: on Python 3.11, a task whose group failed looks cancelled ever after.
                await asyncio.ensure_future(work)
                committer.cancel()
        except TimeoutError:
            self.budget.out_of_time()
        except ExceptionGroup as failures:
            raise _first_of(failures) from None
        finally:
            self._commit()
            if self.stored:
                self.stored.save()

    async def carry_out(self, purpose: str, schedule: Schedule, pace: Pace) -> None:
        """Here, on this machine."""

        def trials() -> Iterator[_Due]:
            for (case, repetition), entries in groupby(schedule, key=itemgetter(1, 2)):
                sides = list(map(itemgetter(0), entries))
                pair, round = _Pair(len(sides)), repetition * (pace is Pace.OVERLAPPING)
                for place, side in enumerate(sides):
                    yield _Due(side, case, repetition, round, pair, place, purpose in _FRESH, replays)

        async def fill_slot(queue: Iterator[_Due], left_over: list[_Due]) -> None:
            async with self.slots or nullcontext():
                await self._work_through(queue, left_over, may_batch)

        replays, may_batch = self.may_replay(purpose), pace is not Pace.ALONE and self._may_batch
        queue, waiting = trials(), len(schedule)
        while waiting and not self.budget.stopped:
            left_over: list[_Due] = []
            async with asyncio.TaskGroup() as tasks:
                for _ in range(1 if pace is Pace.ALONE else min(self.checkout.suite.concurrency, waiting)):
                    tasks.create_task(fill_slot(queue, left_over))
            queue, waiting = iter(sorted(left_over, key=attrgetter("repetition", "case", "place"))), len(left_over)
        while self._undecided:
            side, index, trial, trace, services = self._undecided.pop()
            if self._retrievers.put_in_doubt(self.cases[index], trace):
                trial = self._retrievers.unscored(trial)
            elif NO_CALL_SEEN in (trial.unscored or "") and self.sight.would_have_seen(side.name, trial.case):
                trial = await self._score(self.cases[index], trusted(trace), services, trial.scores)
            self.keep(side, index, trial)

    async def _score(self, case: Case, trace: Trace, services: TrialServices, known: Sequence[Score] = ()) -> Trial:
        sample = Sample(case.input, trace.output, trace, services, case.expected, case.metadata, files=case.files)
        checks = case.checks
        if self.scorer.needs_rival and not services.rival:
            checks = tuple(each for each in checks if not each.evaluator.needs_rival)
        trial = await score_trial(checks, sample, case.id, services.log.repetition, case.min_score, known)
        if services.outage and trial.passed is False:
            trial = replace(trial, passed=None, score=None, unscored=services.outage)
        if situation := situation_fingerprint(case):
            trial = replace(trial, situation=situation)
        self.gateway.broker.end_trial(services.log)
        self.budget.spend(services.log.spent_usd or None)
        # Secrets are masked only after scoring, so that a check can catch an agent that leaks one.
        hidden = self.checkout.secrets.hide(trial)
        return trial if hidden is trial else replace(hidden, case=case.id)

    @property
    def _may_batch(self) -> bool:
        """Not where a limit is kept trial by trial, or where a check waits, or may look at what a trial just left."""
        options = self.budget.options
        is_limited = options.max_trials is not None or options.max_cost is not None or self.budget.only_replays
        agents_can = all(getattr(agent, "runs_batches", False) for agent in self.agents.values())
        return agents_can and not (is_limited or self.scorer.reaches_outside)

    async def _work_through(self, queue: Iterator[_Due], left_over: list[_Due], may_batch: bool) -> None:
        """`left_over` gets the trials of a batch that was cut short, so that all slots can share them."""
        broker = self.gateway.broker
        while batch := list(islice(queue, self._batch_size.trials if may_batch else 1)):
            if len(batch) > 1 and self.budget.admit(runs=0):
                await self._run_batch(batch)
                left_over += (due for due in batch if not due.ran)
                batch = [due for due in batch if due.ran]
            for due in batch:
                may_be_free = self._may_be_free(due)
                if not self.budget.admit(may_be_free=may_be_free):
                    return
                await self._run_trial(due, may_be_free)
                due.pair.left -= 1
                if not due.pair.left:
                    broker.end_pair(self.cases[due.case].id, due.repetition)
                if broker.out_of_money:
                    self.budget.stopped = self.checkout.secrets.hide(
                        f"the provider's quota is used up ({broker.out_of_money})"
                    )

    async def _run_batch(self, batch: Sequence[_Due]) -> None:
        """One part at a time, so that it takes one slot, and each pair runs in its own order."""
        parts = defaultdict[tuple[int, int, Side], list[_Due]](list)
        for due in batch:
            parts[due.round, due.place, due.side].append(due)
        for (_, _, side), part in sorted(parts.items(), key=lambda each: each[0][:2]):
            attempts = [self._attempt(due, self._may_be_free(due)) for due in part]
            traces = await cast(RunsBatches, self.agents[side]).run_batch(attempts)
            for due, attempt, trace in zip(part, attempts, traces, strict=False):
                due.ran = Ran(attempt, trace)
            if len(traces) < len(part):
                return

    def _may_be_free(self, due: _Due) -> bool:
        return due.replays and (self.budget.options.max_trials is None or self.has_stored(due.side, due.case))

    def has_stored(self, side: Side, index: int) -> bool:
        return bool(self.stored and self.stored.unused(side.name, self.cases[index].id))

    def _attempt(self, due: _Due, may_be_free: bool, number: int = 0, alone: bool = False) -> Attempt:
        side, case = due.side, self.cases[due.case]
        log = CallLog(case.id, due.repetition, side.name, due.fresh, due.pair.sides > 1, case.faults)
        log.model = model_to_swap(side, self.agents[side])
        if stored := self.stored:
            pay = self.budget.pay if may_be_free and not number else None
            is_written = partial(self.written[side].holds, case)
            log.replay = Replay(stored, case.id, side.name, due.replays, is_written, pay, self.remembered)
        return Attempt(case, log, alone, due.round, number)

    def _settle(self, attempt: Attempt, trace: Trace) -> Trace | None:
        """Charges the attempt, and names its trajectory. None if the budget has refused it."""
        log, replay = attempt.log, attempt.log.replay
        is_free = bool(replay and replay.is_whole and not trace.unseen)
        if replay and not is_free and not replay.go_live():
            return None
        self.budget.charge(trace, math.inf if is_free else log.saved_usd)
        if replay and is_free:
            self.budget.count_replayed(1, was_unpaid=replay.pay is not None)
            return replace(trace, trajectory=replay.source_name(), replays_left=replay.count_left())
        if (replay and replay.has_calls) or (log.calls and any(it.source != "replayed" for it in log.calls)):
            return replace(trace, trajectory=new_name(), replays_left=replay.count_left() if replay else 0)
        return trace

    async def _run_trial(self, due: _Due, may_be_free: bool) -> None:
        """A fault is not the agent's, so the trial gets further chances."""
        side, broker, delays, alone = due.side, self.gateway.broker, list(RETRY_DELAYS_S), False
        for number in count():
            ran, due.ran = due.ran, None
            attempt = ran.attempt if ran else self._attempt(due, may_be_free, number, alone)
            case, replay = attempt.case, attempt.log.replay
            aside = CallLog(case.id, due.repetition, side.name, due.fresh, due.pair.sides > 1, replay=replay)
            base_start = await self._starting_states.on_base(side, attempt, self.agents)
            try:
                async with ran or self.agents[side].slot(attempt) as slot:
                    trace = await converse(attempt, slot, self.scorer, aside)
                    if attempt.log.misuse:
                        self.budget.stopped = self.model_use.misuse = self.checkout.secrets.hide(attempt.log.misuse)
                        return
                    if (settled := self._settle(attempt, trace)) is None:
                        return
                    trace, aside.replay = settled, None  # The judges' calls are no part of the trajectory.
                    is_hopeless = attempt.log.miss or broker.out_of_money or broker.reuse.is_offline
                    if trace.fault is None or is_hopeless or not delays or not self.budget.admit():
                        if trace.fault is None:
                            broker.end_trial(attempt.log)
                        outage = next(iter(attempt.log.unanswered.values()), None)
                        services = TrialServices(self.scorer, aside, slot, outage=outage, replay=replay)
                        if replay and (outage or aside.unanswered or trace.unseen or trace.timed_out):
                            replay.recorder.is_sound = False
                        trace = self.repeats.checked(side.name, case.id, trace)
                        self._batch_size.notice(trace)
                        if base_start:
                            trace = base_start.compared(trace)
                        await self._conclude(side, due.case, due.pair, trace, services)
                        return
            except RunAlone:
                self.budget.spend(attempt.log.spent_usd or None)
                if (replay and not replay.go_live()) or not self.budget.admit():
                    return
                alone = True
            else:
                await asyncio.sleep(delays.pop(0))
            if replay:
                replay.abandon()

    async def _conclude(self, side: Side, index: int, pair: _Pair, trace: Trace, services: TrialServices) -> None:
        case = self.cases[index]
        if self.scorer.needs_rival and pair.sides > 1 and any(check.evaluator.needs_rival for check in case.checks):
            if pair.waiting is None:
                services.slot, pair.waiting = None, (side, trace, services)
                return
            other_side, services.rival, other_services = pair.waiting
            other_services.rival = trace
            await self._score_and_keep(other_side, index, services.rival, other_services)
        await self._score_and_keep(side, index, trace, services)

    async def _score_and_keep(self, side: Side, index: int, trace: Trace, services: TrialServices) -> None:
        trial = await self._score(self.cases[index], trace, services)
        self.sight.notice(side.name, trial.case, trace)
        self._retrievers.notice(trace)
        if services.replay and trace.trajectory and not trial.unscored:
            services.replay.keep(trace.trajectory)
        is_unseen = trace.unseen == NO_CALL_SEEN and NO_CALL_SEEN in (trial.unscored or "")
        if is_unseen or self._retrievers.put_in_doubt(self.cases[index], trace):
            log = CallLog(trial.case, trial.repetition, side.name)
            later = TrialServices(self.scorer, log, rival=services.rival, outage=services.outage)
            self._undecided.append((side, index, trial, trace, later))
        else:
            self.keep(side, index, trial)

    def keep(self, side: Side, index: int, trial: Trial) -> None:
        summary = summarize(trial)
        self.model_use.notice(side, trial.trace)
        side.observations.add(index, trial.repetition, trial.passed, summary)
        _log.debug("%s, repetition %d, %s: %s", trial.case, trial.repetition + 1, side.name, trial.outcome)
        self._unscored_in_a_row = self._unscored_in_a_row + 1 if trial.unscored else 0
        if self._unscored_in_a_row >= _UNSCORED_IN_A_ROW:
            self.budget.stopped = f"{_UNSCORED_IN_A_ROW} trials in a row could not be scored ({trial.unscored})"
        self._store((side.experiment.id, trial, summary))
        if progress := self.checkout.options.progress:
            progress.advance()

    def _store(self, finished: Finished) -> None:
        self._finished.append(finished)
        self._has_finished.set()

    async def _keep_committing(self) -> None:
        while await self._has_finished.wait():
            self._has_finished.clear()
            self._commit()
            await asyncio.sleep(_COMMIT_DELAY_S)

    def _commit(self) -> None:
        finished, self._finished = self._finished, []
        self.commit(finished)
        if self.stored and len(self.stored.findings.new) >= _TRAJECTORIES_PER_COMMIT:
            self.stored.save()
