"""Hands queued jobs to worker processes, and answers for those that hang or die."""

import logging
import math
import multiprocessing
import select
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from pebble import ProcessPool

from app.errors import problem
from app.jobs import queue, worker
from app.operations.health import BEAT_SECONDS, heartbeat
from app.operations.logs import configure_logs, job_id, log
from app.settings import Settings
from app.storage.store import Store

# A cancelled job gets this long to stop by itself, since a new worker takes a second to start.
_GRACE_SECONDS = 2
_LOOK_SECONDS = 0.5
_RENEW_SECONDS = queue.LEASE_SECONDS / 5
_TIDY_SECONDS = 600
logger = logging.getLogger("fitserve")


@dataclass
class _Task:
    attempt: queue.Attempt
    future: Future[None]
    kill_at: float = math.inf


@dataclass
class _Slot:
    """One worker process, started when first needed."""

    task: _Task | None = field(default=None)

    @cached_property
    def pool(self) -> ProcessPool:
        return ProcessPool(
            1, initializer=worker.start, context=multiprocessing.get_context("spawn")
        )

    def stop(self) -> None:
        if "pool" in vars(self):
            self.pool.stop()
            self.pool.join()


def _work(settings: Settings, attempt: queue.Attempt) -> None:
    """Runs in the worker's process."""
    configure_logs(settings.log_level)
    job_id.set(attempt.job_id)
    worker.work(settings, attempt)


class _Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._slots = [_Slot() for _ in range(store.settings.job_workers)]
        self._renewed_at = self._tidied_at = self._beat_at = -math.inf
        self.stopping = threading.Event()

    def run(self) -> None:
        self._slots[0].pool.schedule(worker.warm_up)
        with closing(self._store.job_changes.listen()) as changes:
            while not self.stopping.is_set():
                changes.drain()
                try:
                    self._look()
                except Exception:
                    logger.exception("The job runner will try again")
                select.select([changes], [], [], _LOOK_SECONDS)
        for slot in self._slots:
            slot.stop()
            if slot.task:
                queue.give_back(self._store, slot.task.attempt, died=False)

    def _look(self) -> None:
        self._keep_house()
        current = queue.current_attempts(self._store)
        for slot in self._slots:
            if slot.task and self._settled(slot.task, current):
                ended, slot.task = slot.task, None
                self._log("Job left its worker", ended.attempt)
            if not slot.task and (attempt := queue.claim(self._store)):
                settings = self._store.settings
                future = slot.pool.schedule(
                    _work, (settings, attempt), timeout=settings.job_seconds
                )
                future.add_done_callback(lambda _: self._store.job_changes.send())
                slot.task = _Task(attempt, future)
                self._log("Job started", attempt)

    def _log(self, message: str, attempt: queue.Attempt) -> None:
        job = queue.find(self._store, attempt.job_id)
        fields = {"kind": job.kind, "status": job.status, "code": job.error and job.error["code"]}
        log(logging.INFO, message, job_id=job.id, attempt=attempt.number, **fields)

    def _settled(self, task: _Task, current: set[queue.Attempt]) -> bool:
        if not task.future.done():
            if task.attempt not in current:
                task.kill_at = min(task.kill_at, time.monotonic() + _GRACE_SECONDS)
            return time.monotonic() > task.kill_at and task.future.cancel()
        if isinstance(task.future.exception(), TimeoutError):
            detail = (
                f"The job passed its time limit of {self._store.settings.job_seconds:g} seconds. "
                "Use fewer rows or iterations, or raise FITSERVE_JOB_SECONDS."
            )
            queue.fail(self._store, task.attempt, problem(422, "time_limit", detail))
        elif task.future.exception():
            queue.give_back(self._store, task.attempt, died=True)
        return True

    def _keep_house(self) -> None:
        now = time.monotonic()
        if now - self._renewed_at > _RENEW_SECONDS:
            queue.keep_up(self._store, [slot.task.attempt for slot in self._slots if slot.task])
            self._renewed_at = now
        if now - self._beat_at > BEAT_SECONDS:
            heartbeat(self._store.settings).touch()
            self._beat_at = now
        if now - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = now
            queue.forget_old(self._store)
            self._store.sweep_blobs()


@contextmanager
def running_jobs(store: Store) -> Iterator[None]:
    """Run jobs in the background. Those unfinished at the end go back on the queue."""
    runner = _Runner(store)
    thread = threading.Thread(target=runner.run, name="job runner")
    thread.start()
    try:
        yield
    finally:
        runner.stopping.set()
        store.job_changes.send()
        thread.join()
