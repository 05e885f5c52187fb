"""PostgreSQL with one door for writes: an advisory lock, held to the end of the transaction.

A writer reads only once it has the lock, so it sees all that earlier writers did, as on SQLite.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Integer, create_engine, event, make_url
from sqlalchemy.exc import DisconnectionError

from app.errors import Unavailable
from app.storage.database import SILENT_RUNNER_SECONDS, Database, Reader, Rows, bare, turn_number
from app.storage.postgres.connection import Link
from app.storage.postgres.notifications import Broadcasts
from app.storage.postgres.server import Server

_IDLE_CONNECTIONS = 8
_LOCKS = 0x66697473  # the first half of each advisory lock's key: "fits"
_WRITE_LOCK = -1
# A process that is frozen while it holds a lock loses it, and its transaction.
_LOCK = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT pg_advisory_xact_lock({_LOCKS}, {{}})
"""
_IDENTITY = """
    SELECT system_identifier, pg_database.oid FROM pg_control_system(), pg_database
    WHERE datname = current_database()
"""
_RUNNER = "fitserve job runner"
_BEATING = f"""
    SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = '{_RUNNER}'
    AND state_change > now() - interval '{SILENT_RUNNER_SECONDS}s'
"""


class Postgres(Database):
    def __init__(self, url: str, folder: Path) -> None:
        super().__init__(folder)
        self._server, self._url = Server(url), make_url(url)
        self.job_changes = Broadcasts(folder / "listeners", self._server, self)
        self._thread_lock = threading.Lock()
        self._runner: Link | None = None
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._server.connect,
            pool_size=_IDLE_CONNECTIONS,
            max_overflow=-1,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
        # Otherwise each integer parameter is cast to 32 bits.
        self._engine.dialect.colspecs = {**self._engine.dialect.colspecs, Integer: Integer}
        event.listen(self._engine, "checkout", self._replace_if_stale)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._thread_lock, self._transaction(_LOCK.format(_WRITE_LOCK)) as connection:
            yield connection

    def raw(self) -> Reader:
        return self

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Rows:
        with self._server.reaching(), closing(self._engine.raw_connection()) as pooled:
            link = cast(Link, pooled.driver_connection)
            try:
                return cast(Rows, link.execute(query, parameters))
            finally:
                if link.closed:
                    pooled.invalidate()

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        with super().turn(name):
            held = ExitStack()
            held.enter_context(self._transaction(_LOCK.format(turn_number(name))))
            try:
                yield
            finally:
                # What was committed in the turn stands, whatever became of its lock.
                with suppress(Unavailable):
                    held.close()

    def identity(self) -> str:
        """A server cloned from a snapshot differs from its original in nothing but its address."""
        return repr([self._url.host, self._url.port, self.execute(_IDENTITY).fetchall()])

    def works(self) -> bool:
        """A new connection, since making one has a short time limit."""
        try:
            with self._server.reaching(), self._server.connect():
                return True
        except Unavailable:
            return False

    def beat(self) -> None:
        """The server notes by its own clock when each connection last spoke."""
        with self._server.reaching():
            if self._runner and self._server.is_stale(self._runner):
                self._runner.close()
                self._runner = None
            self._runner = self._runner or self._server.connect(application_name=_RUNNER)
            self._runner.execute("SELECT 1")
        super().beat()

    def runner_beats(self) -> bool:
        try:
            return bool(self.execute(_BEATING).fetchall())
        except Unavailable:
            return False

    def release_space(self) -> None:
        """The server vacuums by itself."""

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._server.reaching(), self._engine.begin() as connection:
            link = cast(Link, bare(connection))
            link.cursor().execute(begin.encode(), prepare=False)
            yield connection
            # Its COMMIT would roll back, and report no error.
            if link.info.transaction_status == TransactionStatus.INERROR:
                raise RuntimeError("A database error was swallowed inside a transaction")

    def _replace_if_stale(self, link: Link, *_: object) -> None:
        if self._server.is_stale(link):
            raise DisconnectionError
