"""A connection that takes the same plain SQL as SQLite's, and gives up on a silent server."""

import asyncio
import re
import select
import threading
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import Format

Result = TypeVar("Result")

# Every request waits while the event loop does.
LOOP_SECONDS = 3
THREAD_SECONDS = 30


class Silence(psycopg.OperationalError):
    """The server did not answer."""


class Link(psycopg.Connection[Any]):
    # Set while the server is known to be silent. All of its connections share it.
    silent: threading.Event
    opened_at: float

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> Any:  # type: ignore[override]
        return self._plain_cursor().execute(_numbered(query), parameters or None)

    def executemany(self, query: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._plain_cursor().executemany(_numbered(query), parameters)

    def hung_up(self) -> bool:
        """A server says nothing to an idle connection, but for its farewell."""
        if self.closed:
            return True
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def wait(self, steps: PQGen[Result], *arguments: Any, **options: Any) -> Result:  # type: ignore[override]
        try:
            return super().wait(self._timed(steps), *arguments, **options)
        except Silence:
            self.close()
            raise

    def _timed(self, steps: PQGen[Result]) -> PQGen[Result]:
        """psycopg also resumes it ten times a second while the socket is not ready."""
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif self.silent.is_set() or time.monotonic() - heard_at > _patience():
                    raise Silence("the server does not answer")
                wanted = steps.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _plain_cursor(self) -> psycopg.RawCursor[Any]:
        cursor = psycopg.RawCursor(self)
        cursor.format = Format.BINARY
        return cursor


def _patience() -> float:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return THREAD_SECONDS
    return LOOP_SECONDS


@lru_cache(maxsize=1024)
def _numbered(query: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda match: f"${match[1] or next(numbers)}", query).encode()
