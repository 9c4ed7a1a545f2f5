"""One suite's stored trajectories. The table bounds itself as it is written."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from agentlens.core.trajectories import Trajectory
from agentlens.store.schema import trajectories

MOST_PER_CASE = 40
_WITH_REQUESTS = 5
"""Only so many of a case keep the text of their requests, which is most of their size."""
_MOST_NAMES = 100
_ROWS_PER_QUERY = 500

_column = trajectories.c
_NEWEST_FIRST = _column.stored_at.desc(), _column.id.desc()


class StoredTrajectories:
    def __init__(self, connection: sa.Connection, suite: str, max_age_days: float) -> None:
        self._db, self._suite, self._max_age_s = connection, suite, max_age_days * 86_400
        self._began, self._has_expired = time.time(), False

    @cached_property
    def _cases(self) -> set[str]:
        """So that an agent without a model costs one query, not one for each case."""
        return set(self._db.scalars(sa.select(_column.case_id).where(_column.suite == self._suite).distinct()))

    def of_case(self, case: str) -> list[Trajectory]:
        """Those that were stored before this command began, the newest first."""
        if case not in self._cases:
            return []
        query = sa.select(trajectories).where(
            _column.suite == self._suite,
            _column.case_id == case,
            _column.stored_at < self._began,
            _column.answered_at >= self._began - self._max_age_s,
        )
        return [
            Trajectory(
                case=case,
                names=row.names.split(),
                digest=row.digest,
                openings=row.openings.split(),
                stored_at=row.stored_at,
                answered_at=row.answered_at,
                answers=row.answers,
                requests=row.requests,
            )
            for row in self._db.execute(query.order_by(*_NEWEST_FIRST))
        ]

    def add(self, new: Sequence[Trajectory]) -> None:
        for start in range(0, len(new), _ROWS_PER_QUERY):
            page = new[start : start + _ROWS_PER_QUERY]
            if self._db.dialect.name == "postgresql":  # Two checks that trim the same cases could deadlock.
                self._db.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('agentlens trajectories'))")
            self._expire()
            self._db.execute(trajectories.insert(), [self._row(each) for each in page])
            self._trim({each.case for each in page})
            self._db.commit()

    def _row(self, trajectory: Trajectory) -> dict[str, Any]:
        return {
            "suite": self._suite,
            "case_id": trajectory.case,
            "names": " ".join(trajectory.names),
            "digest": trajectory.digest,
            "openings": " ".join(trajectory.openings),
            "stored_at": trajectory.stored_at,
            "answered_at": trajectory.answered_at,
            "expires_at": trajectory.answered_at + self._max_age_s,
            "answers": trajectory.answers,
            "requests": trajectory.requests,
        }

    def _expire(self) -> None:
        """Other suites' too, by the age that they were stored with: a suite may never run again."""
        if not self._has_expired:
            too_old = (_column.suite == self._suite) & (_column.answered_at < self._began - self._max_age_s)
            self._db.execute(trajectories.delete().where(too_old | (_column.expires_at < self._began)))
            self._has_expired = True

    def _trim(self, cases: set[str]) -> None:
        """Of identical ones the newest stays, and takes the others' names."""
        has_requests = _column.requests.is_not(None).label("has_requests")
        query = sa.select(_column.id, _column.case_id, _column.digest, _column.names, has_requests)
        query = query.where(_column.suite == self._suite, _column.case_id.in_(cases)).order_by(*_NEWEST_FIRST)
        alike: defaultdict[str, dict[str, list[Any]]] = defaultdict(dict)
        for row in self._db.execute(query):
            alike[row.case_id].setdefault(row.digest, []).append(row)
        removed, renamed, shortened = [], [], []
        for place, (newest, *others) in (each for case in alike.values() for each in enumerate(case.values())):
            removed += [{"row": row.id} for row in [*others, *[newest] * (place >= MOST_PER_CASE)]]
            if others:
                names = list({name: None for row in (newest, *others) for name in row.names.split()})
                renamed.append({"row": newest.id, "names": " ".join(names[:_MOST_NAMES])})
            if newest.has_requests and place >= _WITH_REQUESTS:
                shortened.append({"row": newest.id, "requests": None})
        is_row = _column.id == sa.bindparam("row")
        for rows in filter(None, (renamed, shortened)):
            self._db.execute(trajectories.update().where(is_row), rows)
        if removed:
            self._db.execute(trajectories.delete().where(is_row), removed)
