"""Opening a database, and bringing it to today's schema."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, PendingRollbackError

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.locations import make_parent, private
from agentlens.store.schema import REVISION, metadata

_BUSY_TIMEOUT_S = 60
_version = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


@contextmanager
def connect(location: str, *, create: bool) -> Iterator[sa.Connection]:
    url = _url(location, create)
    shown = url.database if url.get_backend_name() == "sqlite" else url.render_as_string(hide_password=True)
    options = {"timeout": _BUSY_TIMEOUT_S} if url.get_backend_name() == "sqlite" else {}
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
    except (ArgumentError, ImportError) as error:
        raise UsageError(
            f"{shown}: no driver for this database ({error}). PostgreSQL needs the `postgres` extra."
        ) from None
    opened, failures = False, list[BaseException]()
    sa.event.listen(engine, "handle_error", lambda context: failures.append(context.original_exception))
    try:
        with engine.connect() as connection:
            _prepare(connection, str(shown))
            opened = True
            yield connection
    except (DBAPIError, PendingRollbackError) as error:
        # After a commit has failed, the next write says only that, and not why.
        cause = error.orig if isinstance(error, DBAPIError) else next(reversed(failures), error)
        if opened:
            raise NoVerdict(f"{shown}: {cause}. The trials stored before this are kept.") from None
        raise UsageError(f"{shown}: {cause}. It was left as it is; restore it or pass another --db.") from None


def exists(location: str) -> bool:
    return "://" in location or Path(location).exists()


def _url(location: str, create: bool) -> sa.URL:
    try:
        url = sa.make_url(location) if "://" in location else sa.URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise UsageError("--db is neither a path nor a database URL.") from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        path = Path(url.database)
        if not create and not path.exists():
            raise UsageError(f"{path}: no database here. Store an experiment with `agentlens run`, or pass --db.")
        try:
            make_parent(path)
            if not path.exists() and url.database != ":memory:":
                os.close(private(path, os.O_CREAT))  # SQLite gives its other files the same mode.
        except OSError as error:
            raise UsageError(f"{path}: cannot be made ({error.strerror}). Pass another --db.") from None
    return url


def _prepare(connection: sa.Connection, shown: str) -> None:
    sqlite = connection.dialect.name == "sqlite"
    if _revision(connection, shown) != REVISION:
        # Several processes may meet a new database at once.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if sqlite else "SELECT pg_advisory_xact_lock(hashtext('agentlens'))"
        )
        revision = _revision(connection, shown)
        if revision is None:  # Made directly, since importing Alembic takes longer than a small suite.
            metadata.create_all(connection)
            _version.create(connection)
            connection.execute(_version.insert().values(version_num=REVISION))
        elif revision != REVISION:
            migrate(connection)
            for suffix in ("", "-wal", "-shm") if sqlite else ():
                with suppress(OSError):  # An earlier release let everyone read it.
                    os.chmod(shown + suffix, 0o600)
    connection.commit()
    if sqlite:
        _use_write_ahead_log(connection)
        connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
        connection.exec_driver_sql("PRAGMA foreign_keys=ON")


def _use_write_ahead_log(connection: sa.Connection) -> None:
    """Readers and writers then do not block each other. The switch needs the file to itself, and does not wait."""
    try:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    except sa.exc.OperationalError:
        connection.rollback()  # Another process is at it, or the file is read-only; either way, it works as it is.


def _revision(connection: sa.Connection, shown: str) -> str | None:
    tables = set(sa.inspect(connection).get_table_names())
    ours = {_version.name, "experiments", "trials", "reports", "baselines"}  # Those of every revision.
    # A server's database may be shared with other programs. A file is one program's own.
    if not (tables if connection.dialect.name == "sqlite" else tables & ours):
        return None
    revision = connection.scalar(sa.select(_version.c.version_num)) if ours <= tables else None
    if not (isinstance(revision, str) and len(revision) == len(REVISION) and revision.isdigit()):
        raise UsageError(f"{shown} belongs to another program. It was left as it is; pass another --db.")
    if revision > REVISION:
        raise UsageError(f"{shown} was written by a newer AgentLens. It was left as it is; upgrade to open it.")
    return revision


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")
