"""What runs inside a warm worker process."""

import gc
import os
import signal
import time
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from app.jobs import queue
from app.jobs.contract import Inputs
from app.jobs.registry import KINDS
from app.lifetime import exit_with_parent
from app.ml.optimize.losses import SQUARED, pointwise
from app.ml.run import Run
from app.ml.threads import parallel
from app.operations.logs import configure_logs, job_id
from app.settings import Settings
from app.storage.store import Store
from app.web.problems import problem_of

_SECONDS_BETWEEN_REPORTS = 0.2
# Predictions go first when the cores are busy.
_NICENESS = 5
# When the machine's memory runs out, Linux is to stop a job, and not the API.
_OUT_OF_MEMORY_RANK = Path("/proc/self/oom_score_adj")
_KILL_FIRST = "1000"


class _Withdrawn(BaseException):
    """The job was cancelled or handed on. No `except Exception` in a fit may swallow this."""


class _Reporter:
    """Any thread may call it: a race costs one extra report at worst."""

    def __init__(self, store: Store, attempt: queue.Attempt) -> None:
        self._store, self._attempt = store, attempt
        self._reported_at = time.monotonic()
        self._progress = 0.0
        self.cost: float | None = None

    def __call__(self, progress: float, cost: float | None) -> None:
        self._progress = max(self._progress, progress)
        self.cost = self.cost if cost is None else float(cost)
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            # Hours of work must not be lost to a moment in which progress cannot be written.
            with suppress(Exception):
                if not queue.report(self._store, self._attempt, self._progress, self.cost):
                    raise _Withdrawn
            self._reported_at = time.monotonic()


def serve(settings: Settings, runner: Connection) -> None:
    """Say when ready, then answer each attempt with its failure, if any."""
    _start(settings)
    store_of = cache(Store)
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        runner.send(None)
        while True:
            attempt = runner.recv()
            job_id.set(attempt.job_id)
            try:
                _work(store_of(settings), attempt)
                runner.send(None)
            except Exception as error:
                runner.send(problem_of(error))


def _start(settings: Settings) -> None:
    exit_with_parent()
    configure_logs(settings.log_level)
    # A terminal or an init system signals every process, but stopping is the runner's to do.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    os.nice(_NICENESS)
    with suppress(OSError):
        _OUT_OF_MEMORY_RANK.write_text(_KILL_FIRST)
    # Load Numba and SciPy before the first job has to.
    list(parallel(lambda score: pointwise(SQUARED, 0.0, score), [0.0]))
    # Their objects never die, and compiling a kernel would scan them again and again.
    gc.freeze()


def _work(store: Store, attempt: queue.Attempt) -> None:
    job, reporter, succeeded = queue.find(store, attempt.job_id), _Reporter(store, attempt), False
    try:
        with suppress(_Withdrawn):
            request = KINDS[job.kind].model_validate(job.request)
            commit = request.run(Inputs(store, job.inputs), Run(listener=reporter))
            succeeded = queue.succeed(store, attempt, commit, reporter.cost)
    finally:
        if not succeeded:
            store.writers.retire()
