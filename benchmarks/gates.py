"""The gate benchmark: python -m benchmarks.gates [PULL_REQUESTS_PER_CELL]. Exits 1 if a target is missed."""

import sys
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import NamedTuple

import numpy as np

from agentlens.verdict.metric_rows import pass_all_k
from benchmarks import coverage
from benchmarks.pull_requests import OTHERS, PROFILES, REAL, change, check
from benchmarks.rivals import RIVALS

SCENARIOS = ("unchanged", "break 1", "break 3", "0.8 to 0", "1 to 0.5", "fade")
TROUBLES = ("shock", "outages", "swallowed outages")
_FADES_TO_KEEP = (0.375, 0.994, 0.985)
"""What release 1d0b18e blocked."""
SIZES = (8, 12, 30, 100, 1000)
OURS, STORED, STALE = "AgentLens", "AgentLens, stored baseline", "AgentLens, stored baseline behind the base"


class Cell(NamedTuple):
    rule: str
    profile: str
    scenario: str


class Result(NamedTuple):
    blocked: float
    named: float
    """Blocked, with every broken case called `regressed`."""
    runs: float
    cases_named: float = 0
    no_verdict: float = 0


def measure(cell: Cell, count: int) -> Result:
    generator = np.random.default_rng(zlib.crc32(repr(tuple(cell)).encode()))
    before, after = change(PROFILES[cell.profile], cell.scenario)
    if cell.rule in RIVALS:
        rule, runs = RIVALS[cell.rule]
        blocked = fmean(rule(generator, before, after) for _ in range(5 * count))
        return Result(blocked, blocked, runs)
    broken = [] if cell.scenario == "fade" else np.flatnonzero(after < before).tolist()
    outcomes = []
    for _ in range(count):
        dearer = 1.5 if cell.scenario == "cost +50%" else 1
        stored = 0 if cell.rule == OURS else 3
        trouble = cell.scenario * (cell.scenario in TROUBLES)
        verdict, runs_per_case, _ = check(generator, before, after, stored, dearer, cell.rule == STALE, trouble)
        named = sum(verdict.cases[index].status == "regressed" for index in broken)
        blocked = verdict.exit_code == 1
        outcomes.append((blocked, blocked and named == len(broken), runs_per_case, named, verdict.exit_code == 3))
    return Result(*np.mean(outcomes, axis=0).tolist())


def cover(population: int, size: int, samples: int) -> tuple[float, float]:
    return coverage.measure(coverage.POPULATIONS[population], size, samples, seed=population)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def main(count: int) -> int:
    cells = [Cell(OURS, profile, scenario) for profile in reversed(OTHERS) for scenario in SCENARIOS[:2]]
    cells += [Cell(rule, p, scenario) for rule in (OURS, STORED, *RIVALS) for p in REAL for scenario in SCENARIOS]
    extras = [Cell(OURS, "deterministic", "unchanged"), Cell(OURS, "golden", "cost +50%")]
    extras += [Cell(STALE, profile, "unchanged") for profile in REAL]
    extras += [Cell(OURS, profile, trouble) for trouble in TROUBLES for profile in REAL]
    mass_break = Cell(OURS, "500 at 98%", "break 300")
    cells += [*extras, mass_break]
    with ProcessPoolExecutor() as pool:
        running = {cell: pool.submit(measure, cell, count) for cell in cells}
        covering = {
            (population.kind, number, size): pool.submit(cover, number, size, 2 * count)
            for number, population in enumerate(coverage.POPULATIONS)
            for size in SIZES
        }
    found = {cell: future.result() for cell, future in running.items()}
    covered = {key: future.result() for key, future in covering.items()}

    def across(rule: str, scenario: str) -> list[Result]:
        return [found[Cell(rule, profile, scenario)] for profile in REAL]

    def runs(rule: str) -> float:
        return fmean(result.runs for result in across(rule, "unchanged"))

    def rule_row(rule: str) -> list[str]:
        shares = (" / ".join(f"{100 * each.named:.1f}" for each in across(rule, scenario)) for scenario in SCENARIOS)
        return [rule, f"{runs(rule):.2f}", *shares]

    def profile_row(profile: str) -> list[str]:
        unchanged, broken = (found[Cell(OURS, profile, scenario)] for scenario in SCENARIOS[:2])
        return [
            profile,
            f"{unchanged.runs:.2f}",
            f"{unchanged.blocked:.1%}",
            f"{unchanged.no_verdict:.1%}",
            f"{broken.named:.1%}",
        ]

    def at(kind: str, size: int) -> list[tuple[float, float]]:
        return [result for key, result in covered.items() if (key[0], key[2]) == (kind, size)]

    print(f"{count:,} pull requests a cell. Percent blocked, on {' / '.join(REAL)}.\n")
    table(("Rule", "Runs a case", *SCENARIOS), map(rule_row, (OURS, STORED, *RIVALS)))
    table(
        ("Profile", "Runs a case", "Unchanged, blocked", "No verdict", "One break, named"),
        map(profile_row, REAL | OTHERS),
    )
    rows = (
        [c.rule, c.profile, c.scenario, f"{found[c].runs:.2f}", f"{found[c].blocked:.1%}", f"{found[c].no_verdict:.1%}"]
        for c in (*extras, mass_break)
    )
    table(("Rule", "Profile", "Scenario", "Runs a case", "Blocked", "No verdict"), rows)
    print(f"Of those 300, {found[mass_break].cases_named:.1f} are named on average.\n")
    kinds = dict.fromkeys(population.kind for population in coverage.POPULATIONS)
    widths = [fmean(width for _, width in at("pass rate", size)) for size in SIZES]
    lowest = [[kind, *(f"{min(at(kind, size))[0]:.1%}" for size in SIZES)] for kind in kinds]
    width_row = ["pass rate's width over Bonett-Price", *(f"{width:.2f}" for width in widths)]
    table(("Lowest coverage", *(f"{size:,} cases" for size in SIZES)), [*lowest, width_row])

    # The airline profile's rates are passes out of four trials.
    passes = (4 * REAL["airline"]).astype(np.int64)
    pass_all = [round(pass_all_k(passes, np.full(len(passes), 4), k), 3) for k in (1, 2, 3, 4)]
    print(f"pass^1 to pass^4 on airline: {pass_all}\n")

    ours = {cell: result for cell, result in found.items() if cell.rule not in RIVALS}
    fades = list(zip(across(OURS, "fade"), across(next(iter(RIVALS)), "fade"), _FADES_TO_KEEP, strict=True))
    targets = {
        "false blocks at most 5%": all(
            r.blocked <= 0.05 for c, r in ours.items() if c.scenario in ("unchanged", *TROUBLES)
        ),
        "one break named at least 98%": all(r.named >= 0.98 for c, r in ours.items() if c.scenario == "break 1"),
        "fade within 2 points of the bootstrap": all(us.blocked >= rival.blocked - 0.02 for us, rival, _ in fades),
        "fade no worse than before, but for two standard errors": all(
            us.blocked >= kept - 2 * (kept * (1 - kept) * (1 / count + 1 / 2000)) ** 0.5 for us, _, kept in fades
        ),
        "0.8 to 0 named at least 88%": fmean(result.named for result in across(OURS, "0.8 to 0")) >= 0.88,
        "at most 3.5 runs a case": runs(OURS) <= 3.5,
        "at most 1.8 against a stored baseline": runs(STORED) <= 1.8,
        "when deterministic, 2 a case, 1 more a failing case, and 1 control": round(50 * found[extras[0]].runs, 6)
        == 111,
        "coverage at least 93%": min(covered.values())[0] >= 0.93,
        "no wider than Bonett-Price": max(widths) <= 1,
        "pass^k as tau-bench published": pass_all == [0.420, 0.273, 0.220, 0.200],
    }
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000))
