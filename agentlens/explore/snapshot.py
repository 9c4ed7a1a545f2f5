"""`snapshot`: run each case a few times, and keep what never changed as its checks."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, structs

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.records import Finished, Trace, Trial
from agentlens.core.values import encode_written
from agentlens.evaluators.base import Check
from agentlens.evaluators.budgets import NoError
from agentlens.explore.stable_checks import stable_checks
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import working_tree
from agentlens.stats.observations import Observations
from agentlens.suite.model import Case
from agentlens.suite.parsing.documents import read_top_mapping

_RUNS = 5
_RUNS_IF_VARYING = 10
"""What an agent does two times in three holds in five runs by luck 13% of the time, and in ten 2%."""
_COPIED = ("tags", "group", "metadata", "files", "mocks", "faults", "turns", "user")


class Snapshot(NamedTuple):
    parent: Path
    """The suite whose agent runs the cases."""
    cases: list[dict[str, Any]]
    left_out: dict[str, str]
    runs: int


def take_snapshot(suite: Path, out: Path, runs: int | None, options: Options) -> Snapshot:
    checkout = Checkout(suite, replace(options, fresh=True))
    if any(getattr(checkout.suite.subject.agent, kind, None) for kind in ("pytest", "junit")):
        raise UsageError("Tests have no tool calls or outputs to take a snapshot of. Use another kind of agent.")
    if out.resolve() in checkout.suite.files:
        raise UsageError(f"{out} is a part of the suite. Name another file.")
    trials = asyncio.run(_run(checkout, runs))
    uses_tools = any(trial.trace.tool_calls for each in trials.values() for trial in each)
    cases, left_out = [], {}
    for case in checkout.cases:
        if problem := _problem_with(case, trials[case.id]):
            left_out[case.id] = problem
        elif checks := stable_checks(
            [trial.trace for trial in trials[case.id]], checkout.suite.side_effects, uses_tools
        ):
            cases.append(_entry(case, checks))
        else:
            left_out[case.id] = "no tool call, field or figure was the same in every run"
    if not cases:
        case_id, reason = next(iter(left_out.items()))
        raise NoVerdict(f"No case gave a check, so nothing was written. The first, {case_id}: {reason}")
    path = checkout.suite.path
    extended = read_top_mapping(path, "")[0].get("extends")  # A suite that extends another cannot be extended.
    return Snapshot(path.parent / extended if extended else path, cases, left_out, max(map(len, trials.values())))


async def _run(checkout: Checkout, runs: int | None) -> dict[str, list[Trial]]:
    # The cases' own checks are not needed here, and a judge would cost money.
    cases = [structs.replace(case, checks=(Check("no_error", NoError()),), expected=UNSET) for case in checkout.cases]
    side, trials = working_tree(checkout), defaultdict[str, list[Trial]](list)

    def keep(finished: Sequence[Finished]) -> None:
        for _, trial, _ in finished:
            trials[trial.case].append(trial)

    async with open_runner(side, keep) as opened:
        await opened.start(side)
        runner = replace(opened, cases=cases)
        side.observations = Observations(side.experiment, len(cases))
        await runner.run("screen", {side: np.full(len(cases), runs or _RUNS)})
        if runs is None and any(_varies([trial.trace for trial in each]) for each in trials.values()):
            await runner.run("screen", {side: np.full(len(cases), _RUNS_IF_VARYING)})
    if runner.budget.stopped:
        raise NoVerdict(f"The runs stopped early, so nothing was written: {runner.budget.stopped}.")
    return trials


def _varies(traces: Sequence[Trace]) -> bool:
    acts = [(trace.output, [(call.name, call.arguments) for call in trace.tool_calls]) for trace in traces]
    return any(each != acts[0] for each in acts)


def _problem_with(case: Case, trials: Sequence[Trial]) -> str | None:
    if case.expected_failure:
        return "it is known to fail"
    causes = [trial.unscored or trial.trace.error for trial in trials if not trial.passed]
    return f"{len(causes)} of {len(trials)} runs did not finish: {causes[0]}" if causes else None


def _entry(case: Case, checks: list[dict[str, Any]]) -> dict[str, Any]:
    entry = {"id": case.id, "input": case.input, **{key: value for key in _COPIED if (value := getattr(case, key))}}
    written: dict[str, Any] = msgspec.to_builtins({**entry, "evaluators": checks}, enc_hook=encode_written)
    if case.mocks:
        written["mocks"] = {
            tool: [{"raises": mock["raises"]} if mock["raises"] else {"returns": mock["returns"]} for mock in mocks]
            for tool, mocks in written["mocks"].items()
        }
    return written
