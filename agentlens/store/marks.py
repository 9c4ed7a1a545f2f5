"""What people said of a judge's verdicts. A mark holds its own copy of the trial, so it outlives the experiment."""

import hashlib
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from agentlens.core.records import Trial
from agentlens.store.schema import marks

_MARK = sa.text(
    "INSERT INTO marks (suite, case_id, work, check_name, should_pass, record)"
    " VALUES (:suite, :case_id, :work, :check_name, :should_pass, :record)"
    " ON CONFLICT (suite, case_id, work, check_name) DO UPDATE SET should_pass = excluded.should_pass"
)


class Mark(NamedTuple):
    check: str
    should_pass: bool
    trial: Trial


class Marks:
    """Those of one suite."""

    def __init__(self, connection: sa.Connection, suite: str) -> None:
        self._db, self._suite = connection, suite

    def put(self, trial: Trial, check: str, should_pass: bool | None) -> None:
        """None takes the mark back."""
        key = {"suite": self._suite, "case_id": trial.case, "work": _work(trial), "check_name": check}
        if should_pass is None:
            self._db.execute(marks.delete().filter_by(**key))
        else:
            self._db.execute(_MARK, key | {"should_pass": should_pass, "record": msgspec.json.encode(trial).decode()})
        self._db.commit()

    def on(self, trial: Trial) -> dict[str, bool]:
        """By check, whether it should pass. A mark counts for every trial that did the same."""
        query = sa.select(marks.c.check_name, marks.c.should_pass)
        query = query.filter_by(suite=self._suite, case_id=trial.case, work=_work(trial))
        return {row.check_name: row.should_pass for row in self._db.execute(query)}

    def all(self) -> list[Mark]:
        query = sa.select(marks).filter_by(suite=self._suite).order_by(marks.c.case_id, marks.c.work)
        return [
            Mark(row.check_name, row.should_pass, msgspec.json.decode(row.record, type=Trial))
            for row in self._db.execute(query)
        ]


def _work(trial: Trial) -> str:
    """A fingerprint of what a judge may have been shown."""
    trace = trial.trace
    said = [(turn.message, turn.reply.output) for turn in trace.turns]
    shown = trial.input, trace.output, said, trace.tool_calls, trace.files, trace.context
    return hashlib.sha256(msgspec.json.encode(shown, order="sorted")).hexdigest()
