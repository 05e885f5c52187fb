"""Hands queued jobs to worker processes, and answers for those that hang or die."""

import logging
import math
import select
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from app.errors import NotFound, Unavailable
from app.jobs import queue
from app.jobs.leases import Leases
from app.jobs.process import Task, WorkerProcess
from app.operations.health import BEAT_SECONDS
from app.operations.logs import log
from app.storage.reserve import fill_reserve
from app.storage.store import Store
from app.storage.sweep import sweep

# A cancelled job gets this long to stop by itself, since a new worker takes a second to start.
_GRACE_SECONDS = 2
_LOOK_SECONDS = 0.5
_TIDY_SECONDS = 600
_COMPLAINT_SECONDS = 30
logger = logging.getLogger("fitserve")


@dataclass
class _Running:
    task: Task
    outcome: Future[queue.Failure | None]


class _Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._leases = Leases(store)
        self._processes = [WorkerProcess(store.settings) for _ in range(store.settings.job_workers)]
        self._watchers = ThreadPoolExecutor(len(self._processes) or 1, "job watch")
        self._running: dict[WorkerProcess, _Running] = {}
        self._tidied_at = self._beat_at = self._complained_at = -math.inf
        self.stopping = threading.Event()

    def run(self) -> None:
        self._try(self._warm_one)
        with closing(self._store.job_changes.listen()) as changes:
            while not self.stopping.is_set():
                changes.drain()
                self._try(self._look)
                select.select([changes], [], [], _LOOK_SECONDS)
        self._try(self._stop)

    def keep_house(self) -> None:
        """On a thread of its own, since listing a large store could outlast a lease."""
        while not self.stopping.wait(_LOOK_SECONDS):
            self._try(self._tidy)

    def _try(self, step: Callable[[], None]) -> None:
        """A failure that lasts, such as a full disk, is logged now and then."""
        try:
            with suppress(Unavailable):  # The store has logged it.
                step()
        except Exception:
            if time.monotonic() - self._complained_at > _COMPLAINT_SECONDS:
                self._complained_at = time.monotonic()
                logger.exception("The job runner will try again")

    def _look(self) -> None:
        current = self._leases.keep_up([each.task.attempt for each in self._running.values()])
        for process, running in list(self._running.items()):
            if running.outcome.done():
                self._settle(running)
                del self._running[process]
                self._warm_one()
            elif running.task.attempt not in current:
                running.task.kill_at = min(running.task.kill_at, time.monotonic() + _GRACE_SECONDS)
        for process in self._processes:
            if process not in self._running and not self._give_work(process):
                break
        if self._processes and time.monotonic() - self._beat_at > BEAT_SECONDS:
            self._store.database.beat()
            self._beat_at = time.monotonic()

    def _warm_one(self) -> None:
        """The others start when first needed."""
        if self._processes and self._processes[0] not in self._running:
            self._processes[0].start()

    def _give_work(self, process: WorkerProcess) -> bool:
        if attempt := queue.claim(self._store):
            task = Task(attempt)
            outcome = self._watchers.submit(process.run, task)
            outcome.add_done_callback(lambda _: self._store.job_changes.send())
            self._running[process] = _Running(task, outcome)
            self._log("Job started", attempt)
        return attempt is not None

    def _settle(self, running: _Running) -> None:
        """If the database cannot be written, the job keeps its place and this is tried again."""
        attempt = running.task.attempt
        if failure := queue.DIED if running.outcome.exception() else running.outcome.result():
            queue.fail(self._store, attempt, failure)
        self._log("Job left its worker", attempt)

    def _log(self, message: str, attempt: queue.Attempt) -> None:
        with suppress(NotFound):  # An ended job may have been forgotten already.
            job = queue.find(self._store, attempt.job_id)
            code = job.error and job.error["code"]
            fields = {"kind": job.kind, "status": job.status, "code": code}
            log(logging.INFO, message, job_id=job.id, attempt=attempt.number, **fields)

    def _tidy(self) -> None:
        if thorough := time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = time.monotonic()
        sweep(self._store, thorough)
        if thorough:
            queue.forget_old(self._store)
        fill_reserve(self._store)

    def _stop(self) -> None:
        for running in self._running.values():
            running.task.kill_at = -math.inf
        self._watchers.shutdown()
        for process in self._processes:
            process.stop()
        for running in self._running.values():
            self._settle(running)
            queue.give_back(self._store, running.task.attempt)
        sweep(self._store)


@contextmanager
def running_jobs(store: Store) -> Iterator[None]:
    """Run jobs in the background. Those unfinished at the end go back on the queue."""
    runner = _Runner(store)
    threads = [threading.Thread(target=work) for work in (runner.run, runner.keep_house)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        runner.stopping.set()
        store.job_changes.send()
        for thread in threads:
            thread.join()
