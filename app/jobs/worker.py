"""What runs inside a warm worker process."""

import gc
import os
import signal
import time
from functools import cache

from app.jobs import queue
from app.jobs.contract import Inputs
from app.jobs.registry import KINDS
from app.lifetime import exit_with_parent
from app.ml.optimize.losses import SQUARED, pointwise
from app.ml.run import Run
from app.ml.threads import parallel
from app.settings import Settings
from app.storage.store import Store
from app.web.problems import problem_of

_SECONDS_BETWEEN_REPORTS = 0.2
# Predictions go first when the cores are busy.
_NICENESS = 5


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
            if not queue.report(self._store, self._attempt, self._progress, self.cost):
                raise _Withdrawn
            self._reported_at = time.monotonic()


_store_of = cache(Store)


def start() -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)


def warm_up() -> None:
    """Load Numba and SciPy before the first job has to."""
    list(parallel(lambda score: pointwise(SQUARED, 0.0, score), [0.0]))
    # Their objects never die, and compiling a kernel would scan them again and again.
    gc.freeze()


def work(settings: Settings, attempt: queue.Attempt) -> None:
    store = _store_of(settings)
    job, reporter = queue.find(store, attempt.job_id), _Reporter(store, attempt)
    try:
        request = KINDS[job.kind].model_validate(job.request)
        commit = request.run(Inputs(store, job.inputs), Run(listener=reporter))
        queue.succeed(store, attempt, commit, reporter.cost)
    except _Withdrawn:
        pass
    except Exception as error:
        queue.fail(store, attempt, problem_of(error))
