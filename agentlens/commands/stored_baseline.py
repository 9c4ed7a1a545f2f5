"""A check against a stored baseline: finding it, its trials, and the commit on which to confirm suspects."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from agentlens.commands.rescore import score_again
from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.records import Experiment, Facts, Note
from agentlens.runner.runner import Runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import find_base, in_ci
from agentlens.sides.repository import Repository
from agentlens.stats.observations import Observations
from agentlens.store import MARKED
from agentlens.store.comparisons import read_stored

if TYPE_CHECKING:
    from agentlens.store.store import Store


def find_baseline(
    store: Store, checkout: Checkout, reference: str, optional: bool, notes: list[Note]
) -> Experiment | None:
    """None when the suite has no marked baseline yet, as after a cache miss, and git can stand in."""
    suite = checkout.suite.name
    known = store.look_up(reference, suite)
    is_anothers = bool(checkout.group and known and known.suite != suite)  # Case ids may well be the same in both.
    if (optional or reference == MARKED) and checkout.repository and (known is None or is_anothers):
        notes.append(Note("no_stored_baseline"))
        return None
    if is_anothers:
        raise UsageError(
            f"The suite `{suite}` has no experiment `{reference}`. Give a name that each suite has one of."
        )
    found = store.find(reference, suite, complete=True)
    if not {case.id for case in checkout.suite.cases} & {case.id for case in store.cases(found)}:
        raise UsageError(
            f"Experiment `{found.name}` ran the suite `{found.suite}`, which shares no case with this one."
        )
    return found


def commit_to_confirm_on(store: Store, checkout: Checkout, stored: Experiment, notes: list[Note]) -> str | None:
    """The change's real base, else the stored commit, so that drift and the base's own breaks are not blamed on it."""
    is_marked = stored in store.baselines().values()
    if repository := checkout.repository:
        try:
            if commit := _real_base(repository, stored, is_marked):
                return commit
        except NoVerdict as error:
            notes += [Note("base_out_of_reach", cause=checkout.secrets.hide(str(error)))] * in_ci()
        with suppress(NoVerdict):
            if stored.commit and (is_marked or not stored.dirty):
                return repository.resolve(stored.commit)
    notes.append(Note("stored_code_out_of_reach"))
    return None


def _real_base(repository: Repository, stored: Experiment, is_marked: bool) -> str | None:
    if in_ci():
        return find_base(repository)
    base = repository.default_base()
    # On the default branch itself, the commits since the baseline are the change under test.
    if base == repository.head() and repository.git.attempt("diff", "--quiet", "HEAD") is not None:
        return None
    # An experiment on uncommitted code, or from another line of work, was chosen on purpose.
    if not stored.commit or (stored.dirty and not is_marked):
        return None
    return base if repository.merge_base(stored.commit, base) == stored.commit else None


async def prepare_stored(runner: Runner, store: Store, stored: Experiment, facts: Facts) -> Observations:
    """The stored trials, with those scored again whose checks have changed, or may have."""
    cases, then = runner.checkout.records, {case.id: case for case in store.cases(stored) if case.fingerprint}
    edited = {c.id for c in cases if (old := then.get(c.id)) and (old.fingerprint, old.code) != (c.fingerprint, c.code)}
    rescored = await score_again(runner, store, stored, edited, f"{stored.name}-rescored") if edited else None
    if rescored:
        store.remove_unscored(rescored)  # Some checks need more than a trace keeps, such as the workspace.
        facts.notes += [Note("scored_again", tuple(again))] if (again := store.tallies(rescored)) else []
    facts.stored, facts.rescored = stored.id, rescored.id if rescored else None
    before = read_stored(store, stored, rescored, cases)
    if unknown := [case.id for case, depth in zip(cases, before.depth(), strict=True) if not depth]:
        facts.notes.append(Note("not_in_stored_baseline", tuple(unknown)))
    return before
