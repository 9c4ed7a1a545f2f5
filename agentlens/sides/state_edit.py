"""A change's edit to the hooks that set up and read the state. Each case is read by the version it was written for."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from agentlens.evaluators.base import Check
from agentlens.sides.evaluator_code import EvaluatorCode, Piece, imports_of
from agentlens.suite.fingerprint import case_fingerprint
from agentlens.suite.model import Case, Suite


class Version(NamedTuple):
    """Of a hook."""

    function: str
    sources: dict[str, str]
    """By file, from the top of the tree: its imports, its data, and the definitions that the other side lacks."""


class StateEdit(NamedTuple):
    former: Version | None
    """The base's `state`, if it has one."""
    present: dict[str, Version]
    """The candidate's hooks that the base runs: `state`, and any that the change adds along with it."""
    kept: frozenset[str]
    """The cases that ask of the state what they asked on the base."""


def state_edit(base: Suite, base_code: EvaluatorCode, candidate: Suite, code: EvaluatorCode) -> StateEdit | None:
    then, now = base.subject, candidate.subject
    if now.state is None:
        return None
    if then.state is None:
        added = (hook for hook in ("setup", "state", "teardown") if getattr(now, hook) and not getattr(then, hook))
        versions = {hook: _version(getattr(now, hook), code, ()) for hook in added}
        return StateEdit(None, versions, frozenset())
    old, new = base_code.of_function(then.state), code.of_function(now.state)
    if (then.state, _meanings(old), _setup(base, base_code)) == (now.state, _meanings(new), _setup(candidate, code)):
        return None
    demands = {case.id: _demands(case) for case in base.cases}
    kept = frozenset(case.id for case in candidate.cases if demands.get(case.id) == _demands(case))
    former, present = _version(then.state, base_code, new), _version(now.state, code, old)
    return StateEdit(former, {"state": present}, kept)


def _setup(suite: Suite, code: EvaluatorCode) -> list[set[str] | None]:
    return [_meanings(code.of_function(hook)) if hook else None for hook in (suite.subject.setup, suite.subject.deps)]


def _demands(case: Case) -> str:
    evaluators = [check.evaluator for check in case.checks if check.evaluator.reads_state]
    checks = tuple(Check(str(place), each) for place, each in enumerate(evaluators))
    expected = case.expected if any(each.reads_expected() for each in evaluators) else UNSET
    return case_fingerprint(Case(id=case.id, input=None, expected=expected, checks=checks, file=case.file, line=0))


def _meanings(pieces: Iterable[Piece]) -> set[str]:
    return {piece.meaning for piece in pieces}


def _version(function: str, code: EvaluatorCode, others: Iterable[Piece]) -> Version:
    shared = {meaning for meaning in _meanings(others) if meaning.startswith(("def ", "async def ", "class ", "@"))}
    statements = dict[Path, list[str]]()
    for piece in sorted(each for each in code.of_function(function) if each.file.suffix == ".py" and each.line):
        statements.setdefault(piece.file, imports_of(piece.file)).extend(
            [piece.meaning] * (piece.meaning not in shared)
        )
    return Version(function, {os.path.relpath(file, code.root): "\n".join(each) for file, each in statements.items()})
