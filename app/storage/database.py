"""SQLite with one door for writes: a file lock, then `BEGIN IMMEDIATE`.

Waiting on the lock is fair and quick where SQLite's own busy handler sleeps, and since
checkpoints run inside commits, none can race a write.
"""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

import orjson
from sqlalchemy import Connection, QueuePool, create_engine

from app.storage.encoding import to_json

_BUSY_SECONDS = 30
_WAL_BYTES_KEPT = 2**24
# Few, since every writer waits for a checkpoint.
_CHECKPOINT_PAGES = 256


class Database:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "fitserve.db"
        self._lock_file = (folder / "write.lock").open("a")
        self._thread_lock = threading.Lock()
        self._per_thread = threading.local()
        self._writer: Connection | None = None
        self._engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=orjson.loads,
        )
        with self._locked(), closing(self._connect()) as connection:
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                # Vacuuming can only be chosen before anything is written.
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                connection.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view of the database."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Keep it short, and off the loop."""
        with self._locked():
            # Writers take turns, so they share one connection, whose page cache stays warm.
            connection = self._writer = self._writer or self._engine.connect()
            with connection.begin():
                bare(connection).execute("BEGIN IMMEDIATE")
                yield connection

    def raw(self) -> sqlite3.Connection:
        """This thread's bare connection, for keyed reads that cannot afford SQLAlchemy."""
        if not hasattr(self._per_thread, "connection"):
            self._per_thread.connection = self._connect()
        connection: sqlite3.Connection = self._per_thread.connection
        return connection

    def release_space(self) -> None:
        with self._locked(), closing(self._connect()) as connection:
            connection.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        with self._thread_lock:
            if self._writer:
                self._writer.close()
        self._engine.dispose()
        self._lock_file.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        # Some builds write zeros over every freed page, which stalls the folding of a journal.
        connection.execute("PRAGMA secure_delete = FAST")
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}")
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES_KEPT}")
        return connection

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)


def bare(connection: Connection) -> sqlite3.Connection:
    """The driver's own connection, inside the same transaction."""
    return cast(sqlite3.Connection, connection.connection.driver_connection)
