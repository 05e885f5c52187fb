"""JSON answers and paged lists."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Row, Select

from app.storage.encoding import to_json

Item = TypeVar("Item")
CURSOR_PATTERN = r"^[0-9]{1,18}$"


class Json(Response):
    """Endpoints return this themselves; their `response_model` only documents it."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(description="Pass as `cursor` to get the next page.")


@dataclass
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    cursor: Annotated[str | None, Query(pattern=CURSOR_PATTERN)] = None

    def newest_first(
        self,
        connection: Connection,
        query: Select[Any],
        position: ColumnElement[int],
        describe: Callable[[Row[Any]], object],
    ) -> Json:
        if self.cursor:
            query = query.where(position < int(self.cursor))
        rows = connection.execute(query.order_by(position.desc()).limit(self.limit + 1)).all()
        shown = rows[: self.limit]
        cursor = str(shown[-1]._mapping[position]) if len(rows) > self.limit else None
        return Json({"items": [describe(row) for row in shown], "next_cursor": cursor})


Paging = Annotated[_Paging, Depends()]


def whole_page(items: list[Any]) -> Json:
    return Json({"items": items, "next_cursor": None})
