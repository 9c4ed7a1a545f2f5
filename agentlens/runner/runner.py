"""Starts sides, and carries out the planner's steps on them: runs, scores and records each trial."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from agentlens.core.errors import AgentLensError, DeadBase, UsageError
from agentlens.core.metrics import summarize
from agentlens.core.records import Experiment, Finished, ModelCalls, Spend, Trace, Trial, Turn
from agentlens.core.values import as_text
from agentlens.evaluators.base import Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents import make_agent
from agentlens.runner.agents.base import Agent, Attempt, History, LoadFailure, RunAlone, Slot
from agentlens.runner.budget import Budget
from agentlens.runner.scorer import Scorer, TrialServices
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment
from agentlens.sides.side import Side
from agentlens.stats.arrays import Ints
from agentlens.suite.fingerprint import situation_fingerprint
from agentlens.suite.model import Case, SimulatedUser

Schedule = Sequence[tuple[Side, int, int]]
"""The side, case and repetition of each trial."""
Commit = Callable[[Sequence[Finished]], None]

RETRY_DELAYS_S = (0.5, 2.0)
_COMMIT_DELAY_S = 0.02
"""Trials that finish this close together share a commit."""
_UNSCORED_IN_A_ROW = 20
"""Past this the cause is not passing, and more runs would only cost money."""
_OPEN_FILES = 10_240
"""A trial in flight takes several, and macOS starts a process with 256. This is the most that it grants."""

_log = logging.getLogger(__name__)
DONE = "[DONE]"
_ROLE = (
    "You are a user who is talking to an assistant. Write only your next message, briefly, as that user would. "
    f"When your goal is met, or clearly will not be, write only {DONE}.\n\nYour goal:\n"
)


class CannotLoad(UsageError):
    """The user's own agent or evaluators."""


def open_gateway(checkout: Checkout) -> aclosing[Gateway]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))
    return aclosing(Gateway(checkout.suite, checkout.cases, checkout.options, checkout.env, checkout.secrets))


@asynccontextmanager
async def open_runner(candidate: Side, commit: Commit = lambda trials: None) -> AsyncIterator["Runner"]:
    """With the suite's evaluators loaded from `candidate`, and no agent started yet."""
    checkout = candidate.checkout
    async with open_gateway(checkout) as gateway, AsyncExitStack() as stack:
        parts = checkout, gateway, Scorer(checkout, gateway), stack, checkout.cases, Budget(checkout.options), commit
        runner: Runner = (checkout.options.make_runner or Runner)(*parts)
        try:
            await runner.prepare(candidate)
            yield runner
        except AgentLensError as error:  # It may quote an installer's or the agent's output.
            if (task := asyncio.current_task()) and task.cancelling():  # Ctrl-C reached a program that we waited for.
                raise asyncio.CancelledError from None
            error.args = (checkout.secrets.hide(str(error)),)
            raise


def interleave(wanted: Mapping[Side, Ints]) -> Schedule:
    """The missing trials: a pair's two together, each side first in every other pair."""
    sides, missing = list(wanted), [side.observations.missing(depth) for side, depth in wanted.items()]
    side = np.concatenate([np.full(len(cases), index) for index, (cases, _) in enumerate(missing)])
    case, repetition = (np.concatenate(column) for column in zip(*missing, strict=True))
    turn = (side + np.unique(case, return_inverse=True)[1] + repetition) % len(wanted)
    order = np.lexsort((turn, case, repetition))
    in_order = (sides[index] for index in side[order].tolist())
    return list(zip(in_order, case[order].tolist(), repetition[order].tolist(), strict=True))


def _first_of(failure: BaseException) -> BaseException:
    return _first_of(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure


class _Pair:
    """The trials of one case and repetition that are still to finish."""

    def __init__(self, sides: int) -> None:
        self.sides = self.left = sides
        self.waiting: tuple[Side, Trace, TrialServices] | None = None
        """A finished run whose checks need the other side's."""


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

    def __post_init__(self) -> None:
        self._environments: dict[Path | None, Environment] = {}
        self._built: set[Path | None] = set()
        self._finished: list[Finished] = []
        self._has_finished = asyncio.Event()
        self._unscored_in_a_row = 0

    @property
    def spend(self) -> Spend:
        return Spend(self.budget.trials, self.budget.spent_usd, msgspec.convert(self.gateway.broker.counts, ModelCalls))

    async def prepare(self, candidate: Side) -> None:
        self._set_up(candidate)
        self._close_later(self.scorer)
        try:
            await self.scorer.start(candidate)
        except LoadFailure as failure:
            raise self._cannot_load("evaluators", failure) from None

    async def start(self, side: Side) -> None:
        """Raises DeadBase for a base, and CannotLoad for any other side."""
        _log.info("Starting the %s: %s", side.name, side.experiment.agent)
        try:
            self._set_up(side)
            if side.subject.build and side.tree not in self._built:
                from agentlens.runner.agents.programs import Launcher

                await Launcher(side, self.gateway).build(side.subject.build)
                self._built.add(side.tree)
            self.agents[side] = make_agent(side, self.gateway)
            self._close_later(self.agents[side])
            side.experiment.environment |= await self.agents[side].start()
        except DeadBase as error:
            raise DeadBase(self.checkout.secrets.hide(str(error))) from None
        except LoadFailure as failure:
            if side.is_base:
                raise DeadBase(
                    self.checkout.secrets.hide(f"it cannot load `{side.subject.label}`: {failure}")
                ) from None
            raise self._cannot_load(f"agent `{side.subject.label}`", failure) from None

    def _set_up(self, side: Side) -> None:
        if side.tree not in self._environments:
            self._environments[side.tree] = self.stack.enter_context(side.open_environment())
        side.environment = self._environments[side.tree]

    def _cannot_load(self, what: str, failure: LoadFailure) -> CannotLoad:
        return CannotLoad(f"{self.checkout.relative(self.checkout.suite.path)}: cannot load the {what}: {failure}")

    def _close_later(self, opened: Agent | Scorer) -> None:
        async def close(failure: object, *_: object) -> None:
            await opened.close(gracefully=failure is None)

        self.stack.push_async_exit(close)

    async def run(self, purpose: str, wanted: Mapping[Side, Ints]) -> None:
        """Bring each side's cases to the depth given, as far as the budget allows."""
        await self.run_schedule(purpose, interleave(wanted))

    async def run_schedule(self, purpose: str, schedule: Schedule) -> None:
        if schedule:
            _log.info("%s: %d trials", purpose, len(schedule))
            if progress := self.checkout.options.progress:
                progress.begin(purpose, len(schedule))
            await self._within_budget(self.carry_out(purpose, schedule))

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

        await self._within_budget(asyncio.gather(*(work() for _ in range(self.checkout.suite.concurrency))))

    async def _within_budget(self, work: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(self.budget.seconds_left()), asyncio.TaskGroup() as tasks:
                committer = tasks.create_task(self._keep_committing())
                await work
                committer.cancel()
        except TimeoutError:
            self.budget.out_of_time()
        except ExceptionGroup as failures:
            raise _first_of(failures) from None
        finally:
            self._commit()

    async def carry_out(self, purpose: str, schedule: Schedule) -> None:
        """Here, on this machine."""

        def trials() -> Iterator[tuple[Side, int, int, _Pair]]:
            for (case, repetition), entries in groupby(schedule, key=lambda entry: entry[1:]):
                sides = [side for side, _, _ in entries]
                pair = _Pair(len(sides))
                yield from ((side, case, repetition, pair) for side in sides)

        queue = trials()

        async def fill_slot() -> None:
            async with self.slots or nullcontext():
                await self._work_through(queue, fresh=purpose == "confirm")

        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(self.checkout.suite.concurrency, len(schedule))):
                tasks.create_task(fill_slot())

    async def _score(self, case: Case, trace: Trace, services: TrialServices) -> Trial:
        sample = Sample(case.input, trace.output, trace, services, case.expected, case.metadata, files=case.files)
        checks = case.checks if services.rival else [each for each in case.checks if not each.evaluator.needs_rival]
        trial = await score_trial(checks, sample, case.id, services.log.repetition, case.min_score)
        if services.outage and trial.passed is False:
            trial = replace(trial, passed=None, score=None, unscored=services.outage)
        if situation := situation_fingerprint(case):
            trial = replace(trial, situation=situation)
        self.gateway.broker.end_trial(services.log)
        self.budget.spend(services.log.spent_usd or None)
        # Secrets are masked only after scoring, so that a check can catch an agent that leaks one.
        hidden = self.checkout.secrets.hide(trial)
        return trial if hidden is trial else replace(hidden, case=case.id)

    async def _work_through(self, queue: Iterator[tuple[Side, int, int, _Pair]], fresh: bool) -> None:
        broker = self.gateway.broker
        for side, index, repetition, pair in queue:
            if not self.budget.admit():
                return
            new_log = partial(CallLog, self.cases[index].id, repetition, side.name, fresh, pair.sides > 1)
            await self._run_trial(side, index, pair, new_log)
            pair.left -= 1
            if not pair.left:
                broker.end_pair(self.cases[index].id, repetition)
            if broker.out_of_money:
                self.budget.stopped = self.checkout.secrets.hide(
                    f"the provider's quota is used up ({broker.out_of_money})"
                )

    async def _run_trial(self, side: Side, index: int, pair: _Pair, new_log: Callable[[], CallLog]) -> None:
        """A fault is not the agent's, so the trial gets further chances."""
        case, broker, delays, alone = self.cases[index], self.gateway.broker, list(RETRY_DELAYS_S), False
        while True:
            attempt, aside = Attempt(case, new_log(), alone), new_log()
            attempt.log.faults = case.faults
            try:
                async with self.agents[side].slot(attempt) as slot:
                    trace = await converse(attempt, slot, self.scorer, aside)
                    self.budget.charge(trace, attempt.log.saved_usd)
                    is_hopeless = attempt.log.miss or broker.out_of_money
                    if trace.fault is None or is_hopeless or not delays or not self.budget.admit():
                        if trace.fault is None:
                            broker.end_trial(attempt.log)
                        outage = next(iter(attempt.log.unanswered.values()), None)
                        services = TrialServices(self.scorer, aside, slot, outage=outage)
                        await self._conclude(side, index, pair, trace, services)
                        return
            except RunAlone:
                self.budget.spend(attempt.log.spent_usd or None)
                if not self.budget.admit():
                    return
                alone = True
            else:
                await asyncio.sleep(delays.pop(0))

    async def _conclude(self, side: Side, index: int, pair: _Pair, trace: Trace, services: TrialServices) -> None:
        case = self.cases[index]
        if pair.sides > 1 and any(check.evaluator.needs_rival for check in case.checks):
            if pair.waiting is None:
                services.slot, pair.waiting = None, (side, trace, services)
                return
            other_side, services.rival, other_services = pair.waiting
            other_services.rival = trace
            self.keep(other_side, index, await self._score(case, services.rival, other_services))
        self.keep(side, index, await self._score(case, trace, services))

    def keep(self, side: Side, index: int, trial: Trial) -> None:
        summary = summarize(trial)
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


async def converse(attempt: Attempt, slot: Slot, scorer: Scorer, aside: CallLog) -> Trace:
    case, log = attempt.case, attempt.log
    if not (case.turns or case.user):
        return await slot.finish(await log.settle(await slot.say(case.input, None)))
    script, turns = [case.input, *case.turns], list[Turn]()
    history: list[dict[str, Any]] = []
    fault = None
    while len(turns) < max(len(script), case.user.max_turns if case.user else 0):
        if len(turns) < len(script):
            message = script[len(turns)]
        else:
            assert case.user
            message = await _next_message(case.user, history, scorer, aside)
            if message is None:
                fault = f"the simulated user failed: {aside.miss or aside.outage or aside.refusal}"
            if message is None or message.strip(" \n.\"'*").endswith(DONE):
                break
        reply = await log.settle(await slot.say(message, history))
        turns.append(Turn(message, reply))
        if reply.error or reply.fault:
            break
        history += [{"role": "user", "content": message}, {"role": "assistant", "content": reply.output}]
    whole = _added_up(turns)
    return await slot.finish(replace(whole, fault=fault) if fault else whole)


async def _next_message(user: SimulatedUser, history: History, scorer: Scorer, log: CallLog) -> str | None:
    # To the model that plays the user, the roles are the other way round.
    flipped = {"user": "assistant", "assistant": "user"}
    messages = [{"role": "system", "content": _ROLE + user.goal}, {"role": "user", "content": "Hello. How can I help?"}]
    messages += [{"role": flipped[each["role"]], "content": as_text(each["content"])} for each in history]
    call = await scorer.gateway.models.complete(user.model or scorer.suite.judge or "", messages, {}, log)
    return call.text if call else None


def _added_up(turns: list[Turn]) -> Trace:
    replies = [turn.reply for turn in turns]

    def total(name: str) -> Any:
        known = [amount for reply in replies if (amount := getattr(reply, name)) is not None]
        # A turn that called no model cost nothing; one whose model has no price makes the whole unknown.
        is_unknown = any(reply.model_calls and getattr(reply, name) is None for reply in replies)
        return sum(known) if known and not is_unknown else None

    metrics = {name for reply in replies for name in reply.metrics}
    return replace(
        replies[-1],
        metrics={name: sum(reply.metrics.get(name, 0) for reply in replies) for name in metrics},
        **{name: total(name) for name in ("steps", "tokens", "cost_usd", "latency_ms")},
        tool_calls=tuple(replace(call, agent=None) for reply in replies for call in reply.tool_calls),
        model_calls=tuple(call for reply in replies for call in reply.model_calls),
        agents=(),
        turns=tuple(
            Turn(turn.message, replace(turn.reply, model_calls=()), len(turn.reply.model_calls)) for turn in turns
        ),
    )
