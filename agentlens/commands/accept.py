"""`accept`: the entries for what blocked a check, written into the gates file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml
from msgspec.structs import replace

from agentlens.commands.gates import accepted_at
from agentlens.commands.reports import report_from_file
from agentlens.core.errors import AgentLensError, NoVerdict, UsageError, did_you_mean
from agentlens.core.gates import Acceptance
from agentlens.core.metrics import find_metric
from agentlens.core.records import Experiment
from agentlens.core.text_files import write_text
from agentlens.report import json_file
from agentlens.sides.branches import branch_and_subject
from agentlens.sides.repository import Repository
from agentlens.store import open_store
from agentlens.suite.edit_gates import spell, with_entries
from agentlens.suite.load_gates import load_acceptances
from agentlens.verdict.model import CombinedVerdict, Verdict, suites_of
from agentlens.verdict.phrasing import listed

USUAL_FILE = Path("gates.yaml")
_SEARCHED = 2000
_NO_CHECK = (
    "No check of this branch with --gates is stored here. Run one, or name what to accept with --case or --metric, "
    "as the command in the pull request's comment does."
)


class Accepted(NamedTuple):
    file: Path
    added: list[Acceptance]
    present: list[Acceptance]
    """Those that the file had already."""
    cleared: list[Acceptance]
    still_failing: list[str]


def accept(
    reason: str, named: Sequence[Acceptance], suite: str | None, gates: Path | None, report: Path | None, db: str
) -> Accepted:
    """Without `named` entries, those for all that blocked `report`, or else the branch's last check."""
    if not reason.strip():
        raise UsageError("--reason is empty. Say why the change is intended: the report shows it to reviewers.")
    repository = Repository.find(Path.cwd())
    experiment, verdicts, removals = None, list[Verdict](), tuple[Acceptance, ...]()
    if report:
        whole = report_from_file(report)
        verdicts, removals = list(suites_of(whole)), whole.to_accept if isinstance(whole, CombinedVerdict) else ()
    else:
        with suppress(*[AgentLensError] * (bool(named) or not ("://" in db or Path(db).exists()))):
            experiment, verdicts = _last_check(db, repository)
    if named:
        is_current = experiment and repository and experiment.commit == repository.head() and not experiment.selection
        entries = [_placed(entry, suite, verdicts if report or is_current else []) for entry in named]
    else:
        entries = _blockers([each for each in verdicts if suite in (None, each.suite)], removals)
    path = gates or _gates_file(verdicts, repository)
    spent = _spent(path, experiment.facts.base_commit if experiment else None)
    left = [] if named else [gate for each in verdicts for gate in each.failing_after_accept]
    return Accepted(path, *_write(path, entries, reason.strip(), spent), left)


def _last_check(db: str, repository: Repository | None) -> tuple[Experiment | None, list[Verdict]]:
    """With a verdict for each of its suites."""
    branch, head = (branch_and_subject(repository)[0], repository.head()) if repository else (None, None)
    last, verdicts = None, dict[str, Verdict]()
    with open_store(db) as store:
        for each in store.experiments(limit=_SEARCHED):
            if each.role != "candidate" or (each.branch != branch and each.commit != head):
                continue
            stored = store.report(each)
            verdict = json_file.parse(stored, f"The report of experiment {each.id}") if stored else None
            if verdict and verdict.gates_file:
                last = last or each
                if (each.commit, each.changes) != (last.commit, last.changes):
                    break
                verdicts.setdefault(each.suite, verdict)
                if len(verdicts) >= last.facts.suites:
                    break
    return last, list(verdicts.values())


def _blockers(verdicts: Sequence[Verdict], removals: Sequence[Acceptance]) -> list[Acceptance]:
    if entries := [*(entry for each in verdicts for entry in each.to_accept), *removals]:
        return entries
    if not verdicts:
        raise UsageError(_NO_CHECK)
    if failed := [gate.name for each in verdicts for gate in each.gates if gate.status == "fail" and not each.error]:
        raise UsageError(f"No `accept` entry can lift {listed(failed)}. Mend the agent, or edit that gate.")
    outcome = "passed" if all(each.passed for each in verdicts) else "gave no verdict"
    raise UsageError(f"The last check {outcome}, so there is nothing to accept.")


def _placed(entry: Acceptance, suite: str | None, verdicts: Sequence[Verdict]) -> Acceptance:
    """With its suite where there are several. A check of this very commit also shows a misspelt name."""
    if entry.is_removal or not (suite or verdicts):
        return entry
    if suite:
        return replace(entry, suite=suite)
    wanted = entry.case or entry.metric or ""
    known = {
        each.suite: {*(case.id for case in each.cases), *each.removed_cases}
        if entry.case
        else {row.metric for row in each.metrics}
        for each in verdicts
    }
    blocked = [it for each in verdicts for it in each.to_accept if replace(it, suite=None) == entry]
    having = [it.suite for it in blocked] or [name for name, names in known.items() if wanted in names]
    if not (having or (entry.metric and find_metric(wanted, {}))):
        hint = did_you_mean(wanted, set[str]().union(*known.values()))
        raise UsageError(f"The last check has no `{wanted}`.{hint} If it is another suite's, add --suite NAME.")
    if len(having) > 1:
        raise UsageError(f"Several suites have `{wanted}`: {listed(list(map(str, having)))}. Add --suite NAME.")
    return replace(entry, suite=having[0]) if blocked or (having and len(verdicts) > 1) else entry


def _gates_file(verdicts: Sequence[Verdict], repository: Repository | None) -> Path:
    gated = next((each for each in verdicts if each.gates_file), None)
    if not (gated and gated.gates_file):
        return USUAL_FILE
    return Path(os.path.relpath(Path(repository.root if repository else "", gated.directory or "", gated.gates_file)))


def _spent(path: Path, base: str | None) -> set[Acceptance]:
    """Those of the base. CI compares with the default branch as it is now, so its entries are spent too."""
    if not path.is_file():
        raise UsageError(f"{path}: there is no such file. Name the gates file with --gates.")
    spent = set(accepted_at(path, base)) if base else set()
    with suppress(NoVerdict):
        if repository := Repository.find(path.parent):
            spent.update(() if base else accepted_at(path, repository.default_base()))
            tip = repository.resolve(repository.default_branch())
            spent.update(() if tip == repository.head() else accepted_at(path, tip))
    return spent


def _write(
    path: Path, entries: Sequence[Acceptance], reason: str, spent: set[Acceptance]
) -> tuple[list[Acceptance], list[Acceptance], list[Acceptance]]:
    old = load_acceptances(path)
    kept = [entry for entry in old if entry not in spent]
    counting = {replace(entry, reason=""): entry for entry in kept}
    present = [counting[entry] for entry in entries if entry in counting]
    added = [_unspent(replace(it, reason=reason), spent) for it in dict.fromkeys(entries) if it not in counting]
    if not added:
        return [], present, []
    with suppress(UnicodeDecodeError, yaml.YAMLError, UsageError), TemporaryDirectory() as folder:
        text = path.read_bytes().decode()
        edited = with_entries(
            text.replace("\r\n", "\n"), [it not in spent for it in old], added, path.suffix.lower() == ".json"
        )
        edited = edited.replace("\n", "\r\n") if "\r\n" in text else edited
        write_text(copy := Path(folder, path.name), edited)
        if load_acceptances(copy) == [*kept, *added]:
            path.write_bytes(copy.read_bytes())
            return added, present, [entry for entry in old if entry in spent]
    lines = "".join(f"\n  - {spell(entry)}" for entry in added)
    raise UsageError(f"{path}: could not be edited safely, and is unchanged. Add these under `accept` yourself:{lines}")


def _unspent(entry: Acceptance, spent: set[Acceptance]) -> Acceptance:
    """An entry that the base has word for word would not count."""
    while entry in spent:
        entry = replace(entry, reason=f"{entry.reason} (again)")
    return entry
