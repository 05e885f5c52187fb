"""`Idempotency-Key`: the first answer is kept in the transaction that makes the change."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Header, Request
from sqlalchemy import Connection, delete, insert, select

from app.errors import InvalidInput
from app.settings import Settings
from app.storage.schema import idempotency_keys as keys
from app.web.caller import caller

Answer = TypeVar("Answer")
LONGEST_KEY = 255

KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        description="A repeat with the same key gets the first answer and changes nothing.",
    ),
]


@dataclass(frozen=True)
class RequestKey:
    key: str
    fingerprint: str


def request_key(request: Request, key: str | None, content: bytes) -> RequestKey | None:
    """`content` is whatever, beside the path, must be the same in a repeat."""
    if not key:
        return None
    if len(key) > LONGEST_KEY:
        raise InvalidInput(f"An Idempotency-Key has at most {LONGEST_KEY} characters.")
    digest = hashlib.sha256(request.scope["path"].encode() + b"\0" + content)
    # Each API key has its own, so that none can fetch or block another's answer.
    holder = caller.get().key_id
    return RequestKey(f"{holder} {key}" if holder else key, digest.hexdigest())


def earlier_answer(connection: Connection, settings: Settings, key: RequestKey | None) -> Any:
    if key is None:
        return None
    recent = keys.c.created_at >= time.time() - settings.idempotency_seconds
    earlier = connection.execute(select(keys).where(keys.c.key == key.key, recent)).first()
    if earlier and earlier.fingerprint != key.fingerprint:
        raise InvalidInput(
            "This Idempotency-Key was used for a different request. "
            "Repeat that request exactly, or use a new key."
        )
    return earlier.answer if earlier else None


def once(
    connection: Connection, settings: Settings, key: RequestKey | None, change: Callable[[], Answer]
) -> Answer:
    """Make the change, unless this key already has an answer. Call within a write."""
    answer: Answer | None = earlier_answer(connection, settings, key)
    if answer is None:
        answer = change()
        if key:
            _keep(connection, settings, key, answer)
    return answer


def _keep(connection: Connection, settings: Settings, key: RequestKey, answer: object) -> None:
    now = time.time()
    connection.execute(delete(keys).where(keys.c.created_at < now - settings.idempotency_seconds))
    row = {**vars(key), "created_at": now, "answer": answer}
    position = connection.execute(insert(keys).returning(keys.c.position), row).scalar_one()
    connection.execute(delete(keys).where(keys.c.position <= position - settings.idempotency_keys))
