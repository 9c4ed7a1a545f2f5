"""Reading and writing experiments."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice

import msgspec
import sqlalchemy as sa

from agentlens.core.errors import NoVerdict, UsageError, did_you_mean
from agentlens.core.metrics import summarize
from agentlens.core.records import CaseRecord, Experiment, Finished, Summary, Trial
from agentlens.core.values import encode_written
from agentlens.stats.observations import Observations
from agentlens.store import MARKED
from agentlens.store.marks import Marks
from agentlens.store.schema import baselines, experiments, reports, retired, trials
from agentlens.store.trajectories import StoredTrajectories

_CASES_PER_QUERY = 200
_MARK = sa.text(
    "INSERT INTO baselines (suite, experiment) VALUES (:suite, :experiment)"
    " ON CONFLICT (suite) DO UPDATE SET experiment = excluded.experiment"
)
_ADD_TRIALS = "INSERT INTO trials (experiment, case_id, repetition, passed, summary, record) VALUES ({})"
_encoder = msgspec.json.Encoder(enc_hook=encode_written)
_decode_trial = msgspec.json.Decoder(Trial).decode
_decode_summary = msgspec.json.Decoder(Summary).decode


def _json(value: object) -> str:
    return _encoder.encode(value).decode()


class Store:
    """Every method that writes also commits."""

    def __init__(self, connection: sa.Connection) -> None:
        self._db = connection

    def begin(self, experiment: Experiment, cases: Sequence[CaseRecord]) -> None:
        """Store a new experiment, and give it its id."""
        experiment.created_at = experiment.created_at or datetime.now(UTC).isoformat(timespec="seconds")
        insert = experiments.insert().values(**_columns(experiment), cases=_json(cases)).returning(experiments.c.id)
        experiment.id = self._db.execute(insert).scalar_one()
        self._db.commit()

    def update(self, experiment: Experiment) -> None:
        self._db.execute(experiments.update().where(experiments.c.id == experiment.id).values(**_columns(experiment)))
        self._db.commit()

    def add_trials(self, finished: Sequence[Finished]) -> None:
        rows = [
            (experiment, trial.case, trial.repetition, trial.passed, _json(summary), _json(trial))
            for experiment, trial, summary in finished
        ]
        if rows:
            # Past SQLAlchemy's handling of each value, which takes longer than the insert.
            marks = ", ".join(["?" if self._db.dialect.paramstyle == "qmark" else "%s"] * len(rows[0]))
            self._db.exec_driver_sql(_ADD_TRIALS.format(marks), rows)
            self._db.commit()

    def add_whole(self, experiment: Experiment, cases: Sequence[CaseRecord], trials: Iterable[Trial]) -> None:
        """An experiment made elsewhere. If its trials turn out to be unreadable, nothing of it stays."""
        complete, experiment.complete = experiment.complete, False
        self.begin(experiment, cases)
        try:
            remaining = iter(trials)
            while batch := [(experiment.id, trial, summarize(trial)) for trial in islice(remaining, 2000)]:
                self.add_trials(batch)
        except BaseException:
            self._db.rollback()
            self.remove(experiment)
            raise
        experiment.complete = complete
        self.update(experiment)

    def save_report(self, experiment: Experiment, report: object) -> None:
        self._db.execute(reports.delete().where(reports.c.experiment == experiment.id))
        self._db.execute(reports.insert().values(experiment=experiment.id, record=_json(report)))
        self._db.commit()

    def remove(self, experiment: Experiment) -> None:
        self._db.execute(experiments.delete().where(experiments.c.id == experiment.id))
        self._db.commit()

    def retire(self, experiment: Experiment) -> None:
        """Remove it, but keep its record if it spent anything."""
        was_there = self._db.execute(experiments.delete().where(experiments.c.id == experiment.id)).rowcount
        if was_there and experiment.facts.spend.trials:
            self._db.execute(
                retired.insert().values(id=experiment.id, suite=experiment.suite, record=_json(experiment))
            )
        self._db.commit()

    def retired_experiments(self, suite: str) -> list[Experiment]:
        records = self._db.scalars(sa.select(retired.c.record).where(retired.c.suite == suite))
        return [msgspec.json.decode(record, type=Experiment) for record in records]

    def marks(self, suite: str) -> Marks:
        return Marks(self._db, suite)

    def remove_unscored(self, experiment: Experiment) -> None:
        self._db.execute(trials.delete().where(trials.c.experiment == experiment.id, trials.c.passed.is_(None)))
        self._db.commit()

    def remove_trials(self, experiment: Experiment) -> None:
        self._db.execute(trials.delete().where(trials.c.experiment == experiment.id))
        self._db.commit()

    def trajectories(self, suite: str, max_age_days: float) -> StoredTrajectories:
        return StoredTrajectories(self._db, suite, max_age_days)

    def reclaim_space(self) -> None:
        self._db.commit()
        if self._db.dialect.name == "sqlite":
            self._db.exec_driver_sql("VACUUM")

    def damage(self) -> str | None:
        """Of a SQLite file: the first fault that reading all of it shows. A record that cannot be read raises."""
        if (found := str(self._db.exec_driver_sql("PRAGMA integrity_check(1)").scalar())) != "ok":
            return found
        for experiment in self.experiments():
            self.cases(experiment)
            for records in (self.summaries(experiment), self.trials(experiment)):
                deque(records, maxlen=0)
        return None

    def mark_baseline(self, suite: str, experiment: Experiment | None) -> None:
        if experiment:  # In one statement, since other runs may be marking theirs.
            self._db.execute(_MARK, {"suite": suite, "experiment": experiment.id})
            experiment.expendable = False
            self.update(experiment)
        else:
            self._db.execute(baselines.delete().where(baselines.c.suite == suite))
        self._db.commit()

    def baselines(self) -> dict[str, Experiment]:
        """By suite."""
        marked = self._select(experiments.c.id.in_(sa.select(baselines.c.experiment)))
        return {experiment.suite: experiment for experiment in marked}

    def experiments(
        self, suite: str | None = None, limit: int | None = None, before: int = 2**31 - 1
    ) -> list[Experiment]:
        """Newest first."""
        of_suite = sa.true() if suite is None else experiments.c.suite == suite
        return self._select(of_suite & (experiments.c.id < before), limit)

    def count_expendable(self, suite: str) -> int:
        is_expendable = experiments.c.record.contains('"expendable":true')
        return self._db.execute(
            sa.select(sa.func.count()).where(experiments.c.suite == suite, is_expendable)
        ).scalar_one()

    def get(self, number: int | None) -> Experiment | None:
        return next(iter(self._select(experiments.c.id == number)), None) if number else None

    def look_up(self, reference: str, suite: str | None = None) -> Experiment | None:
        """By id, or the newest of that name: one of `suite` before another's, and a complete one before a partial."""
        if reference == MARKED:
            marked = [found for name, found in self.baselines().items() if suite in (None, name)]
            if len(marked) == 1:
                return marked[0]
        is_id = reference.isascii() and reference.isdigit() and len(reference) < 10
        found = self._select(experiments.c.id == int(reference)) if is_id else []
        found = found or self._select(experiments.c.name == reference)
        return max(found, key=lambda each: (each.suite == suite, each.complete), default=None)

    def find(self, reference: str, suite: str | None = None, *, complete: bool = False) -> Experiment:
        if (found := self.look_up(reference, suite)) and complete and not found.complete:
            raise NoVerdict(f"Experiment {found.id} (`{found.name}`) stopped before every case had run. Run it again.")
        if found:
            return found
        if reference == MARKED:
            whose = f"The suite `{suite}` has no" if suite else "There is no single"
            raise UsageError(f"{whose} marked baseline. Mark one with `agentlens run SUITE --set-baseline`.")
        near = did_you_mean(reference, self._db.scalars(sa.select(experiments.c.name).distinct()))
        raise UsageError(f"There is no experiment `{reference}`.{near} `agentlens experiments ls` lists them.")

    def cases(self, experiment: Experiment) -> list[CaseRecord]:
        stored = self._db.execute(sa.select(experiments.c.cases).where(experiments.c.id == experiment.id)).scalar_one()
        return msgspec.json.decode(stored, type=list[CaseRecord])

    def report(self, experiment: Experiment) -> str | None:
        stored: str | None = self._db.scalar(sa.select(reports.c.record).where(reports.c.experiment == experiment.id))
        return stored

    def trials(self, experiment: Experiment, case: str | None = None) -> Iterator[Trial]:
        query = sa.select(trials.c.record).where(trials.c.experiment == experiment.id)
        if case is not None:
            query = query.where(trials.c.case_id == case)
        return map(_decode_trial, self._db.scalars(query.order_by(trials.c.case_id, trials.c.repetition)))

    def trials_by_case(self, experiment: Experiment, cases: Iterable[str]) -> Iterator[list[Trial]]:
        """A list for each of `cases`. No query stays open in between, so the caller may write."""
        remaining = iter(cases)
        while page := {case: list[Trial]() for case in islice(remaining, _CASES_PER_QUERY)}:
            query = sa.select(trials.c.record).where(trials.c.experiment == experiment.id, trials.c.case_id.in_(page))
            for trial in map(_decode_trial, self._db.scalars(query.order_by(trials.c.case_id, trials.c.repetition))):
                page[trial.case].append(trial)
            yield from page.values()

    def observe(self, experiment: Experiment, positions: Mapping[str, int], into: Observations) -> Observations:
        """Add the experiment's trials of the cases in `positions`."""
        for case, repetition, passed, summary in self.summaries(experiment):
            if case in positions:
                into.add(positions[case], repetition, passed, summary)
        return into

    def summaries(self, experiment: Experiment) -> Iterator[tuple[str, int, bool | None, Summary]]:
        """Each with its trial's case, repetition and outcome."""
        query = sa.select(trials.c.case_id, trials.c.repetition, trials.c.passed, trials.c.summary)
        query = query.where(trials.c.experiment == experiment.id).order_by(trials.c.case_id, trials.c.repetition)
        for rows in self._db.execute(query).partitions(2000):
            for case, repetition, passed, summary in rows:
                yield case, repetition, passed, _decode_summary(summary)

    def tallies(self, experiment: Experiment, rounds: int | None = None) -> dict[str, tuple[int, int]]:
        """Passes and scored trials, by case."""
        passes = sa.func.count().filter(trials.c.passed)
        query = sa.select(trials.c.case_id, passes, sa.func.count(trials.c.passed)).group_by(trials.c.case_id)
        if rounds is not None:
            query = query.where(trials.c.repetition < rounds)
        return {
            case: (won, run) for case, won, run in self._db.execute(query.where(trials.c.experiment == experiment.id))
        }

    def _select(self, condition: sa.ColumnElement[bool], limit: int | None = None) -> list[Experiment]:
        query = sa.select(experiments.c.id, experiments.c.record).where(condition)
        rows = self._db.execute(query.order_by(experiments.c.id.desc()).limit(limit))
        return [msgspec.structs.replace(msgspec.json.decode(record, type=Experiment), id=id_) for id_, record in rows]


def _columns(experiment: Experiment) -> dict[str, object]:
    return {
        "name": experiment.name,
        "suite": experiment.suite,
        "complete": experiment.complete,
        "record": _json(experiment),
    }
