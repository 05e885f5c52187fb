"""Rows that were served under an id, kept until their labels arrive or their time is up."""

import time
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import Field, StrictInt, StrictStr

from app.errors import Conflict, InvalidInput, quoted
from app.ml.estimator import Options
from app.ml.online.served import Served
from app.ml.online.settings import LiveSettings
from app.models.references import Version, resolve
from app.storage.database import Reader, Writer, bare
from app.storage.encoding import to_json
from app.storage.store import Store
from app.tables.table import Label
from app.web.idempotency import RequestKey, once

RowId = (
    Annotated[StrictStr, Field(min_length=1, max_length=255)]
    | Annotated[StrictInt, Field(ge=-(2**63), lt=2**64)]
)

_IDS_AT_ONCE = 500
_FIND = "SELECT id, content, expires_at FROM pending_rows WHERE model = ? AND id IN ({})"
_ADD = "INSERT INTO pending_rows (model, id, expires_at, content) VALUES (?, ?, ?, ?)"
_ALIAS = "SELECT alias FROM aliases WHERE model = ? AND number = ? ORDER BY alias"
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
    reference: str = ""  # of the version that served it, which alone learns the default label

    @classmethod
    def decode(cls, content: bytes) -> "Pending":
        row, served, *default = orjson.loads(content)
        return cls(row, Served(*served), *default)


class Deposit(NamedTuple):
    rows: list[tuple[str, Pending]]
    seconds: float
    version: Version
    key: RequestKey | None
    answer: dict[str, Any]


def rows_to_keep(
    keeping: Keeping,
    rows: Sequence[Any],
    answer: dict[str, Any],
    shown: Container[int],
    model: LiveSettings,
) -> list[tuple[str, Pending]]:
    """Only a row that was `shown` can be taken for one that nobody clicked."""
    if (ids := keeping.ids) is None:
        return []
    if len(ids) != len(rows):
        raise InvalidInput(f"There are {len(ids)} ids for {len(rows)} rows. Give one id for each.")
    pending = []
    for index, (row_id, row) in enumerate(zip(ids, rows, strict=True)):
        served = Served(answer["predictions"][index])
        if "probabilities" in answer:
            served = Served(served.prediction, answer["classes"], answer["probabilities"][index])
        default_label = model.default_label if index in shown else None
        pending.append((str(row_id), Pending(row, served, default_label)))
    return pending


def keep(store: Store, model: str, deposits: list[Deposit]) -> list[dict[str, Any]]:
    """Each one's answer. A repeated key stores nothing: its rows may have been labelled since."""
    with store.database.write() as transaction:
        connection = bare(transaction)
        return [
            once(transaction, store.settings, each.key, partial(_add, connection, model, each))
            for each in deposits
        ]


def _add(connection: Writer, model: str, deposit: Deposit) -> dict[str, Any]:
    """The same row under the same id is a retry, and keeps its first prediction."""
    reference, expires_at = (
        _reference_to(connection, deposit.version),
        time.time() + deposit.seconds,
    )
    known = find(connection, model, (row_id for row_id, _ in deposit.rows), overdue=True)
    added = []
    for row_id, waiting in deposit.rows:
        if (earlier := known.get(row_id)) is None:
            known[row_id] = waiting
            content = to_json([waiting.row, list(waiting.served), waiting.default_label, reference])
            added.append((model, row_id, expires_at, content))
        elif earlier.row != waiting.row:
            raise Conflict(
                f"The id {quoted([row_id])} already waits for the label of another row. "
                "Give each row an id of its own."
            )
    connection.executemany(_ADD, added)
    return deposit.answer


def _reference_to(connection: Reader, version: Version) -> str:
    """Its name or else an alias if one points at it, since those follow it through snapshots."""
    if resolve(connection, version.model).id == version.id:
        return version.model
    aliases = connection.execute(_ALIAS, (version.model, version.number)).fetchall()
    return f"{version.model}@{aliases[0][0] if aliases else version.number}"


def find(connection: Reader, model: str, ids: Iterable[str], overdue: bool) -> dict[str, Pending]:
    """Those that still wait. With `overdue`, also those whose time is up."""
    now = time.time()
    return {
        row_id: Pending.decode(content)
        for some in _batches(ids)
        for row_id, content, expires_at in connection.execute(
            _FIND.format(", ".join("?" * len(some))), (model, *some)
        ).fetchall()
        if overdue or expires_at > now
    }


def _batches(ids: Iterable[str]) -> Iterator[list[str]]:
    """A query for each id would cost a trip over the network."""
    remaining = iter(ids)
    while some := list(islice(remaining, _IDS_AT_ONCE)):
        yield some


def remove(connection: Writer, model: str, ids: Iterable[str]) -> None:
    query = "DELETE FROM pending_rows WHERE model = ? AND id = ?"
    connection.executemany(query, [(model, row_id) for row_id in ids])


def due(store: Store, most: int) -> dict[str, dict[str, Label | None]]:
    """By reference and id, the default label of each row that can wait no longer."""
    found: dict[str, dict[str, Label | None]] = {}
    limits = time.time(), store.settings.max_pending_rows, most
    for model, row_id, content in store.database.raw().execute(_DUE, limits).fetchall():
        row = Pending.decode(content)
        found.setdefault(row.reference or model, {})[row_id] = row.default_label
    return found


def count(connection: Reader, model: str) -> int:
    query = "SELECT count(*) FROM pending_rows WHERE model = ?"
    return int(connection.execute(query, (model,)).fetchall()[0][0])
