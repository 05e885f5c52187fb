"""Stored files: a row that describes each, and a blob that holds it as it was sent."""

import hashlib
import time
from typing import Any

from sqlalchemy import Row, insert

from app.datasets.named import NamedUploads
from app.errors import quoted
from app.files.kinds import inspect
from app.files.tables import files
from app.storage.encoding import new_id
from app.storage.store import Store
from app.storage.sweep import adding, unless_deleted
from app.web.caller import caller
from app.web.idempotency import RequestKey, once

_UPLOADS = NamedUploads(files, "file")
find, describe, page, remove = _UPLOADS.find, _UPLOADS.describe, _UPLOADS.page, _UPLOADS.remove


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


def content_of(store: Store, row: Row[Any]) -> bytes:
    with unless_deleted(store, row.blob):
        return store.blobs.path(row.blob).read_bytes()
