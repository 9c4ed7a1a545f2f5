"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _experiment(*, primary_key: bool) -> sa.Column[int]:
    owner = sa.ForeignKey("experiments.id", ondelete="CASCADE")
    return sa.Column("experiment", sa.Integer, owner, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("cases", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "trials",
        _experiment(primary_key=True),
        sa.Column("case_id", sa.Text, primary_key=True),
        sa.Column("repetition", sa.Integer, primary_key=True),
        sa.Column("passed", sa.Boolean),
        sa.Column("labelled", sa.Boolean, nullable=False),
        sa.Column("measures", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table("reports", _experiment(primary_key=True), sa.Column("record", sa.Text, nullable=False))
    op.create_table("baselines", sa.Column("suite", sa.Text, primary_key=True), _experiment(primary_key=False))
