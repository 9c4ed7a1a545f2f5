"""What the pages' scripts ask of the viewer: trials to show, and marks to keep."""

import msgspec

from agentlens.core.errors import UsageError
from agentlens.report import html_details
from agentlens.store.case_trials import case_trials
from agentlens.store.store import Store
from agentlens.viewer.pages import Query, number


class _Marking(msgspec.Struct, forbid_unknown_fields=True):
    experiment: int
    case: str
    repetition: int
    check: str
    should_pass: bool | None
    """None takes the mark back."""


def read(store: Store, query: Query) -> bytes:
    """Of the cases at the places `at` among the candidate's. Their ids could be too long for an address."""
    candidate = store.find(str(number(query.get("candidate", ""))))
    baseline = number(query["baseline"]) if query.get("baseline") else None
    every, places = store.cases(candidate), dict.fromkeys(map(number, query.get("at", "").split(",")))
    if max(places) >= len(every):
        raise UsageError(f"Experiment {candidate.id} has no such case.")
    marks = store.marks(candidate.suite)
    found = case_trials(store, candidate.id, baseline, [every[place].id for place in places])
    return msgspec.json.encode([html_details.of_trials(sides, marks_on=marks.on) for sides in found])


def mark(store: Store, body: bytes) -> None:
    try:
        asked = msgspec.json.decode(body, type=_Marking)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"That is not a mark: {error}.") from None
    experiment = store.find(str(asked.experiment))
    trial = next(
        (each for each in list(store.trials(experiment, asked.case)) if each.repetition == asked.repetition), None
    )
    if not (trial and any(score.judged and score.name == asked.check for score in trial.scores)):
        raise UsageError(f"Experiment {experiment.id} holds no such verdict of a judge.")
    store.marks(experiment.suite).put(trial, asked.check, asked.should_pass)
