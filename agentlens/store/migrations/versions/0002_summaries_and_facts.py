"""Each trial gets a summary, and each experiment the facts that only its report held. Trajectories get a table."""

import msgspec
import sqlalchemy as sa
from alembic import op

from agentlens.core.metrics import summarize
from agentlens.core.records import Trial

revision = "0002"
down_revision = "0001"

_PAGE = sa.text(
    "SELECT experiment, case_id, repetition, record FROM trials"
    " WHERE (experiment, case_id, repetition) > (:experiment, :case_id, :repetition)"
    " ORDER BY experiment, case_id, repetition LIMIT 500"
)
_SET_SUMMARY = sa.text(
    "UPDATE trials SET summary = :record"
    " WHERE experiment = :experiment AND case_id = :case_id AND repetition = :repetition"
)
_REPORT = sa.text("SELECT record FROM reports WHERE experiment = :id")


def upgrade() -> None:
    db = op.get_bind()
    op.create_table(
        "trajectories",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("case_id", sa.Text, nullable=False),
        sa.Column("names", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("openings", sa.Text, nullable=False),
        sa.Column("stored_at", sa.Double, nullable=False),
        sa.Column("answered_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("answers", sa.LargeBinary, nullable=False),
        sa.Column("requests", sa.LargeBinary),
        sa.Index("trajectories_by_case", "suite", "case_id"),
    )
    op.alter_column("trials", "measures", new_column_name="summary")
    op.drop_column("trials", "labelled")
    rows = [{"experiment": 0, "case_id": "", "repetition": 0}]
    while rows := [dict(row) for row in db.execute(_PAGE, rows[-1]).mappings()]:
        for row in rows:
            row["record"] = msgspec.json.encode(summarize(msgspec.json.decode(str(row["record"]), type=Trial))).decode()
        db.execute(_SET_SUMMARY, rows)

    for number, text in db.execute(sa.text("SELECT id, record FROM experiments")).all():
        record, report = msgspec.json.decode(text), msgspec.json.decode(db.scalar(_REPORT, {"id": number}) or "{}")
        record["facts"] = {
            "mode": "paired" if record.get("paired_with") else "alone",
            "stopped": "it reached a limit" if record.pop("stopped", False) else None,
            "changes": {
                "added": report.get("added_cases", []),
                "removed": [{"id": case} for case in report.get("removed_cases", [])],
                "changed": report.get("changed_cases", []),
            },
        }
        update = sa.text("UPDATE experiments SET record = :record WHERE id = :id")
        db.execute(update, {"id": number, "record": msgspec.json.encode(record).decode()})
