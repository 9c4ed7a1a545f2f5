"""The search for the hunks that break a case, on simulated changes."""

import random
from itertools import islice
from statistics import mean, median

import pytest

from agentlens.stats.blame import Search, hunks_in, subset_of
from benchmarks.blame import SHAPES, attempt


@pytest.mark.parametrize(("shape", "most_runs"), [*zip(SHAPES, (30, 60, 60, 60), strict=True)])
def test_it_is_right_under_noise(shape, most_runs):
    attempts = [attempt(seed, SHAPES[shape], 0.9, 0.1) for seed in range(40)]
    assert mean(each.is_right for each in attempts) >= 0.95
    assert median(each.runs for each in attempts) <= most_runs


def searched(hunks, is_broken, needs=None, is_told=True, steps=1000, hunches=()):
    """`needs` has, for a hunk, those that it cannot run without."""
    search = Search(hunks, hunches)
    for subset in islice(search.steps(), steps):
        chosen = set(hunks_in(subset))
        if lacks := {each for hunk in chosen for each in (needs or {}).get(hunk, ())} - chosen:
            search.cannot_run(subset, subset_of([min(lacks)]) if is_told else 0)
        else:
            search.observe(subset, not is_broken(chosen))
    return search


def named(search):
    return sorted(hunks_in(cause.hunks) for cause in search.causes)


@pytest.mark.parametrize("seed", range(25))
def test_a_cause_comes_with_what_it_needs_to_run_and_nothing_else(seed):
    guilty, helper, *others = random.Random(seed).sample(range(16), 16)
    renames = {one: [other] for pair in (others[:2], others[2:4]) for one, other in (pair, pair[::-1])}
    search = searched(16, lambda chosen: guilty in chosen, {guilty: [helper], others[4]: [helper], **renames})
    assert named(search) == [sorted([guilty, helper])]
    assert hunks_in(search.causes[0].decisive) == [guilty] and search.is_rest_harmless


@pytest.mark.parametrize("guilty", [1, 4, 6])
def test_it_gets_past_subsets_that_do_not_say_what_they_lack(guilty):
    assert named(searched(8, lambda chosen: guilty in chosen, {0: [7], 7: [0]}, is_told=False)) == [[guilty]]


def test_three_hunks_together():
    assert named(searched(16, {2, 9, 13}.issubset)) == [[2, 9, 13]]


def test_a_line_that_was_only_moved_is_not_named():
    assert named(searched(8, lambda chosen: (1 in chosen and 6 not in chosen) or 4 in chosen)) == [[4]]


def test_a_search_that_is_cut_short_names_no_other_hunk():
    results = [named(searched(16, lambda chosen: 11 in chosen, steps=steps)) for steps in range(25)]
    assert results[:9] == [[]] * 9 and results[-1] == [[11]]
    assert all(each in ([], [[11]]) for each in results)


def test_a_hunch_saves_runs_only_if_it_is_right():
    right, none, wrong = (searched(64, lambda chosen: 40 in chosen, hunches=each) for each in ([1 << 40], [], [1 << 3]))
    assert named(right) == named(none) == named(wrong) == [[40]]
    assert sum(map(sum, right.tallies.values())) < sum(map(sum, none.tallies.values()))


def test_a_part_that_breaks_is_not_named_if_the_whole_change_passes():
    search = Search(8)
    search.observe(search.whole, False)  # By chance.
    for subset in islice(search.steps(), 400):
        search.observe(subset, not (subset & 1 << 1 and not subset & 1 << 6))
    assert not search.causes and search.has_fallen is False
