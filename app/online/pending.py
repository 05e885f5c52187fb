"""Rows that were served under an id, kept until their labels arrive or their time is up."""

import sqlite3
import time
from collections.abc import Container, Iterable
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import Field, StrictInt, StrictStr

from app.errors import Conflict, InvalidInput, quoted
from app.ml.estimator import Options
from app.ml.online.served import Served
from app.ml.online.settings import LiveSettings
from app.models.references import resolve
from app.settings import Settings
from app.storage.database import bare
from app.storage.encoding import to_json
from app.storage.store import Store
from app.tables.table import Label

RowId = Annotated[StrictStr, Field(min_length=1, max_length=255)] | StrictInt

_FIND = "SELECT content, expires_at FROM pending_rows WHERE model = ? AND id = ?"
_ADD = (
    "INSERT INTO pending_rows (model, id, expires_at, content) VALUES (?, ?, ?, ?) "
    "ON CONFLICT DO NOTHING"
)
# Those past their time, and those that the newest have crowded out.
_DUE = (
    "SELECT model, id, content FROM pending_rows WHERE expires_at <= ?1 OR "
    "position <= (SELECT max(position) FROM pending_rows) - ?2 LIMIT ?3"
)


class Keeping(Options):
    """The fields of a request that ask for its rows to be kept."""

    ids: list[RowId] | None = Field(None, description="One for each, to label it by `feedback`.")
    pending_seconds: float | None = Field(None, gt=0, description="How long to wait for labels.")


class Pending(NamedTuple):
    row: Any
    served: Served
    default_label: Label | None

    @classmethod
    def decode(cls, content: bytes) -> "Pending":
        row, served, default_label = orjson.loads(content)
        return cls(row, Served(*served), default_label)


class Deposit(NamedTuple):
    rows: list[tuple[str, Pending]]
    seconds: float


def deposit_of(
    keeping: Keeping,
    rows: list[Any],
    answer: dict[str, Any],
    shown: Container[int],
    model: LiveSettings,
    service: Settings,
) -> Deposit:
    """Only a row that was `shown` can be taken for one that nobody clicked."""
    ids = keeping.ids or []
    if len(ids) != len(rows):
        raise InvalidInput(f"There are {len(ids)} ids for {len(rows)} rows. Give one id for each.")
    pending = []
    for index, (row_id, row) in enumerate(zip(ids, rows, strict=True)):
        served = Served(answer["predictions"][index])
        if "probabilities" in answer:
            served = Served(served.prediction, answer["classes"], answer["probabilities"][index])
        default_label = model.default_label if index in shown else None
        pending.append((str(row_id), Pending(row, served, default_label)))
    seconds = keeping.pending_seconds or model.pending_seconds or service.pending_seconds
    return Deposit(pending, seconds)


def keep(store: Store, model: str, deposits: list[Deposit]) -> list[None]:
    """The same row under the same id is a retry, and keeps its first answer."""
    with store.database.write() as transaction:
        connection, now = bare(transaction), time.time()
        resolve(connection, model)
        for rows, seconds in deposits:
            for row_id, (row, served, default_label) in rows:
                content = to_json([row, list(served), default_label])
                if connection.execute(_ADD, (model, row_id, now + seconds, content)).rowcount:
                    continue
                ((earlier, _),) = connection.execute(_FIND, (model, row_id)).fetchall()
                if Pending.decode(earlier).row != row:
                    raise Conflict(
                        f"The id {quoted([row_id])} already waits for the label of another row. "
                        "Give each row an id of its own."
                    )
    return [None] * len(deposits)


def find(
    connection: sqlite3.Connection, model: str, ids: Iterable[str], overdue: bool
) -> dict[str, Pending]:
    """Those that still wait. With `overdue`, also those whose time is up."""
    now = time.time()
    return {
        row_id: Pending.decode(content)
        for row_id in ids
        for content, expires_at in connection.execute(_FIND, (model, row_id)).fetchall()
        if overdue or expires_at > now
    }


def remove(connection: sqlite3.Connection, model: str, ids: Iterable[str]) -> None:
    query = "DELETE FROM pending_rows WHERE model = ? AND id = ?"
    connection.executemany(query, [(model, row_id) for row_id in ids])


def due(store: Store, most: int) -> dict[str, dict[str, Label | None]]:
    """By model and id, the default label of each row that can wait no longer."""
    found: dict[str, dict[str, Label | None]] = {}
    limits = time.time(), store.settings.max_pending_rows, most
    for model, row_id, content in store.database.raw().execute(_DUE, limits).fetchall():
        found.setdefault(model, {})[row_id] = Pending.decode(content).default_label
    return found


def count(connection: sqlite3.Connection, model: str) -> int:
    query = "SELECT count(*) FROM pending_rows WHERE model = ?"
    return int(connection.execute(query, (model,)).fetchall()[0][0])
