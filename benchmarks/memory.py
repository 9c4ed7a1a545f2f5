"""The memory benchmark: python -m benchmarks.memory [PULL_REQUESTS_PER_CELL]. Exits 1 if a target is missed."""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import NamedTuple

import numpy as np

from agentlens.stats.planner import plan
from benchmarks.gates import table
from benchmarks.pull_requests import REAL, change, check

# Drawn once from a seed, and first run after the planner's bounds had been set.
_DRAWN = np.random.default_rng(20270105)
UNTUNED = {
    "80 mostly right": np.append(np.sort(_DRAWN.beta(2.0, 0.3, 79)), 1),
    "30 split": np.append(np.sort(_DRAWN.beta(0.35, 0.25, 29)), 1),
}
PROFILES = REAL | UNTUNED
WRONG_MEMORY = ("the provider drifted", "main broke a case", "memory of an outage", "memory of half an outage")


class Cell(NamedTuple):
    scenario: str = "unchanged"
    memory: str = "sound"
    touched: float = 1
    """The share of the cases whose requests the change alters."""
    stored: int = 20
    repetitions: int = 1


class Result(NamedTuple):
    blocked: float
    named: float
    runs: float
    no_verdict: float
    repeated_runs: float
    """What the planner asks for when it is given the finished comparison again."""


CELLS = {
    "Every prompt changed": Cell(),
    "A fifth of the cases touched": Cell(touched=0.2),
    "A refactor": Cell(touched=0),
    "Every prompt changed, 5 stored trials": Cell(stored=5),
    "One break": Cell("break 1"),
    "0.8 to 0": Cell("0.8 to 0"),
    "A fade": Cell("fade"),
    "1 to 0.5, 3 repetitions": Cell("1 to 0.5", repetitions=3),
    **{f"Unchanged; {memory}": Cell(memory=memory) for memory in WRONG_MEMORY},
    **{f"One break; {memory}": Cell("break 1", memory) for memory in WRONG_MEMORY},
}


def measure(cell: Cell, profile: str, count: int) -> Result:
    generator = np.random.default_rng(zlib.crc32(repr((*cell, profile)).encode()))
    remembered, outcomes = change(PROFILES[profile], cell.scenario)[0], []
    now = remembered.copy()
    if cell.memory == "the provider drifted":
        now[:-1] *= 1 - 0.1 * len(now) / now[:-1].sum()
    elif cell.memory == "main broke a case":
        now[-2] = 0
    elif "outage" in cell.memory:
        remembered = remembered * (0.5 if "half" in cell.memory else 0)
    before, after = change(now, cell.scenario)
    for _ in range(count):
        untouched = generator.permutation(len(before)) >= round(cell.touched * len(before))
        verdict, runs, comparison = check(
            generator,
            before,
            after,
            cell.stored,
            remembered=remembered,
            untouched=untouched,
            repetitions=cell.repetitions,
        )
        assert comparison.base
        comparison.facts.copied_from = 1
        again = sum(
            len(comparison.base.missing(step.base)[0])
            + len(comparison.observations_for(step.purpose).missing(step.candidate)[0])
            for _, step in zip(range(20), plan(comparison), strict=False)
        )
        blocked = verdict.exit_code == 1
        named = blocked and (cell.scenario == "fade" or verdict.cases[-1].status == "regressed")
        outcomes.append((blocked, named, runs, verdict.exit_code == 3, again))
    return Result(*np.mean(outcomes, axis=0).tolist())


def main(count: int) -> int:
    with ProcessPoolExecutor() as pool:
        running = {name: [pool.submit(measure, cell, it, count) for it in PROFILES] for name, cell in CELLS.items()}
    found = {name: [future.result() for future in futures] for name, futures in running.items()}

    def mean(name: str, figure: str) -> float:
        return fmean(getattr(result, figure) for result in found[name])

    def row(name: str) -> list[str]:
        figure = "blocked" if CELLS[name].scenario == "unchanged" else "named"
        shares = " / ".join(f"{100 * getattr(result, figure):.1f}" for result in found[name])
        runs = " / ".join(f"{result.runs:.2f}" for result in found[name])
        return [name, f"{runs}; mean {mean(name, 'runs'):.2f}", shares, f"{mean(name, 'no_verdict'):.1%}"]

    print(f"{count:,} pull requests a cell, on {' / '.join(PROFILES)}.\n")
    table(("Change", "Paid runs a case", "Blocked, %", "No verdict"), map(row, CELLS))
    unchanged = [result for name, cell in CELLS.items() if cell.scenario == "unchanged" for result in found[name]]
    despite = [result for memory in WRONG_MEMORY for result in found[f"One break; {memory}"]]
    targets = {
        "at most 1.35 runs when every prompt changed": mean("Every prompt changed", "runs") <= 1.35,
        "at most 0.35 when a fifth is touched": mean("A fifth of the cases touched", "runs") <= 0.35,
        "none for a refactor": mean("A refactor", "runs") == 0,
        "none for a repeated check": not any(mean(name, "repeated_runs") for name in CELLS),
        "at most 1.6 with 5 stored trials": mean("Every prompt changed, 5 stored trials", "runs") <= 1.6,
        "one break named at least 98%": min(result.named for result in found["One break"]) >= 0.98,
        "0.8 to 0 at least 95%": mean("0.8 to 0", "named") >= 0.95,
        "the fade on airline at least 70%": found["A fade"][0].named >= 0.7,
        "1 to 0.5 at least 80% with 3 repetitions": mean("1 to 0.5, 3 repetitions", "named") >= 0.8,
        "false blocks at most 5%": max(result.blocked for result in unchanged) <= 0.05,
        "one break named at least 95% when memory is wrong": min(result.named for result in despite) >= 0.95,
    }
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
