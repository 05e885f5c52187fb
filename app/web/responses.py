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
_PAST_ANY_CURSOR = 10**18
_LONGEST_PAGE = 1000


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
    limit: Annotated[int, Query(ge=1, le=_LONGEST_PAGE)] = 100
    cursor: Annotated[str | None, Query(pattern=CURSOR_PATTERN)] = None

    def newest_first(
        self,
        connection: Connection,
        query: Select[Any],
        position: ColumnElement[int],
        describe: Callable[[Row[Any]], object],
        visible: Callable[[Row[Any]], bool] = lambda row: True,
    ) -> Json:
        rows: list[Row[Any]] = []
        before, batch_size = int(self.cursor or _PAST_ANY_CURSOR), self.limit + 1
        while len(rows) <= self.limit:
            older = query.where(position < before).order_by(position.desc()).limit(batch_size)
            batch = connection.execute(older).all()
            rows += filter(visible, batch)
            if len(batch) < batch_size:
                break
            before, batch_size = batch[-1]._mapping[position], _LONGEST_PAGE
        shown = rows[: self.limit]
        cursor = str(shown[-1]._mapping[position]) if len(rows) > self.limit else None
        return Json({"items": [describe(row) for row in shown], "next_cursor": cursor})


Paging = Annotated[_Paging, Depends()]


def whole_page(items: list[Any]) -> Json:
    return Json({"items": items, "next_cursor": None})
