import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agentlens.store.database import migrate
from agentlens.store.schema import REVISION, metadata


def test_the_migrations_arrive_at_todays_schema(tmp_path):
    with sa.create_engine(f"sqlite:///{tmp_path}/new.db").begin() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []
