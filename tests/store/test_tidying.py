"""The store's own bound, `experiments prune`, and what a check stores beside its two sides."""

from datetime import UTC, datetime, timedelta

import pytest
from shops import CHECK, start

from agentlens.core.records import CaseRecord, Experiment, Facts, Spend, Trace, Trial
from agentlens.store import open_store
from agentlens.store.history import known_flaky, latest
from agentlens.store.tidying import KEPT, outdated, tidy

CASES = [CaseRecord("a")]


@pytest.fixture
def store(project):
    with open_store(str(project.root / ".agentlens/agentlens.db"), create=True) as opened:
        yield opened


def add(store, role, days=40, outcomes=(), **given):
    created = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    given = {"name": role, "suite": "shop", "expendable": True, "complete": True, **given}
    experiment = Experiment(role=role, created_at=created, **given)
    store.add_whole(experiment, CASES, [Trial("a", at, "", Trace(), each) for at, each in enumerate(outcomes)])
    return experiment.id


def add_check(store, days=40, expendable=True, **facts):
    base, solo = add(store, "base", days), add(store, "solo", days)
    return add(store, "candidate", days, expendable=expendable, paired_with=base, facts=Facts(solo=solo, **facts))


def ids(store):
    return {each.id for each in store.experiments()}


def test_a_long_life_of_checks_that_remember_each_other_stays_bounded(store):
    checks, sizes = [], []
    for _ in range(80):
        checks.append(add_check(store, remembered=tuple(checks[:-6:-1])))
        tidy(store, "shop")
        sizes.append(len(ids(store)))
    assert set(sizes[40:]) == {3 * (KEPT["candidate"] + 5)}
    for check in map(store.get, checks[-KEPT["candidate"] :]):
        assert {check.paired_with, check.facts.solo, *check.facts.remembered} <= ids(store)


def test_marks_and_what_was_spent_outlive_the_tidying(store):
    old = add(store, "candidate", outcomes=[True], facts=Facts(spend=Spend(1, 2.5)))
    store.marks("shop").put(next(store.trials(store.get(old))), "judge", False)
    for _ in range(KEPT["candidate"]):
        add(store, "candidate")
    tidy(store, "shop")
    assert old not in ids(store) and [mark.trial.case for mark in store.marks("shop").all()] == ["a"]
    assert [each.facts.spend.usd for each in store.retired_experiments("shop")] == [2.5]


def test_what_is_the_users_or_in_use_or_referred_to_stays(store):
    gone = add_check(store)
    remembered, stored, rescored, once_marked = (add(store, "candidate") for _ in range(4))
    store.mark_baseline("shop", store.get(once_marked))
    store.mark_baseline("shop", None)
    add_check(store, expendable=False, remembered=(remembered,), stored=stored, rescored=rescored)
    add_check(store, days=0.5)
    add(store, "candidate", suite="another")
    add(store, "drift")
    for _ in range(KEPT["candidate"]):
        add(store, "candidate")
    before = ids(store)
    tidy(store, "shop")
    assert before - ids(store) == {gone, gone - 1, gone - 2}


def test_only_a_check_under_a_default_name_is_expendable(project, store):
    start(project, cases=1)
    project.agentlens(*CHECK)
    first = next(each for each in store.experiments() if each.role == "candidate")
    assert first.expendable
    project.agentlens("export", first.id, "--archive", "../one.gz")
    commands = [(*CHECK, "--name", "mine"), ("run", "suite.yaml"), ("rescore", first.id)]
    for command in (*commands, ("import", "archive", "../one.gz")):
        before = ids(store)
        assert project.agentlens(*command).code == 0
        (new,) = (each for each in store.experiments() if each.id not in before and each.role not in ("base", "solo"))
        assert not new.expendable, command


def test_pruning_keeps_what_a_check_that_stays_refers_to(store):
    old, remembered = add(store, "run"), add(store, "run")
    add_check(store, remembered=(remembered,))
    assert [each.id for each in outdated(store, 1, 30)] == [old]


def test_further_trials_and_copies_are_not_counted_as_experiments_of_their_own(project, store):
    first = add_check(store)
    add(store, "solo", outcomes=(True, False), commit="c")
    copy = add_check(store, copied_from=first)
    assert [each.id for each in latest(store, "shop", 9)] == [copy, copy - 2]
    assert not known_flaky(store, CASES, store.get(add(store, "run", commit="c")))
    listed = project.agentlens("experiments", "ls").stdout
    assert "solo" not in listed and f"repeats {first}" in listed
