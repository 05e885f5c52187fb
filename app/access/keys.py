"""Making, finding and revoking keys."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from app.access.sites import Sites
from app.access.tables import api_keys
from app.errors import NotFound, Unauthorized
from app.storage.encoding import new_id, timestamp
from app.storage.store import Store
from app.web.caller import Caller

PREFIX = "fitserve_"
_SECRET_BYTES = 32
_FIND = "SELECT id, name, scopes, models FROM api_keys WHERE digest = ?"


def _digest(key: bytes) -> str:
    """A slow hash only protects what can be guessed, and 256 random bits cannot."""
    return hashlib.sha256(key).hexdigest()


def add(
    connection: Connection, name: str, scopes: Iterable[str], models: Iterable[str] | None = None
) -> dict[str, Any]:
    """The new key's description, with the key itself, which is kept nowhere."""
    key = PREFIX + secrets.token_hex(_SECRET_BYTES)
    values = {
        "id": new_id(),
        "digest": _digest(key.encode()),
        "name": name,
        "scopes": " ".join(sorted(set(scopes))),
        "models": None if models is None else " ".join(sorted(set(models))),
        "created_at": time.time(),
    }
    row = connection.execute(insert(api_keys).returning(api_keys), values).one()
    return describe(row) | {"key": key}


def describe(row: Row[Any]) -> dict[str, Any]:
    return {
        "id": row.id,
        "name": row.name,
        "scopes": row.scopes.split(),
        "models": None if row.models is None else row.models.split(),
        "created_at": timestamp(row.created_at),
    }


def holder(store: Store, key: bytes) -> Caller:
    found = store.database.raw().execute(_FIND, (_digest(key),)).fetchall()
    if not found:
        raise Unauthorized("This key is unknown or revoked. Check it, or ask an admin for another.")
    key_id, name, scopes, models = found[0]
    only = None if models is None else frozenset(models.split())
    return Caller(key_id, name, frozenset(scopes.split()), only)


def revoke(store: Store, key_id: str) -> None:
    with store.database.write() as connection:
        if not connection.execute(delete(api_keys).where(api_keys.c.id == key_id)).rowcount:
            raise NotFound(f'No key has the id "{key_id[:100]}". GET /v1/keys lists them.')


def show_first_key(store: Store) -> None:
    """Where keys are needed and no admin has one, make it. Starts that race take turns to look."""
    if not Sites(store.settings).need_keys:
        return
    with store.database.write() as connection:
        if not connection.scalar(select(api_keys.c.id).where(api_keys.c.scopes.contains("admin"))):
            key = add(connection, "admin", ["admin"])["key"]
            # Before the commit, so that a crash cannot leave a key that nobody has seen.
            print(f"This service needs keys. Its admin key, shown only once: {key}", flush=True)
