"""One warm worker process, watched from outside, since a job may be past helping itself."""

import math
import multiprocessing
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from app.errors import TooLarge, problem
from app.jobs import queue, worker
from app.settings import MEGABYTE, Settings
from app.tables.limits import usable_bytes

# A process cannot fill much memory in this time.
_WATCH_SECONDS = 0.05
_START_SECONDS = 300
_SYSTEM_COUNTS = Path("/proc/vmstat")
_LESS_MEMORY = "Use fewer rows or features, or smaller settings."


@dataclass
class Task:
    attempt: queue.Attempt
    kill_at: float = math.inf  # set from another thread, once the job has been withdrawn


class WorkerProcess:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: BaseProcess | None = None

    def start(self) -> BaseProcess:
        """Unless it is running already."""
        if self._process and self._process.is_alive():
            return self._process
        self.stop()
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        with other_end:
            process = context.Process(target=worker.serve, args=(self._settings, other_end))
            process.start()
        self._process, self._warm = process, False
        return process

    def run(self, task: Task) -> queue.Failure | None:
        """Blocks until the job has left the process. `None` leaves nothing to record."""
        process, kills = self.start(), _kills_for_memory()
        try:
            self._pipe.send(task.attempt)
            if not self._warm:
                self._receive(process, task, _START_SECONDS)
                self._warm = True
            return self._receive(process, task, self._settings.job_seconds)
        except _Stop as stop:
            failure = stop.failure
        except (EOFError, OSError, psutil.NoSuchProcess):
            process.join(1)
            failure = queue.DIED
            if process.exitcode == -signal.SIGKILL and _kills_for_memory() > kills:
                detail = f"The system stopped the job for lack of memory. {_LESS_MEMORY}"
                failure = TooLarge(detail).problem()
        self.stop()
        return failure

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process = None

    def _receive(self, process: BaseProcess, task: Task, seconds: float) -> queue.Failure | None:
        deadline = time.monotonic() + seconds
        while not self._pipe.poll(_WATCH_SECONDS):
            if time.monotonic() > task.kill_at:
                raise _Stop(None)
            if time.monotonic() > deadline:
                detail = (
                    f"The job passed its time limit of {seconds:g} seconds. "
                    "Use fewer rows or iterations, or raise FITSERVE_JOB_SECONDS."
                )
                raise _Stop(problem(422, "time_limit", detail))
            self._check_memory(process)
        failure: queue.Failure | None = self._pipe.recv()
        return failure

    def _check_memory(self, process: BaseProcess) -> None:
        limit = self._settings.job_memory_bytes or usable_bytes()
        memory = psutil.Process(process.pid).memory_info()
        # The pages of a mapped dataset do not count: the system drops them when it must.
        if memory.rss - getattr(memory, "shared", 0) > limit:
            detail = (
                f"The job passed its memory limit of {limit / MEGABYTE:,.0f} MB, which "
                f"FITSERVE_JOB_MEMORY_BYTES sets. {_LESS_MEMORY}"
            )
            raise _Stop(TooLarge(detail).problem())


class _Stop(Exception):
    def __init__(self, failure: queue.Failure | None) -> None:
        self.failure = failure


def _kills_for_memory() -> int:
    """How many processes Linux has killed for lack of memory. Its signal does not say why."""
    with suppress(OSError, KeyError):
        return int(dict(map(str.split, _SYSTEM_COUNTS.read_text().splitlines()))["oom_kill"])
    return 0
