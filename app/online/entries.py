"""A live version on disk: its whole state as of some update, and a delta for each one since."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from app.errors import Damaged, NotFound
from app.models.references import Version, exists
from app.models.service import stage
from app.online.tables import journal
from app.storage.database import Reader, Writer
from app.storage.store import Store
from app.storage.sweep import adding

_INSERT = "INSERT INTO journal (version_id, sequence, whole, delta) VALUES (?, ?, ?, ?)"
_SINCE = (
    "SELECT sequence, whole, delta, blob FROM journal WHERE version_id = ? AND sequence > ? "
    "ORDER BY sequence"
)
_BYTES_DROPPED_AT_ONCE = 2**20
_LOST = "Part of what this model learned is lost. Roll it back."


class Entry(NamedTuple):
    sequence: int
    whole: bool
    content: bytes
    blob: str | None  # has the content instead


def start(connection: Writer, version: Version, whole: bytes) -> None:
    connection.execute(_INSERT, (version.id, version.sequence, True, whole))


def append(connection: Writer, version: Version, content: bytes) -> None:
    connection.execute(_INSERT, (version.id, version.sequence + 1, False, content))
    connection.execute("UPDATE versions SET sequence = sequence + 1 WHERE id = ?", (version.id,))


def since(store: Store, version: Version, known: int) -> list[Entry]:
    """What leads from the sequence number `known`, or -1, to the version's or beyond."""
    entries = _entries(store.database.raw(), version, known)
    while key := entries[0].blob:
        try:
            entries[0] = entries[0]._replace(content=store.blobs.path(key).read_bytes())
            break
        except (Damaged, FileNotFoundError):
            # A later fold may have just replaced it.
            entries = _entries(store.database.raw(), version, known)
            if entries[0].blob == key:
                raise Damaged(_LOST) from None
    return entries


def _entries(connection: Reader, version: Version, known: int) -> list[Entry]:
    entries = list(map(Entry._make, connection.execute(_SINCE, (version.id, known)).fetchall()))
    if not entries and not exists(connection, version):
        raise NotFound(f'"{version.model}@{version.number}" has just been deleted.')
    # Those before a large fold are dropped little by little.
    entries = entries[max((at for at, entry in enumerate(entries) if entry.blob), default=0) :]
    if not entries or any(entry.whole for entry in entries[1:]):
        raise Damaged(_LOST)
    first, last = entries[0], entries[-1]
    joins = first.whole or (known >= 0 and first.sequence == known + 1)
    complete = last.sequence - first.sequence == len(entries) - 1
    if not (joins and complete and last.sequence >= version.sequence):
        raise Damaged(_LOST)
    return entries


def fold(store: Store, version: Version, sequence: int, whole: bytes) -> None:
    """Put the whole state in place of the entries up to `sequence`.

    Writers wait for none of a large one's bulk: it goes to the blob store, and what it replaces
    is dropped in steps.
    """
    staged, dropped = stage(store, whole), list[str | None]()
    last = update(journal).filter_by(version_id=version.id, sequence=sequence, whole=False)
    last = last.values(whole=True, delta=staged.content or b"", blob=staged.blob)
    with adding(store, staged.blob) as connection:
        # It finds nothing if another process has folded as far, or the version is gone.
        if not connection.execute(last).rowcount:
            return
        if not staged.blob:
            dropped += _drop(connection, version, sequence)
    for step in _steps(store, version, sequence):
        with store.database.write() as connection:
            dropped += _drop(connection, version, step)
    for blob in filter(None, dropped):
        store.blobs.delete(blob)


def _before(version: Version, sequence: int) -> ColumnElement[bool]:
    return (journal.c.version_id == version.id) & (journal.c.sequence < sequence)


def _drop(connection: Connection, version: Version, end: int) -> Iterable[str | None]:
    return connection.scalars(
        delete(journal).where(_before(version, end)).returning(journal.c.blob)
    )


def _steps(store: Store, version: Version, end: int) -> list[int]:
    sizes = select(journal.c.sequence, func.length(journal.c.delta)).where(_before(version, end))
    steps, total = {}, 0
    with store.database.read() as connection:
        for sequence, size in connection.execute(sizes.order_by(journal.c.sequence)).all():
            total += size
            steps[total // _BYTES_DROPPED_AT_ONCE] = sequence + 1
    return list(steps.values())
