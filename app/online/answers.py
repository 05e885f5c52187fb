"""A live version's predictions. One row costs almost as much as dozens, so rows share a pass."""

import asyncio
from contextlib import suppress
from typing import Any

from app.errors import FitserveError
from app.ml.online.sheet import Sheet
from app.online.journal import Replica
from app.online.receipts import Answer
from app.web.limits import check_rows
from app.web.rows import RowsBody

Row = dict[str, Any]
_Lane = tuple[Replica, frozenset[str]]
_FOR_ALL_ROWS = ("classes", "notes")


def answer(replica: Replica, body: RowsBody, explain: bool) -> Answer:
    model, state = replica.model, replica.state
    if body.rows is None:
        sheet = file_of(body, answered=True)
        check_rows(sheet.count)
    else:
        check_rows(len(body.rows))
        sheet = Sheet.of_objects(model.objects(state, body.rows, False))
    return model.answer(state, sheet, explain)


def file_of(body: RowsBody, answered: bool = False) -> Sheet:
    from app.tables.read import read_raw

    return Sheet.of_file(read_raw(body.content, body.read_options(), answered))


class SharedPasses:
    """Joins single rows that have the same columns and come in the same turn of the event loop."""

    def __init__(self) -> None:
        self._lanes: dict[_Lane, list[tuple[Row, asyncio.Future[Answer | None]]]] = {}

    def join(self, replica: Replica, row: Row) -> asyncio.Future[Answer | None]:
        """None if the row is to be answered alone."""
        loop, lane = asyncio.get_running_loop(), (replica, frozenset(row))
        if lane not in self._lanes:
            self._lanes[lane] = []
            loop.call_soon(self._run, lane)
        future: asyncio.Future[Answer | None] = loop.create_future()
        self._lanes[lane].append((row, future))
        return future

    def _run(self, lane: _Lane) -> None:
        rows, futures = zip(*self._lanes.pop(lane), strict=True)
        replica, joint = lane[0], None
        try:
            with suppress(FitserveError):
                if len(rows) > 1:
                    joint = replica.model.answer(replica.state, Sheet.of_objects(rows))
        finally:
            for place, future in enumerate(futures):
                if not future.cancelled():
                    # A note or a refusal may be about another caller's row.
                    future.set_result(_part(joint, place) if joint and not joint["notes"] else None)


def _part(joint: Answer, place: int) -> Answer:
    return {
        name: value if name in _FOR_ALL_ROWS else value[place : place + 1]
        for name, value in joint.items()
    }
