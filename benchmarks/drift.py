"""`drift` on simulated series of daily runs, one trial a case: python -m benchmarks.drift [SERIES]."""

import sys
from collections.abc import Iterator

import numpy as np

from agentlens.stats.arrays import Floats
from agentlens.stats.drift import FURTHER_TRIALS, MOST_RUNS, Fall, Tallies, falls, suspects
from benchmarks.pull_requests import PROFILES, REAL

QUIET_RUNS, LATER_RUNS, SHOCK = 30, 30, 0.05


def series(generator: np.random.Generator, rates: Floats) -> Iterator[tuple[list[Fall], float]]:
    """For each row of true pass rates: what that run reports, and its trials per case."""
    planned = Tallies(generator.binomial(1, rates), np.ones(rates.shape, dtype=np.int64))
    further = Tallies(np.zeros_like(planned.passes), np.zeros_like(planned.trials))
    for run in range(len(rates)):
        window = slice(max(run + 1 - MOST_RUNS, 0), run + 1)
        so_far, more = (Tallies(each.passes[window], each.trials[window]) for each in (planned, further))
        chosen = suspects(so_far.plus(more))
        more.passes[-1, chosen] = generator.binomial(FURTHER_TRIALS, rates[run, chosen])
        more.trials[-1, chosen] = FURTHER_TRIALS
        yield falls(so_far, more), 1 + more.trials[-1].mean()


def unchanged(generator: np.random.Generator, rates: Floats, shock: float) -> tuple[float, float]:
    """The share of runs with an alarm, and the trials per case. A shock moves all of one run's rates together."""
    days = (rates + generator.normal(0, shock, (MOST_RUNS, 1))).clip(0, 1)
    alarms, cost = np.mean([(bool(found), trials) for found, trials in series(generator, days)], axis=0)
    return alarms, cost


def runs_until_found(generator: np.random.Generator, rates: Floats, scenario: str) -> float:
    """Counted from the change. A fade takes 15% off every rate, little by little over all the later runs."""
    days = np.tile(rates, (QUIET_RUNS + LATER_RUNS, 1))
    if scenario == "fade":
        days[QUIET_RUNS:] *= np.linspace(1, 0.85, LATER_RUNS + 1)[1:, None]
    else:
        days[QUIET_RUNS:, -1] = float(scenario)
    wanted = None if scenario == "fade" else len(rates) - 1
    for run, (found, _) in enumerate(series(generator, days), 1 - QUIET_RUNS):
        if run > 0 and any(fall.case == wanted for fall in found):
            return run
    return np.inf


def row(profile: str, count: int) -> str:
    generator, rates = np.random.default_rng(0), PROFILES[profile]
    calm, shocked = (np.mean([unchanged(generator, rates, each) for _ in range(count)], axis=0) for each in (0, SHOCK))
    cells = [profile, f"{calm[1]:.2f}", f"{calm[0]:.1%}", f"{shocked[0]:.1%}"]
    for scenario, within in (("0", 1), ("0.5", 7), ("fade", LATER_RUNS)):
        cells.append(f"{np.mean([runs_until_found(generator, rates, scenario) <= within for _ in range(count)]):.0%}")
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(
        "| Profile | Trials a case | False alarms a run | With good and bad days | 1 to 0, at once "
        f"| 1 to 0.5, in 7 runs | The fade, by its end |\n{'|---' * 7}|"
    )
    for name in (*REAL, "12 at 90%", "200 coin flips"):
        print(row(name, int(sys.argv[1]) if sys.argv[1:] else 100), flush=True)
