"""SQLite with one door for writes: a file lock, then `BEGIN IMMEDIATE`.

Waiting on the lock is fair and quick where SQLite's own busy handler sleeps, and since
checkpoints run inside commits, none can race a write.
"""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import orjson
from sqlalchemy import Connection, QueuePool, create_engine

from app.storage.database import SILENT_RUNNER_SECONDS, Database, Reader, bare
from app.storage.encoding import new_id, to_json
from app.storage.notifications import Notifications

FILE_NAME = "fitserve.db"
_BUSY_SECONDS = 30
_PROBE_SECONDS = 2
_WAL_BYTES_KEPT = 2**24
# Few, since every writer waits for a checkpoint.
_CHECKPOINT_PAGES = 256


class Sqlite(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.job_changes = Notifications(folder / "listeners")
        self._path = folder / FILE_NAME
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

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._locked():
            # Writers take turns, so they share one connection, whose page cache stays warm.
            connection = self._writer = self._writer or self._first_writer()
            with connection.begin():
                bare(connection).execute("BEGIN IMMEDIATE")
                yield connection

    def raw(self) -> Reader:
        if not hasattr(self._per_thread, "connection"):
            self._per_thread.connection = self._connect()
        connection: Reader = self._per_thread.connection
        return connection

    def identity(self) -> str:
        # A link is made with its text or not at all. A copy has that text, but another inode.
        link = self._path.with_name("identity")
        with suppress(FileExistsError):
            link.symlink_to(new_id())
        return f"{link.readlink()} {link.lstat().st_ino}"

    def works(self) -> bool:
        """On a new connection, since an old one goes on reading a file that has been removed."""
        address = f"{self._path.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(address, _PROBE_SECONDS, uri=True)) as connection:
                connection.execute("SELECT max(position) FROM jobs").fetchall()
        except sqlite3.Error:
            return False
        return True

    def runner_beats(self) -> bool:
        try:
            return time.time() - self._beat_file.stat().st_mtime < SILENT_RUNNER_SECONDS
        except OSError:
            return False

    def release_space(self) -> None:
        """On a full disk it may fail, and the freed pages then serve the next rows."""
        with (
            self._locked(),
            suppress(sqlite3.OperationalError),
            closing(self._connect()) as connection,
        ):
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._thread_lock:
            if self._writer:
                self._writer.close()
        self._engine.dispose()
        self._lock_file.close()

    def _first_writer(self) -> Connection:
        with closing(self._connect()) as connection:
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                # Vacuuming can only be chosen before anything is written.
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                connection.execute("PRAGMA journal_mode = WAL")
        return self._engine.connect()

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
