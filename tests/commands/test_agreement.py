"""Whatever the trials, every command that shows a verdict on them shows the same one.

Git, the planner, the store and the commands are real. Only the agent's runs are drawn from a seeded table.
"""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from random import Random

import msgspec
import pytest
from repos import clean_env
from verdicts import trial

from agentlens.commands.compare import compare
from agentlens.commands.merge import merge
from agentlens.commands.reports import report_of
from agentlens.commands.suites import check, run
from agentlens.core.options import Options
from agentlens.core.records import Trace, Trial
from agentlens.report import html_cases
from agentlens.runner.runner import Runner
from agentlens.store import open_store
from agentlens.viewer import pages

GATES = [
    "regressions: {max: 0}",
    "case_regressions: [{max: 0, tag: odd}, {max: 1}]",
    "removed_cases: {max: 0, tag: odd}",
    "pass_rate: [{min: 0.7, tag: even}, {min_delta: -0.1}]",
    "cost_usd: {max_delta_pct: 30}",
    "retries: {max: 2}",
    "case_passes: {min: 1, of: 2}",
]


@dataclass
class Drawn(Runner):
    seed: int = field(kw_only=True)
    is_noisy: bool = field(kw_only=True)

    async def prepare(self, candidate):
        pass

    async def start(self, side):
        self.agents[side] = None

    async def _run_rounds(self, purpose, schedule, alone):
        for side, index, repetition in schedule:
            case, is_new = self.cases[index].id, side.experiment.role == "candidate"
            nature = Random(f"{self.seed} {case}")
            rates = nature.choices([0, 0.5, 0.9, 1] if self.is_noisy else [0, 1, 1, 1], k=2)
            rate = rates[is_new and nature.random() < 0.2]
            luck = Random(f"{self.seed} {case} {is_new} {repetition}")
            measures = {"cost_usd": nature.random() * (1 + is_new * (self.seed % 3 == 0)), "metrics": {"retries": 1}}
            made = trial(case, repetition, luck.random() < rate, **measures)
            if self.is_noisy and luck.random() < 0.01:
                made = Trial(case, repetition, case, Trace(fault="down"), unscored="down")
            self.budget.admit()
            self.keep(side, index, made)


def suite(ids):
    cases = [{"id": f"c{n}", "input": n, "tags": ["odd" if n % 2 else "even"], "expected_failure": n == 7} for n in ids]
    return json.dumps({"agent": "bot:run", "metrics": {"retries": {"better": "lower"}}, "cases": cases})


@pytest.fixture
def change(project, monkeypatch, seed):
    """Options for a random change: it removes and adds cases, and edits the gates and what they accept."""
    random, size = Random(seed), Random(seed).randint(8, 30)
    old = "accept: [{case: c2, reason: old}"
    project.commit({"suite.json": suite(range(size)), "gates.yaml": f"{GATES[0]}\n{old}]"})
    accepts = random.sample([", {case: c3}", ", {case: c4}", ", {metric: cost_usd}"], random.randint(0, 3))
    gates = [*random.sample(GATES, random.randint(1, 5)), f"{old}{''.join(accepts)}]"]
    ids = range(random.randint(0, 2), size + random.randint(0, 2))
    project.write({"suite.json": suite(ids), "gates.yaml": "\n".join(gates)})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("os.environ", clean_env())
    runner = partial(Drawn, seed=seed, is_noisy=seed % 2)
    return Options(db="../whole.db", gates=Path("gates.yaml"), make_runner=runner), random.randint(2, 4)


def substance(verdict):
    """All but the ids of the experiments and what was spent."""
    return msgspec.structs.replace(verdict, baseline=None, candidate=None, trials=0, spent_usd=None)


def deal_out(source, shards):
    """The stored check, as if that many shards had run its very trials."""
    with open_store(source) as store:
        candidate = store.get(1)
        for number in range(shards):
            with open_store(f"../dealt-{number}.db", create=True) as part:
                for whole in (store.get(candidate.paired_with), candidate):
                    cases = store.cases(whole)[number::shards]
                    piece = msgspec.structs.replace(
                        whole, shard=(number + 1, shards), paired_with=whole.paired_with and 1
                    )
                    ids = {case.id for case in cases}
                    part.add_whole(piece, cases, (each for each in store.trials(whole) if each.case in ids))
    return [f"../dealt-{number}.db" for number in range(shards)]


@pytest.mark.parametrize("seed", range(24))
def test_check_report_merge_and_the_viewer_agree(change, seed):
    options, shards = change
    checked = check([Path("suite.json")], options, "main")
    with open_store(options.db) as store:
        assert report_of(store, store.get(1)) == checked
        assert html_cases.case_data(checked, None).table in pages.experiment(store, {"experiment": "1"})
        added_rounds = store.get(1).rounds > store.get(1).screening
    assert substance(compare("1", "2", options)) == substance(checked)
    merging = Options(db="../merged.db", gates=options.gates)
    assert substance(merge(deal_out(options.db, shards), merging)) == substance(checked)

    if seed % 2 == 0 and not added_rounds:  # Otherwise shards, which cannot see each other, run other trials.
        for number in range(1, shards + 1):
            check([Path("suite.json")], replace(options, db="../shards.db", shard=(number, shards)), "main")
        merged = merge(["../shards.db"], merging)
        for part in ("exit_code", "gates", "metrics", "notes", "tags"):
            assert getattr(merged, part) == getattr(checked, part)
        if any(case.is_fixed for case in checked.cases):  # A shard proves fixes only for a gate that counts them.
            harm = [[it for it in each.summary.split("; ") if " broke" in it] for each in (merged, checked)]
            assert harm[0] == harm[1]
        else:
            assert merged.summary == checked.summary


@pytest.mark.parametrize("seed", range(1, 17, 2))
def test_noisy_shards_leave_no_case_open_for_the_merge(change, seed):
    options, shards = change
    for number in range(1, shards + 1):
        check([Path("suite.json")], replace(options, repetitions=3, shard=(number, shards)), "main")
    merged = merge([options.db], Options(db=options.db))
    assert not [case.id for case in merged.cases if case.status == "unconfirmed" and not case.excused]


@pytest.mark.parametrize("seed", range(8))
def test_compare_agrees_with_a_check_against_a_stored_baseline(project, change, seed):
    options, _ = change
    project.git("stash", "-q")
    run([Path("suite.json")], replace(options, gates=None, repetitions=3), set_baseline=True)
    project.git("stash", "pop", "-q")
    checked = check([Path("suite.json")], options, baseline="baseline")
    assert substance(compare("2", "1", options)) == substance(checked)
