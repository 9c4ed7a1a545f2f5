"""`judge calibrate`: a judge against the user's own labels, and against itself."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, Struct
from msgspec.json import encode
from scipy.stats import binomtest

from agentlens.core.errors import UsageError, did_you_mean
from agentlens.core.options import Options
from agentlens.core.records import Trace, Trial
from agentlens.core.values import encode_written
from agentlens.evaluators.base import Check, Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.gateway.call_log import CallLog
from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.runner import open_gateway
from agentlens.runner.scorer import Scorer, TrialServices
from agentlens.sides.checkout import Checkout
from agentlens.stats.intervals import Interval
from agentlens.store import open_store
from agentlens.suite.parsing.convert import read_struct
from agentlens.suite.parsing.documents import read_json_lines
from agentlens.suite.parsing.problems import Place, Reading
from agentlens.suite.parsing.tables import read_table

_LABELS = {"pass": "true", "passed": "true", "fail": "false", "failed": "false"}


class Agreement(NamedTuple):
    items: int
    accuracy: float
    interval: Interval
    """Wilson's, over items: asking again about one item is no new evidence."""
    kappa: float | None
    false_passes: float | None
    false_failures: float | None
    with_itself: float | None


def agreement(labels: Sequence[bool], verdicts: Sequence[Sequence[bool]]) -> Agreement:
    table = np.array([(label, sum(each), len(each)) for label, each in zip(labels, verdicts, strict=True) if each])
    good, passes, asked = table[:, 0] == 1, table[:, 1], table[:, 2]
    rates, items = passes / asked, len(table)
    accuracy = float(np.where(good, rates, 1 - rates).mean())
    by_chance = good.mean() * rates.mean() + (1 - good.mean()) * (1 - rates.mean())
    wilson = binomtest(round(accuracy * items), items).proportion_ci(method="wilson")
    pairs = (asked * (asked - 1)).sum()
    return Agreement(
        items,
        accuracy,
        Interval(float(wilson.low), float(wilson.high)),
        kappa=float((accuracy - by_chance) / (1 - by_chance)) if by_chance < 1 else None,
        false_passes=float(rates[~good].mean()) if not good.all() else None,
        false_failures=float(1 - rates[good].mean()) if good.any() else None,
        with_itself=float(1 - 2 * (passes * (asked - passes)).sum() / pairs) if pairs else None,
    )


class Labelled(Struct, frozen=True, kw_only=True):
    output: Any
    passed: bool
    input: Any = ""
    expected: Any = UNSET


class _Item(NamedTuple):
    place: str
    """The line of the labels file, or the case that was marked."""
    should_pass: bool
    check: Check
    input: Any
    trace: Trace
    expected: Any
    metadata: Mapping[str, Any] = {}
    files: Mapping[str, str] = {}


class Calibration(NamedTuple):
    check: str
    agreement: Agreement
    unreadable: int
    disagreements: Sequence[tuple[str, bool, str]]
    """The place, its label, and the judge's reason."""


def calibrate(suite: Path, labels: Path | None, name: str | None, repetitions: int, options: Options) -> Calibration:
    """Without `labels`, against the marks that were made in the viewer."""
    checkout = Checkout(suite, options)
    items = _labelled(labels, _judge_in(checkout, name)) if labels else _marked(checkout, name)
    trials = asyncio.run(_ask(checkout, items, repetitions))
    verdicts = [[trial.passed for trial in each if trial.passed is not None] for each in trials]
    if not any(verdicts):
        raise UsageError(f"The judge gave no readable verdict: {trials[0][0].unscored}")
    wrong = [
        (item.place, item.should_pass, dissent.scores[0].reason)
        for item, each in zip(items, trials, strict=True)
        if (dissent := next((trial for trial in each if trial.passed is (not item.should_pass)), None))
    ]
    unreadable = len(items) * repetitions - sum(map(len, verdicts))
    found = agreement([item.should_pass for item in items], verdicts)
    return Calibration(items[0].check.name, found, unreadable, wrong)


def _marked(checkout: Checkout, name: str | None) -> list[_Item]:
    """Each with its own case's judge, as that is written now. A mark on a case whose input has changed is left out."""
    with open_store(checkout.options.db) as store:
        marks = store.marks(checkout.suite.name).all()
    cases, items = {case.id: case for case in checkout.cases}, []
    for judge, should_pass, trial in marks:
        case = cases.get(trial.case)
        if case and name in (None, judge) and _is_same(checkout.secrets.hide(case.input), trial.input):
            shown = case.input, trial.trace, case.expected, case.metadata, case.files
            checks = (check for check in case.checks if check.name == judge and check.evaluator.asks_a_judge)
            items += [_Item(case.id, should_pass, check, *shown) for check in checks]
    names = sorted({item.check.name for item in items})
    if not names:
        raise UsageError(
            f"No verdict of {f'`{name}`' if name else 'a judge'} on today's cases is marked. "
            "Mark some right or wrong in `agentlens view`, or give a file of labels."
        )
    if len(names) > 1:
        raise UsageError(f"Several judges have marks ({', '.join(names)}). Choose one with --check.")
    return items


def _is_same(written: Any, stored: Any) -> bool:
    return len({encode(each, enc_hook=encode_written, order="sorted") for each in (written, stored)}) == 1


def _judge_in(checkout: Checkout, name: str | None) -> Check:
    checks = (check for case in checkout.cases for check in case.checks)
    judges = [each for each in checks if each.evaluator.asks_a_judge and not each.evaluator.needs_rival]
    chosen = [each for each in judges if name in (None, each.name)]
    if not chosen:
        raise UsageError(
            f"The suite has no such `judge` or `rubric` check.{did_you_mean(name or '', (j.name for j in judges))}"
        )
    if any(each != chosen[0] for each in chosen):
        names = ", ".join(sorted({each.name for each in chosen}))
        raise UsageError(f"The suite has several judges ({names}). Choose one with --check, or its case with --case.")
    return chosen[0]


def _labelled(path: Path, check: Check) -> list[_Item]:
    reading = Reading(path)
    items = []
    for entry, place in _entries(path, reading):
        if isinstance(entry, Mapping):
            entry = {key: value for key, value in entry.items() if key in Labelled.__struct_fields__}
            entry["passed"] = _LABELS.get(str(entry.get("passed")).strip().lower(), entry.get("passed"))
        if row := read_struct(Labelled, entry, place):
            trace = Trace(output=row.output)
            items.append(_Item(f"{path}:{place.line}", row.passed, check, row.input, trace, row.expected))
    if not items and not reading.problems.count:
        reading.problems.add(path, 1, "there are no labels; give each row an `output` and whether it `passed`.")
    reading.problems.raise_if_any()
    return items


def _entries(path: Path, reading: Reading) -> Iterator[tuple[Any, Place]]:
    if path.suffix.lower() == ".jsonl":
        yield from read_json_lines(path, reading)
    elif table := read_table(path, ("output", "passed"), reading.problems):
        for row in table.rows:
            cells = {name: cell for name, cell in row.cells.items() if cell or name != "expected"}
            yield cells, Place.on_line(reading, path, row.line)


async def _ask(checkout: Checkout, items: Sequence[_Item], repetitions: int) -> list[list[Trial]]:
    async with open_gateway(checkout) as gateway:
        scorer, limit = Scorer(checkout, gateway), asyncio.Semaphore(checkout.suite.concurrency)
        try:
            await scorer.start(None)
        except LoadFailure as failure:
            raise UsageError(str(failure)) from None

        async def ask(item: _Item, repetition: int) -> Trial:
            services = TrialServices(scorer, CallLog(item.place, repetition, "candidate", fresh=True))
            trace = item.trace
            sample = Sample(item.input, trace.output, trace, services, item.expected, item.metadata, files=item.files)
            async with limit:
                return checkout.secrets.hide(await score_trial([item.check], sample, item.place, repetition))

        asked = (asyncio.gather(*(ask(item, each) for each in range(repetitions))) for item in items)
        return list(map(list, await asyncio.gather(*asked)))
