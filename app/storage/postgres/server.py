"""Reaching the server, and what callers are told when that fails.

Once it has been silent, every call is refused at once until a probe gets an answer. So a server
that hangs stalls the event loop one time, and not for each request.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.errors import InvalidInput, Unavailable
from app.storage.postgres.connection import LOOP_SECONDS, THREAD_SECONDS, Link, Silence
from app.storage.postgres.values import ADAPTERS

_UNAVAILABLE = (
    "The database cannot be reached, or is busy. Try again shortly. A change may have been made "
    "all the same, so repeat it with the same Idempotency-Key."
)
_BAD_URL = (
    "FITSERVE_DATABASE_URL must be postgresql+psycopg://user:password@host:port/database. "
    "In a password, write @ as %40."
)
# Of SQLSTATE: a lost connection, a refused login, a shutdown, too many connections, a lock that
# was not had in time, a transaction ended for idling, and a standby that takes no writes.
_PASSING = ("08", "28", "57", "53300", "55P03", "25P03", "25006")
_SLOW_FAILURE_SECONDS = 1
_PROBE_SECONDS = 0.2
_COMPLAINT_SECONDS = 10
# Each side also learns within half a minute that the other's host is gone, which frees its locks.
_DEFAULTS: dict[str, Any] = {
    "application_name": "fitserve",
    "connect_timeout": LOOP_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_SESSION = f"""
    SET synchronous_commit = on; SET lock_timeout = '{THREAD_SECONDS - 5}s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3
"""
logger = logging.getLogger("fitserve")


class Server:
    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = _DEFAULTS | _options_of(url) | {"client_encoding": "UTF8"}
        self._silent = threading.Event()
        self._silent_at = self._complained_at = -math.inf
        self._lock = threading.Lock()

    def connect(self, **options: Any) -> Link:
        started = time.monotonic()
        try:
            link = Link.connect(autocommit=True, context=ADAPTERS, **self._options | options)
        except psycopg.Error as error:
            slow = time.monotonic() - started > _SLOW_FAILURE_SECONDS
            raise (Silence if slow else psycopg.OperationalError)(str(error)) from None
        link.silent, link.opened_at = self._silent, started
        link.cursor().execute(_SESSION)
        return link

    def is_stale(self, link: Link) -> bool:
        """One from before a silence may lead to a host that is gone."""
        return link.opened_at < self._silent_at or link.hung_up()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        if self._silent.is_set():
            raise Unavailable(_UNAVAILABLE)
        try:
            yield
        except (psycopg.Error, DBAPIError) as error:
            cause: Any = getattr(error, "orig", error)
            lost = isinstance(cause, psycopg.OperationalError) and cause.sqlstate is None
            if not (lost or (cause.sqlstate or "").startswith(_PASSING)):
                raise
            self._note(cause)
            raise Unavailable(_UNAVAILABLE) from None

    def _note(self, cause: Exception) -> None:
        with self._lock:
            now = time.monotonic()
            if isinstance(cause, Silence) and not self._silent.is_set():
                self._silent_at = now
                self._silent.set()
                threading.Thread(target=self._probe, name="database probe", daemon=True).start()
            if now - self._complained_at > _COMPLAINT_SECONDS:
                self._complained_at = now
                logger.warning("The database failed: %s", " ".join(str(cause).split()))

    def _probe(self) -> None:
        while self._silent.is_set():
            time.sleep(_PROBE_SECONDS)
            with suppress(psycopg.Error):
                psycopg.connect(**self._options).close()
                self._silent.clear()


def _options_of(url: str) -> dict[str, Any]:
    """No complaint repeats any of the URL, whose password may have been read as another part."""
    try:
        parts = make_url(url)
        named = parts.translate_connect_args(username="user", database="dbname")
        named.update(parts.query)
        psycopg.conninfo.make_conninfo(**named)
    except (ArgumentError, ValueError, psycopg.Error):
        raise InvalidInput(_BAD_URL) from None
    if (
        parts.drivername not in ("postgresql+psycopg", "postgresql", "postgres")
        or url.count("@") > 1
    ):
        raise InvalidInput(_BAD_URL)
    return named
