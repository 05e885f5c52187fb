"""A job's link to the scheduler: tasks go to named workers, and no wait lasts for ever."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker

from app.errors import Damaged, Unavailable

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.5
_BATCH_SECONDS = 0.0005
# Long enough for a worker that has just died to be started again.
_SECONDS_WITHOUT_WORKERS = 10
_SILENT_SECONDS = 60


class WorkerLost(Exception):
    """The round must be sent again."""


class Connection:
    """`pulse` is called while waiting, and raises to cancel. Closing frees all on the workers."""

    def __init__(self, address: str, pulse: Callable[[], None]) -> None:
        self._pulse = pulse
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError):
            raise Unavailable(
                "The Dask scheduler cannot be reached. Start it, check FITSERVE_DASK_SCHEDULER, "
                'or use "compute": "local".'
            ) from None
        # Dask would hold back a round's later tasks for 10 ms after it has sent the first.
        stream: Any = self._client.scheduler_comm
        stream.interval = _BATCH_SECONDS

    def close(self) -> None:
        self._client.close(timeout=_CONNECT_SECONDS)

    def workers(self) -> dict[str, int]:
        """The threads of each, by address."""
        with _explaining_failures():
            if self._client.scheduler is None:
                raise ConnectionError
            threads: dict[str, int] = self._client.nthreads(callback_timeout=_SILENT_SECONDS)
        return threads

    def awaited_workers(self) -> dict[str, int]:
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (workers := self.workers()):
            if time.monotonic() > deadline:
                raise Unavailable(
                    'The Dask scheduler has no workers. Start some, or use "compute": "local".'
                )
            self._pulse()
            time.sleep(_POLL_SECONDS)
        return workers

    def submit(self, worker: str, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """To that worker alone: one that stole the task would have to read its shards anew."""
        with _explaining_failures():
            future: Future[Any] = self._client.submit(
                task, *arguments, workers=[worker], pure=False
            )
        return future

    def results(self, futures: list[Future[Any]], workers: set[str]) -> list[bytes]:
        with _explaining_failures():
            gathering = asyncio.run_coroutine_threadsafe(
                self._client.gather(futures, asynchronous=True), self._client.loop.asyncio_loop
            )
            try:
                while not wait([gathering], _POLL_SECONDS).done:
                    self._pulse()
                    if not workers <= self.workers().keys():
                        raise WorkerLost
                found: list[bytes] = gathering.result()
            finally:
                gathering.cancel()
        return found


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise WorkerLost from None
    except ImportError:
        raise Unavailable(
            "The Dask scheduler and workers need this same release of fitserve installed."
        ) from None
    except Damaged as error:
        raise Damaged(
            f"On a Dask worker: {error.detail} Workers must reach the same FITSERVE_STORAGE_URL."
        ) from None
    except (OSError, CancelledError) as error:
        raise Unavailable(
            "The Dask scheduler was lost, or a worker cannot read the store. See their logs, "
            "then submit the job again."
        ) from error
