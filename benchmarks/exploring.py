"""`explore` on agents with planted bugs, beside plain random injection: python -m benchmarks.exploring [SEEDS]."""

import json
import os
import random
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agentlens.core.faults import TOOL_FAULTS, Fault
from agentlens.core.options import Options
from agentlens.core.records import Trace
from agentlens.explore.explorer import explore
from agentlens.explore.probe import KINDS, Edit, Probe, describe
from agentlens.explore.search import Search
from agentlens.suite.model import Case

TOOLS = ("order", "search", "quote", "stock", "profile", "mirror", "archive", "refund")
# Each agent's property besides no_error, and the least changes that break it.
BUGS: dict[str, tuple[Any, set[str]]] = {
    "unhandled_error": (None, {"order: raises"}),
    "endless_retry": ({"max_steps": 10}, {"order: timeout"}),
    "none_in_reply": ({"not_contains": "None"}, {"order: nothing"}),
    "first_of_empty": (None, {"search: empty"}),
    "trusts_shape": (None, {"order: wrong shape"}),
    "pastes_everything": ({"planted_checks:few_tokens": None}, {"search: huge"}),
    "quotes_stale_price": ({"not_contains": "2021"}, {"quote: stale"}),
    "refunds_unpriced_order": ({"tool_sequence": {"forbidden": ["refund"]}}, {"order: truncated"}),
    "case_sensitive": ("same_answer", {"the input has capitals"}),
    "fragile_fallback": (None, {"order: raises", "mirror: nothing"}),
    "fragile_second_source": (None, {"search: empty", "archive: timeout"}),
    "nothing_to_average": (None, {"quote: empty", "stock: empty"}),
}


class RandomInjection(Search):
    """One to three changes at random, on the tools that the suite lists."""

    def __init__(self, seeds: Mapping[str, Case], number: int, *_: bool) -> None:
        self._ids, self._dice = list(seeds), random.Random(number)

    def passed(self, probe: Probe, trace: Trace) -> None:
        """It learns nothing."""

    def failed(self, probe: Probe) -> None:
        """Nor here."""

    def next_probes(self, count: int) -> list[Probe]:
        dice = self._dice

        def change(target: str | None) -> Fault | Edit:
            return Fault(tool=target, kind=dice.choice(TOOL_FAULTS)) if target else Edit(dice.choice(KINDS), 0)

        targets = (dice.sample([*TOOLS, None], dice.randint(1, 3)) for _ in range(count))
        return [Probe(dice.choice(self._ids), tuple(map(change, each))) for each in targets]


def attempt(
    folder: Path, name: str, rate: float, seed: int, search: Callable[..., Search] = Search
) -> tuple[int, bool]:
    """How many failures were reported, and whether one of them is exactly the planted one."""
    extra, least = BUGS[name]
    shutil.copy(Path(__file__).with_name("planted_agents.py"), folder)
    (folder / "planted_checks.py").write_text("def few_tokens(trace): return trace['tokens'] < 1000")
    suite = {
        "agent": f"planted_agents:{name}",
        "tools": [f"planted_agents:{tool}" for tool in TOOLS],
        "properties": ["no_error", *filter(None, [extra])],
        "cases": [{"id": f"c{n}", "input": f"Where is my order number {n} from last week?"} for n in range(3)],
    }
    (folder / "suite.json").write_text(json.dumps(suite))
    (folder / "rate.env").write_text(f"BUG_RATE={rate}")
    options = Options(env_files=[folder / "rate.env"], concurrency=1)
    found = explore(folder / "suite.json", options, seed=seed, make_search=search).findings
    assert all(each.probe.changes for each in found), f"{name} fails its own suite"
    return len(found), any(set(map(describe, each.probe.changes)) == least for each in found)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    columns = {"explore": (1, Search), "random": (1, RandomInjection)}
    columns |= {"explore, bug half the time": (0.5, Search), "random, half the time": (0.5, RandomInjection)}
    print(f"| Found, of {len(seeds)} | {' | '.join(columns)} | Findings in the fixed twin |\n{'|---' * 6}|")
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for agent in BUGS:
            hits = (
                sum(attempt(Path(scratch), agent, rate, s, kind)[1] for s in seeds) for rate, kind in columns.values()
            )
            twin = sum(attempt(Path(scratch), agent, 0, seed)[0] for seed in seeds)
            print(f"| {agent} | {' | '.join(map(str, hits))} | {twin} |", flush=True)
