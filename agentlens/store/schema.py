"""Today's tables. A change here is one more file in migrations/versions, and a new REVISION."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text

REVISION = "0003"

metadata = MetaData()


def _experiment(*, primary_key: bool) -> Column[int]:
    return Column(
        "experiment", ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=primary_key, nullable=False
    )


# What queries filter on has a column; the rest of each record is JSON, so that it can grow without a migration.
experiments = Table(
    "experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("suite", Text, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("record", Text, nullable=False),
    Column("cases", Text, nullable=False),
    sqlite_autoincrement=True,  # An id that was removed must never come to mean another experiment.
)

trials = Table(
    "trials",
    metadata,
    _experiment(primary_key=True),
    Column("case_id", Text, primary_key=True),
    Column("repetition", Integer, primary_key=True),
    Column("passed", Boolean),
    Column("summary", Text, nullable=False),
    Column("record", Text, nullable=False),
)

reports = Table("reports", metadata, _experiment(primary_key=True), Column("record", Text, nullable=False))

baselines = Table("baselines", metadata, Column("suite", Text, primary_key=True), _experiment(primary_key=False))

trajectories = Table(
    "trajectories",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("suite", Text, nullable=False),
    Column("case_id", Text, nullable=False),
    Column("names", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("openings", Text, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("answered_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("answers", LargeBinary, nullable=False),
    Column("requests", LargeBinary),
    Index("trajectories_by_case", "suite", "case_id"),
)

marks = Table(
    "marks",
    metadata,
    Column("suite", Text, primary_key=True),
    Column("case_id", Text, primary_key=True),
    Column("work", Text, primary_key=True),
    Column("check_name", Text, primary_key=True),
    Column("should_pass", Boolean, nullable=False),
    Column("record", Text, nullable=False),
)

# The records of experiments that were tidied away, so that what they spent still counts.
retired = Table(
    "retired",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("suite", Text, nullable=False),
    Column("record", Text, nullable=False),
)
