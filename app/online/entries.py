"""A live version on disk: its whole state as of some update, and a delta for each one since."""

from typing import NamedTuple

from app.errors import Damaged, NotFound
from app.models.references import Version
from app.models.service import stage
from app.storage.database import Reader, Writer, bare
from app.storage.store import Store
from app.storage.sweep import adding

_INSERT = "INSERT INTO journal (version_id, sequence, whole, delta) VALUES (?, ?, ?, ?)"
_SINCE = (
    "SELECT sequence, whole, delta, blob FROM journal WHERE version_id = ? AND sequence > ? "
    "ORDER BY sequence"
)
_MAKE_WHOLE = (
    "UPDATE journal SET whole = true, delta = ?, blob = ? "
    "WHERE version_id = ? AND sequence = ? AND NOT whole"
)
_SIZES = (
    "SELECT sequence, length(delta) FROM journal WHERE version_id = ? AND sequence < ? "
    "ORDER BY sequence"
)
_DROP = "DELETE FROM journal WHERE version_id = ? AND sequence < ? RETURNING blob"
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


def exists(connection: Reader, version: Version) -> bool:
    return bool(connection.execute("SELECT 1 FROM versions WHERE id = ?", (version.id,)).fetchall())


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
    staged, dropped = stage(store, whole), []
    with adding(store, staged.blob) as transaction:
        connection, content = bare(transaction), (staged.content or b"", staged.blob)
        # It finds nothing if another process has folded as far, or the version is gone.
        if not connection.execute(_MAKE_WHOLE, (*content, version.id, sequence)).rowcount:
            return
        if not staged.blob:
            dropped += connection.execute(_DROP, (version.id, sequence)).fetchall()
    for step in _steps(store.database.raw(), version, sequence):
        with store.database.write() as transaction:
            dropped += bare(transaction).execute(_DROP, (version.id, step)).fetchall()
    for (blob,) in dropped:
        if blob:
            store.blobs.delete(blob)


def _steps(connection: Reader, version: Version, end: int) -> list[int]:
    steps, total = {}, 0
    for sequence, size in connection.execute(_SIZES, (version.id, end)).fetchall():
        total += size
        steps[total // _BYTES_DROPPED_AT_ONCE] = sequence + 1
    return list(steps.values())
