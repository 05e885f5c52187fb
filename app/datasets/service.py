"""Stored datasets: a row that describes each, and a blob that holds its table."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from app.errors import NotFound, did_you_mean
from app.storage.encoding import new_id, timestamp
from app.storage.schema import datasets
from app.storage.store import Store, refuse_if_in_use
from app.tables.stored import open_table, write_table
from app.tables.table import Table


@dataclass(frozen=True)
class StagedDataset:
    """On disk, but unseen until `add` commits its row."""

    blob: str
    document: dict[str, Any]

    def add(self, connection: Connection, name: str) -> dict[str, Any]:
        row = {"id": new_id(), "name": name, "created_at": time.time(), **vars(self)}
        return describe(connection.execute(insert(datasets).returning(datasets), row).one())


def stage(store: Store, table: Table, notes: list[str], detected: dict[str, Any]) -> StagedDataset:
    from app.tables.profile import profile

    with ThreadPoolExecutor(1) as pool:  # to work while the disk syncs
        columns = pool.submit(profile, table)
        blob = store.blobs.put(partial(write_table, table))
    document = {"rows": table.rows, "notes": notes, "detected": detected}
    return StagedDataset(blob, document | {"columns": columns.result()})


def find(connection: Connection, reference: str) -> Row[Any]:
    """By id, or else the newest of that name."""
    query = (
        select(datasets)
        .where((datasets.c.id == reference) | (datasets.c.name == reference))
        .order_by((datasets.c.id == reference).desc(), datasets.c.position.desc())
    )
    if row := connection.execute(query.limit(1)).first():
        return row
    names = connection.scalars(select(datasets.c.name).distinct())
    raise NotFound(f'No dataset "{reference[:200]}". {did_you_mean(reference, names)}')


def describe(row: Row[Any]) -> dict[str, Any]:
    return {"id": row.id, "name": row.name, "created_at": timestamp(row.created_at), **row.document}


def load(store: Store, reference: str) -> tuple[Row[Any], Table]:
    with store.database.read() as connection:
        row = find(connection, reference)
    return row, open_table(store.blobs.path(row.blob))


def remove(store: Store, reference: str) -> None:
    with store.database.write() as connection:
        row = find(connection, reference)
        refuse_if_in_use(connection, [row.id], f'dataset "{row.name}"')
        connection.execute(delete(datasets).where(datasets.c.id == row.id))
    store.blobs.delete(row.blob)
