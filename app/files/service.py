"""Stored files: a row that describes each, and a blob that holds it as it was sent."""

import hashlib
import time
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from app.errors import NotFound, did_you_mean, quoted
from app.files.kinds import inspect
from app.files.tables import files
from app.storage.encoding import new_id, timestamp
from app.storage.reserve import deleting
from app.storage.store import Store, refuse_if_in_use
from app.storage.sweep import adding, unless_deleted
from app.web.caller import caller
from app.web.idempotency import RequestKey, once


def add(store: Store, content: bytes, name: str | None, key: RequestKey | None) -> dict[str, Any]:
    found = inspect(content, quoted([name]) if name else "The body")
    file_id, digest = new_id(), hashlib.sha256(content).hexdigest()
    row = {
        "id": file_id,
        "name": caller.get().dataset_name(name or f"{found['kind']}-{file_id[:8]}"),
        "created_at": time.time(),
        "document": {"bytes": len(content), "sha256": digest, "notes": []} | found,
        "blob": (blob := store.blobs.put(lambda file: file.write(content))),
    }
    with adding(store, blob) as connection:
        return once(
            connection,
            store.settings,
            key,
            lambda: describe(connection.execute(insert(files).returning(files), row).one()),
        )


def find(connection: Connection, reference: str) -> Row[Any]:
    """By id, or else the newest of that name."""
    name = caller.get().dataset_name(reference)
    query = (
        select(files)
        .where((files.c.id == reference) | (files.c.name == name))
        .order_by((files.c.id == reference).desc(), files.c.position.desc())
    )
    if (row := connection.execute(query.limit(1)).first()) and caller.get().sees_dataset(row.name):
        return row
    names = filter(caller.get().sees_dataset, connection.scalars(select(files.c.name).distinct()))
    raise NotFound(f'No file "{reference[:200]}". {did_you_mean(reference, names)}')


def describe(row: Row[Any]) -> dict[str, Any]:
    return {"id": row.id, "name": row.name, "created_at": timestamp(row.created_at), **row.document}


def content_of(store: Store, row: Row[Any]) -> bytes:
    with unless_deleted(store, row.blob):
        return store.blobs.path(row.blob).read_bytes()


def remove(store: Store, reference: str) -> None:
    with deleting(store) as connection:
        row = find(connection, reference)
        refuse_if_in_use(connection, [row.id], f'file "{row.name}"')
        connection.execute(delete(files).where(files.c.id == row.id))
    store.blobs.delete(row.blob)
