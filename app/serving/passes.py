"""One row costs a model almost as much as dozens, so rows that arrive together share a pass."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from app.errors import FitserveError

Answer = dict[str, Any]
Lane = TypeVar("Lane", bound=Hashable)
Row = TypeVar("Row")

_FOR_ALL_ROWS = ("classes", "notes")


class SharedPasses(Generic[Lane, Row]):
    """Joins the single rows that enter a lane in the same turn of the event loop."""

    def __init__(self, answer: Callable[[Lane, Sequence[Row]], Answer]) -> None:
        self._answer = answer
        self._lanes: dict[Lane, list[tuple[Row, asyncio.Future[Answer | None]]]] = {}

    def join(self, lane: Lane, row: Row) -> asyncio.Future[Answer | None]:
        """None if the row is to be answered alone."""
        loop = asyncio.get_running_loop()
        if lane not in self._lanes:
            self._lanes[lane] = []
            loop.call_soon(self._run, lane)
        future: asyncio.Future[Answer | None] = loop.create_future()
        self._lanes[lane].append((row, future))
        return future

    def _run(self, lane: Lane) -> None:
        rows, futures = zip(*self._lanes.pop(lane), strict=True)
        joint = None
        try:
            with suppress(FitserveError):
                if len(rows) > 1:
                    joint = self._answer(lane, rows)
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
