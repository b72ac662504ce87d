"""Transactions that mean the same on SQLite and on PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy
from sqlalchemy import URL, Connection, event, exc, func, make_url, select
from sqlalchemy.orm import Session

from ..contract.errors import InvalidInput, Unavailable
from .rebuilding import keeping_keys

LOCK_TIMEOUT = 30
# A process that is paused or cut off inside a transaction would otherwise hold its learner's lock, and so every
# label, until TCP gives up on it after two hours.
IDLE_WRITER_TIMEOUT = 10
_BOUND_WAITS = sqlalchemy.text(
    f"SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}s', true), "
    f"set_config('idle_in_transaction_session_timeout', '{IDLE_WRITER_TIMEOUT}s', true)"
)


class Database:
    def __init__(self, location: str | Path) -> None:
        url = _url(location)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._one_writer: AbstractContextManager[object] = nullcontext()
        self._reading: dict[str, Any] = {}
        if self.is_sqlite:
            self.engine = sqlalchemy.create_engine(url, connect_args={"timeout": LOCK_TIMEOUT}, max_overflow=-1)
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
            # Before SQLite 3.51.3, a checkpoint can corrupt a write in another process. A checkpoint runs inside a
            # commit but outside SQLite's own lock, so this one is held around both.
            self._one_writer = filelock.FileLock(f"{url.database}.lock", timeout=LOCK_TIMEOUT, poll_interval=0.003)
        else:
            patience = {"connect_timeout": 5, "tcp_user_timeout": LOCK_TIMEOUT * 1000, "keepalives_idle": 10}
            self.engine = sqlalchemy.create_engine(url, connect_args=patience, pool_pre_ping=True, max_overflow=20)
            self._reading = {"isolation_level": "REPEATABLE READ"}

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot."""
        with _reporting_outage(), Session(self.engine.execution_options(**self._reading)) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits at the end. SQLite has one writer, so compute before this, not inside it."""
        writer = self.engine.execution_options(writes=True)
        with _reporting_outage(), self._one_writer, Session(writer, expire_on_commit=False) as session, session.begin():
            if not self.is_sqlite:
                session.execute(_BOUND_WAITS)
            yield session

    @contextmanager
    def change_schema(self) -> Iterator[Connection]:
        """A transaction that no other schema change runs beside."""
        with _reporting_outage(), self._one_writer, self.engine.connect() as connection:
            if self.is_sqlite:
                driver: Any = connection.connection.driver_connection
                driver.execute("PRAGMA journal_mode=WAL")
                # Rebuilding a table would otherwise delete the rows that refer to it.
                driver.execute("PRAGMA foreign_keys=OFF")
            connection.detach()
            with connection.execution_options(writes=True).begin():
                if not self.is_sqlite:
                    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('owlstream schema'))")
                with keeping_keys(connection) if self.is_sqlite else nullcontext():
                    yield connection

    def empty_log(self) -> bool:
        """SQLite's write-ahead log keeps deleted rows. False if a reader still needs it."""
        if not self.is_sqlite:
            return True
        file = str(self.engine.url.database)
        with _reporting_outage(), self._one_writer, closing(sqlite3.connect(file, timeout=0.2)) as own:
            return not own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def take_turn(session: Session, name: str) -> None:
    """Until the transaction ends, no other gets a turn of this name. SQLite has one writer anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"owlstream {name}"))))


def _url(location: str | Path) -> URL:
    if isinstance(location, Path):
        location.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        location.touch(mode=0o600)
        return URL.create("sqlite", database=str(location))
    try:
        url = make_url(location)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise InvalidInput("Set OWLSTREAM_DATABASE_URL to postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE.")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # the driver's own BEGIN comes too late to protect a read
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError, filelock.Timeout) as error:
        if isinstance(error, exc.DBAPIError) and not _is_outage(error):
            raise
        raise Unavailable("The database is unavailable. Try again shortly.") from error


def _is_outage(error: exc.DBAPIError) -> bool:
    return error.connection_invalidated or isinstance(error, exc.OperationalError | exc.InterfaceError)
