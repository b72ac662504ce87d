"""Transactions that mean the same on SQLite and on PostgreSQL."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from time import monotonic, sleep
from typing import Any, Concatenate, ParamSpec, TypeVar

import filelock
import sqlalchemy
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Executable,
    LargeBinary,
    Select,
    event,
    exc,
    func,
    make_url,
    select,
)
from sqlalchemy.orm import Session

from ...contract.errors import InvalidInput, Unavailable
from ...contract.overview import StoreHealth
from .sqlite_rebuild import keeping_keys

logger = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
SessionWork = Callable[Concatenate[Session, Arguments], Result]
RETRY_SECONDS = 2
LOCK_TIMEOUT = 30
LOCK_POLL_SECONDS = 0.003
# Until it closes, a PostgreSQL connection keeps buffers as large as the largest weights that it has carried.
CONNECTION_SECONDS = 300
PAGES_A_TRANSACTION = 256
_INCREMENTAL = 2  # a value of SQLite's auto_vacuum
_BINARY_FORMAT = 1  # libpq's; psycopg is imported only where PostgreSQL is used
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
            self._one_writer = filelock.FileLock(f"{url.database}.lock", LOCK_TIMEOUT, poll_interval=LOCK_POLL_SECONDS)
        else:
            patience = {"connect_timeout": 5, "tcp_user_timeout": LOCK_TIMEOUT * 1000, "keepalives_idle": 10}
            # Behind PgBouncer, the next transaction may get a server connection that never saw a prepared statement.
            options = patience | {"prepare_threshold": None}
            self.engine = sqlalchemy.create_engine(
                url, connect_args=options, pool_pre_ping=True, pool_recycle=CONNECTION_SECONDS, max_overflow=20
            )
            event.listen(self.engine, "before_cursor_execute", _read_bytes_as_bytes, named=True)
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

    def run_read(
        self, work: SessionWork[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Calls `work(session, ...)` in a snapshot of its own."""
        with self.read() as session:
            return work(session, *args, **kwargs)

    def run_write(
        self, work: SessionWork[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Calls `work(session, ...)` in a transaction of its own."""
        with self.write() as session:
            return work(session, *args, **kwargs)

    def first_row(self, statement: Executable, **values: object) -> Any:
        """For what every frame asks: without the ORM, it takes a quarter of the time.

        None on any failure too. The caller then reads in full, which reports it.
        """
        with suppress(exc.SQLAlchemyError), self.engine.connect() as connection:
            return connection.execute(statement, values).first()
        return None

    def last_change(self) -> int | None:
        """A number that stays the same only while nothing is committed. It never waits, so an event loop may ask.

        None where that cannot be told at once, as on PostgreSQL.
        """
        if self.is_sqlite:
            with suppress(sqlite3.Error):
                return self._watching.execute("PRAGMA data_version").fetchone()[0]
        return None

    @cached_property
    def _watching(self) -> sqlite3.Connection:
        """Each connection has a number of its own, which leaves out its own commits."""
        return sqlite3.connect(str(self.engine.url.database), timeout=0, check_same_thread=False)

    def health(self) -> StoreHealth:
        """Raises if it is down."""
        if self.is_sqlite:
            file = Path(str(self.engine.url.database))
            return StoreHealth(up=True, used_bytes=file.stat().st_size, free_bytes=shutil.disk_usage(file).free)
        with self.read() as session:
            size = session.scalar(select(func.pg_database_size(func.current_database())))
        return StoreHealth(up=True, used_bytes=size)

    @contextmanager
    def change_schema(self) -> Iterator[Connection]:
        """A transaction that no other schema change runs beside."""
        with _reporting_outage(), self._one_writer, self.engine.connect() as connection:
            if self.is_sqlite:
                driver: Any = connection.connection.driver_connection
                if not driver.execute("PRAGMA page_count").fetchone()[0]:
                    driver.execute(f"PRAGMA auto_vacuum={_INCREMENTAL}")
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
        with self._own_connection(timeout=0.2) as own, self._one_writer:
            return not own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def allow_shrinking(self) -> None:
        """Rewrites, once, a SQLite file that was made unable to shrink. No one can write meanwhile."""
        if not self.is_sqlite:
            return
        with self._own_connection(LOCK_TIMEOUT) as own, self._one_writer:
            if own.execute("PRAGMA auto_vacuum").fetchone()[0] == _INCREMENTAL:
                return
            try:
                own.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM")
            except sqlite3.OperationalError as error:
                logger.warning(
                    "The database cannot shrink yet (%s). That needs one start with twice its size free on disk.", error
                )
        self.empty_log()

    def shrink(self, seconds: float) -> None:
        """Gives SQLite's free pages back to the disk, for at most so long, and a few at a time so that labels go on."""
        if not self.is_sqlite:
            return
        deadline = monotonic() + seconds
        with self._own_connection(LOCK_TIMEOUT) as own:
            if not _can_shrink(own):
                return
            own.execute("PRAGMA cache_size=-65536")  # KiB; each page that moves is looked up in the list of free ones
            while _can_shrink(own) and monotonic() < deadline:
                with self._one_writer:
                    own.executescript(f"PRAGMA incremental_vacuum({PAGES_A_TRANSACTION})")
                sleep(2 * LOCK_POLL_SECONDS)
        self.empty_log()  # the file is cut only at a checkpoint

    @contextmanager
    def _own_connection(self, timeout: float) -> Iterator[sqlite3.Connection]:
        """For what SQLite does only outside a transaction."""
        with _reporting_outage(), closing(sqlite3.connect(str(self.engine.url.database), timeout=timeout)) as own:
            _configure_sqlite(own, None)
            yield own


def retry_through_outage(work: Callable[[], Result]) -> Result:
    """For as long as it lasts, since an outage should not cost an hour's training."""
    while True:
        with suppress(Unavailable):
            return work()
        sleep(RETRY_SECONDS)


def count_rows(session: Session, *conditions: ColumnElement[bool]) -> int:
    return session.scalars(select(func.count()).where(*conditions)).one()


def advisory_lock(session: Session, name: str) -> None:
    """Until the transaction ends, no other gets the lock of this name. SQLite has one writer anyway."""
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


def _can_shrink(connection: sqlite3.Connection) -> bool:
    mode, free_pages = connection.execute("SELECT * FROM pragma_auto_vacuum, pragma_freelist_count").fetchone()
    return mode == _INCREMENTAL and free_pages > 0


def _read_bytes_as_bytes(cursor: Any, context: Any, **_: object) -> None:
    """As text they would double in size, and PostgreSQL sends no row over 1 GiB."""
    query = getattr(context.compiled, "statement", None)
    if isinstance(query, Select) and any(isinstance(column.type, LargeBinary) for column in query.selected_columns):
        cursor.format = _BINARY_FORMAT


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError, filelock.Timeout, sqlite3.OperationalError) as error:
        if isinstance(error, exc.DBAPIError) and not _is_outage(error):
            raise
        raise Unavailable("The database is unavailable. Try again shortly.") from error


def _is_outage(error: exc.DBAPIError) -> bool:
    return error.connection_invalidated or isinstance(error, exc.OperationalError | exc.InterfaceError)
