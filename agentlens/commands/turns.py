"""When each of several suites runs: side by side where that is safe, and otherwise in turn."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from agentlens.commands.reports import failure_message
from agentlens.core.errors import AgentLensError
from agentlens.runner.runner import Runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.group import Group
from agentlens.sides.side import Side
from agentlens.sides.worktree import CannotCheckOut
from agentlens.stats.arrays import Ints, Mask
from agentlens.verdict.model import Verdict, no_verdict

Job = Callable[[Checkout], Verdict]

_MOST_AT_ONCE = 5
_LEAST_PAUSE_S = 0.2


class _RunnerAmongOthers(Runner):
    """A case that runs alone, to show whether trials get in each other's way, must have no other suite beside it."""

    async def run(self, purpose: str, wanted: Mapping[Side, Ints], alone: Mask | None = None) -> None:
        assert self.checkout.group
        is_alone = self.one_at_a_time or (alone is not None and any(depth[alone].any() for depth in wanted.values()))
        async with self.checkout.group.turn(is_alone):
            await super().run(purpose, wanted, alone)


def in_turn(group: Group, checkouts: Sequence[Checkout], job: Job) -> dict[Checkout, Verdict]:
    verdicts = {}
    for checkout in checkouts:
        group.restore_trees()
        verdicts[checkout] = verdict_of(checkout, job)
    return verdicts


def side_by_side(group: Group, checkouts: Sequence[Checkout], job: Job) -> dict[Checkout, Verdict]:
    """Of the suites that may run so, and that end before any agent has written to its tree.

    Each has a thread, so that one suite's git or install holds up no model call of another.
    """
    chosen = list(filter(_may_overlap, checkouts))
    if len(chosen) < 2:
        return {}

    def attempt(checkout: Checkout) -> Verdict | None:
        try:
            return None if group.is_stopped else verdict_of(checkout, job)
        except asyncio.CancelledError:
            return None

    for checkout in chosen:
        checkout.options = replace(checkout.options, make_runner=_RunnerAmongOthers)
    group.is_side_by_side = True
    with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
        try:
            running = {checkout: threads.submit(attempt, checkout) for checkout in chosen}
            pause = _LEAST_PAUSE_S
            while wait(running.values(), pause).not_done:
                began = time.thread_time()
                group.stop_if_written()
                pause = max(_LEAST_PAUSE_S, 10 * (time.thread_time() - began))
        except BaseException:  # Ctrl-C reaches only this thread.
            group.stop()
            raise
    group.is_side_by_side = group.is_stopped = False
    return {checkout: verdict for checkout, future in running.items() if (verdict := future.result())}


def _may_overlap(checkout: Checkout) -> bool:
    """Not if it shows a sign of state outside its trials, or if a limit or a file is for the whole command."""
    suite, options, subject = checkout.suite, checkout.options, checkout.suite.subject
    is_plain = isinstance(subject.agent, str) or bool(subject.agent.prompt or subject.agent.command)
    has_hooks = subject.build or subject.setup or subject.state or subject.teardown
    has_state = has_hooks or suite.shared_files or suite.allow_side_effects
    is_limited = options.concurrency or options.max_trials or options.max_cost or suite.concurrency == 1
    is_shared = options.cassette or options.resume or options.make_runner or not checkout.repository
    return is_plain and not (has_state or is_limited or is_shared)


def verdict_of(checkout: Checkout, job: Job) -> Verdict:
    """One suite's failure leaves the others their verdicts."""
    try:
        return job(checkout)
    except CannotCheckOut:
        raise
    except AgentLensError as error:
        return no_verdict(failure_message(error), error.exit_code, checkout.suite.name)
