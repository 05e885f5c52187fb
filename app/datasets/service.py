"""Stored datasets: a row that describes each, and a blob that holds its table."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, insert

from app.datasets.named import NamedUploads
from app.storage.encoding import new_id
from app.storage.schema import datasets
from app.storage.store import Store
from app.storage.sweep import unless_deleted
from app.tables.profile import Profile
from app.tables.stored import StoredTable, open_table
from app.tables.table import Table
from app.tables.writing import with_shared_levels, write_table
from app.web.caller import caller

_UPLOADS = NamedUploads(datasets, "dataset")
find, describe, page, remove = _UPLOADS.find, _UPLOADS.describe, _UPLOADS.page, _UPLOADS.remove


@dataclass(frozen=True)
class StagedDataset:
    """On disk, but unseen until `add` commits its row."""

    blob: str
    document: dict[str, Any]

    def add(self, connection: Connection, name: str) -> dict[str, Any]:
        name = caller.get().dataset_name(name)
        row = {"id": new_id(), "name": name, "created_at": time.time(), **vars(self)}
        return describe(connection.execute(insert(datasets).returning(datasets), row).one())


def stage(
    store: Store, rows: int, blocks: Iterable[Table], notes: list[str], detected: dict[str, Any]
) -> StagedDataset:
    """The blocks have the same columns, and `rows` in all. Until they end, `notes` may grow."""
    profile = Profile()
    blob = store.blobs.put(partial(write_table, rows, profile.watching(with_shared_levels(blocks))))
    document = {"rows": rows, "notes": notes, "detected": detected}
    return StagedDataset(blob, document | {"columns": profile.columns()})


def load(store: Store, reference: str) -> tuple[Row[Any], Table]:
    with store.database.read() as connection:
        row = find(connection, reference)
    with unless_deleted(store, row.blob):
        return row, open_table(store.blobs.path(row.blob))


def open_stored(store: Store, reference: str) -> tuple[Row[Any], StoredTable]:
    """For reading in parts, whatever its size and wherever it is kept."""
    with store.database.read() as connection:
        row = find(connection, reference)
    with unless_deleted(store, row.blob):
        ranges = store.blobs.ranges(row.blob)

    def read_range(start: int, stop: int) -> bytes | memoryview:
        with unless_deleted(store, row.blob):
            return ranges(start, stop)

    return row, StoredTable(read_range)
