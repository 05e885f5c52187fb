"""A file lives as long as some table's `blob` column names it."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from sqlalchemy import Connection, column, inspect, select, table

from app.errors import Conflict, Damaged, NotFound, Unavailable
from app.settings import DAY
from app.storage.schema import metadata
from app.storage.store import Store

# No write of a blob is this far apart from the commit of its row.
_ORPHAN_SECONDS = 3600
# S3 dates an object from the start of its upload, and by a clock of its own.
_SHARED_ORPHAN_SECONDS = DAY


@contextmanager
def adding(store: Store, blob: str | None) -> Iterator[Connection]:
    """A write that may name this new blob. If it does not, the blob goes."""
    try:
        with store.database.write() as connection:
            yield connection
    finally:
        if blob and not _is_named(store.database.write, blob):
            store.blobs.delete(blob)


@contextmanager
def unless_deleted(store: Store, blob: str) -> Iterator[None]:
    """For reading a blob: it is no damage if it has gone with its row."""
    try:
        yield
    except (Damaged, FileNotFoundError) as error:
        if _is_named(store.database.read, blob):
            raise
        raise NotFound("It has just been deleted. Choose another.") from error


def sweep(store: Store, thorough: bool = False) -> None:
    """Those of this host's dead processes, and if `thorough`, old ones of no known writer."""
    with store.writers.ended() as tokens:
        if not (tokens or thorough):
            return
        age = _SHARED_ORPHAN_SECONDS if store.settings.storage_url else _ORPHAN_SECONDS
        # A writer that lives may yet name its file, after a long job or a machine's sleep.
        old, known = time.time() - age, store.writers.known()
        loose = {
            name
            for name, modified in store.blobs.listing()
            if name.startswith(tokens)
            or (thorough and modified < old and not name.startswith(known))
        }
        # As a writer, so that a commit that outlived its process has landed.
        with store.database.write() as connection:
            loose -= named_blobs(connection)
        for name in loose:
            store.blobs.delete(name)


def refuse_lost_database(store: Store, connection: Connection) -> None:
    """A new database names no file, so it would sweep away those of the one that is missing."""
    with suppress(Unavailable, FileNotFoundError):  # A bucket may be made after the first start.
        if not inspect(connection).get_table_names() and any(store.blobs.listing()):
            raise Conflict(
                f"{store.blobs.address.url} holds files, but their database is missing or empty. "
                "Put it back, move the files away, or name a new data folder or database."
            )


def named_blobs(connection: Connection) -> set[str]:
    """It asks the database for its tables, since this process may not have imported them all."""
    named: set[str] = set()
    for (_, name), columns in inspect(connection).get_multi_columns().items():
        if any(each["name"] == "blob" for each in columns):
            named.update(filter(None, connection.scalars(select(table(name, column("blob"))))))
    return named


def _is_named(view: Callable[[], AbstractContextManager[Connection]], blob: str) -> bool:
    columns = [each.c.blob for each in metadata.tables.values() if "blob" in each.c]
    with view() as connection:
        return any(connection.scalar(select(each).where(each == blob)) for each in columns)
