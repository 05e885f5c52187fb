"""Idempotency keys of the feed: one row for each commit, and an index of them in memory.

An indexed table of random keys would dirty a page for every request.
"""

import threading
import time
from collections import deque
from typing import Any

import orjson

from app.errors import InvalidInput
from app.storage.database import Reader, Writer, bare
from app.storage.encoding import to_json
from app.storage.store import Store
from app.web.idempotency import RequestKey

Answer = dict[str, Any]

_FIND = (
    "SELECT content, receipts.created_at, models.created_at FROM receipts, models "
    "WHERE receipts.position = ? AND receipts.created_at >= ? AND name = ?"
)
_MODEL_MADE_AT = "SELECT created_at FROM models WHERE name = ?"
_TRIM = (
    "DELETE FROM receipts WHERE position < coalesce((SELECT position FROM receipts "
    "WHERE position > ?1 AND created_at >= ?2 ORDER BY position LIMIT 1), ?3)"
)


class Receipts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._positions: dict[str, int] = {}
        self._by_age: deque[tuple[int, list[str]]] = deque()
        self._last = 0
        self._lock = threading.Lock()

    def catch_up(self, connection: Reader) -> None:
        query = "SELECT position, content FROM receipts WHERE position > ? ORDER BY position"
        with self._lock:
            for position, content in connection.execute(query, (self._last,)).fetchall():
                shared, own, *_ = orjson.loads(content)
                names = [f"{shared['model']} {key}" for key in own]
                self._positions.update(dict.fromkeys(names, position))
                self._by_age.append((position, names))
                self._last = position
            while self._by_age and self._by_age[0][0] <= self._forgotten:
                position, names = self._by_age.popleft()
                for name in names:
                    if self._positions.get(name) == position:
                        del self._positions[name]

    def find(self, connection: Reader, model: str, key: RequestKey) -> Answer | None:
        """The first answer, if this is a repeat. Catch up first."""
        if (position := self._positions.get(f"{model} {key.key}")) is None:
            return None
        if not (found := connection.execute(_FIND, (position, self._oldest, model)).fetchall()):
            return None
        ((content, written_at, made_at),) = found
        shared, own, *made = orjson.loads(content)
        # A model that was deleted and made again does not inherit the keys of its name. Receipts
        # say which they are for, since hosts' clocks differ; older ones come from a single host.
        if made != [made_at] and (made or written_at < made_at):
            return None
        fingerprint, fields = own[key.key]
        if fingerprint != key.fingerprint:
            raise InvalidInput(
                "This Idempotency-Key was used for a different request. "
                "Repeat that request exactly, or use a new key."
            )
        answer: Answer = shared | fields
        return answer

    def add(
        self, connection: Writer, model: str, shared: Answer, own: list[tuple[RequestKey, Answer]]
    ) -> None:
        """Each answer is the `shared` fields and its own. Catch up first, in this transaction."""
        ((made_at,),) = connection.execute(_MODEL_MADE_AT, (model,)).fetchall()
        by_key = {key.key: (key.fingerprint, fields) for key, fields in own}
        content = to_json([shared, by_key, made_at])
        row = (self._last + len(own), time.time(), content)
        connection.execute("INSERT INTO receipts VALUES (?, ?, ?)", row)

    def trim(self) -> None:
        """The newest always stays, so that positions never repeat."""
        connection = self._store.database.raw()
        self.catch_up(connection)
        first = "SELECT position, created_at FROM receipts ORDER BY position LIMIT 1"
        for position, created_at in connection.execute(first).fetchall():
            if position < self._last and (position <= self._forgotten or created_at < self._oldest):
                with self._store.database.write() as writing:
                    bare(writing).execute(_TRIM, (self._forgotten, self._oldest, self._last))

    @property
    def _forgotten(self) -> int:
        return self._last - self._store.settings.idempotency_keys

    @property
    def _oldest(self) -> float:
        return time.time() - self._store.settings.idempotency_seconds
