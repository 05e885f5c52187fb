"""Lets requests follow a job without polling hard."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from sqlalchemy import Row

from app.jobs import queue
from app.lifetime import noticing_stop
from app.storage.store import UNFINISHED, Store

# In case a notification is lost.
_LOOK_SECONDS = 1.0
# Once the service is stopping, a request waits no longer than this for its job.
_PARTING_SECONDS = 3


class JobWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = asyncio.Event()
        self._closes_at = math.inf

    @contextmanager
    def listening(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        with closing(self._store.job_changes.listen()) as changes, noticing_stop(self._part):

            def wake() -> None:
                changes.drain()
                self._changed.set()
                self._changed = asyncio.Event()

            loop.add_reader(changes.fileno(), wake)
            try:
                yield
            finally:
                loop.remove_reader(changes.fileno())

    def _part(self) -> None:
        self._closes_at = min(self._closes_at, time.monotonic() + _PARTING_SECONDS)

    async def follow(self, job_id: str, seconds: float) -> AsyncIterator[Row[Any]]:
        """The job's row whenever it may have changed, until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            changed = self._changed
            job = queue.find(self._store, job_id)
            yield job
            remaining = min(deadline, self._closes_at) - time.monotonic()
            if job.status not in UNFINISHED or remaining <= 0:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(remaining, _LOOK_SECONDS))
