"""What the service asks of its database, whether that is SQLite or PostgreSQL."""

import fcntl
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol, cast

from sqlalchemy import Connection

from app.storage.notifications import Notifications

SILENT_RUNNER_SECONDS = 15
_TURNS = 251  # locks, which names share by their hash


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Reader(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Rows:
        """Plain SQL, with `?` or `?1` for each parameter."""


class Writer(Reader, Protocol):
    def executemany(self, query: str, parameters: Iterable[Sequence[Any]], /) -> object: ...


class Database(ABC):
    """`folder` is this host's own."""

    job_changes: Notifications

    def __init__(self, folder: Path) -> None:
        self._beat_file = folder / "runner.beat"
        self._turns = folder / "turns"
        self._turns.mkdir(mode=0o700, exist_ok=True)

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view of the database."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """The only writer, in a transaction that is on disk when the block ends.

        Keep it short, and off the event loop.
        """

    @abstractmethod
    def raw(self) -> Reader:
        """For keyed reads that cannot afford SQLAlchemy. Each sees all that was committed."""

    @abstractmethod
    def identity(self) -> str:
        """Tells this database from any other, and from a copy of itself."""

    @abstractmethod
    def works(self) -> bool: ...

    @abstractmethod
    def runner_beats(self) -> bool:
        """Whether a job runner has called `beat` of late."""

    @abstractmethod
    def release_space(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def beat(self) -> None:
        """The file also serves a container's health check."""
        self._beat_file.touch()

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Keeps those who work on one thing from wasting each other's work. It blocks no writer."""
        with (self._turns / str(turn_number(name))).open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def turn_number(name: str) -> int:
    return zlib.crc32(name.encode()) % _TURNS


def bare(connection: Connection) -> Writer:
    """The driver's own connection, inside the same transaction."""
    return cast(Writer, connection.connection.driver_connection)
