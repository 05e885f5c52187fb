"""Uploads of one kind: each has an id, shares its name with any others, and owns a blob."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, select

from app.errors import NotFound, did_you_mean
from app.storage.encoding import timestamp
from app.storage.reserve import deleting
from app.storage.store import Store, refuse_if_in_use
from app.web.caller import caller
from app.web.responses import Json, Paging


@dataclass(frozen=True)
class NamedUploads:
    table: Table
    noun: str

    def find(self, connection: Connection, reference: str) -> Row[Any]:
        """By id, or else the newest of that name."""
        who, columns = caller.get(), self.table.c
        query = (
            select(self.table)
            .where((columns.id == reference) | (columns.name == who.dataset_name(reference)))
            .order_by((columns.id == reference).desc(), columns.position.desc())
        )
        if (row := connection.execute(query.limit(1)).first()) and who.sees_dataset(row.name):
            return row
        names = filter(who.sees_dataset, connection.scalars(select(columns.name).distinct()))
        raise NotFound(f'No {self.noun} "{reference[:200]}". {did_you_mean(reference, names)}')

    def page(self, store: Store, paging: Paging) -> Json:
        who, position = caller.get(), self.table.c.position
        with store.database.read() as connection:
            return paging.newest_first(
                connection,
                select(self.table),
                position,
                self.describe,
                visible=lambda row: who.sees_dataset(row.name),
            )

    def remove(self, store: Store, reference: str) -> None:
        with deleting(store) as connection:
            row = self.find(connection, reference)
            refuse_if_in_use(connection, [row.id], f'{self.noun} "{row.name}"')
            connection.execute(delete(self.table).where(self.table.c.id == row.id))
        store.blobs.delete(row.blob)

    @staticmethod
    def describe(row: Row[Any]) -> dict[str, Any]:
        created_at = timestamp(row.created_at)
        return {"id": row.id, "name": row.name, "created_at": created_at, **row.document}
