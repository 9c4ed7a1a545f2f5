"""Marks on a judge's verdicts get a table, and so do the records of experiments that were tidied away."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "marks",
        sa.Column("suite", sa.Text, primary_key=True),
        sa.Column("case_id", sa.Text, primary_key=True),
        sa.Column("work", sa.Text, primary_key=True),
        sa.Column("check_name", sa.Text, primary_key=True),
        sa.Column("should_pass", sa.Boolean, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "retired",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
