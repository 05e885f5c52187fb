"""Python runs this in each process of a service under test. It springs the tests' traps.

A trap is a file that lists words and an action. The first process to finish a statement, or the
sync of a file, whose description has all of those words, takes the trap and does the action.
"""

import ctypes
import json
import mmap
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

TRAPS = Path(os.environ["TRAPS"])
LARGE_BYTES = 2**20
DAY = 86_400


def wait(sprung):
    while sprung.exists():
        time.sleep(0.01)


def hang(sprung):
    """In native code that holds the interpreter's lock."""
    while True:
        ctypes.PyDLL(None).sleep(600)


def hog(sprung):
    """It gives up at 2 GB, should nothing stop it."""
    held = []
    while len(held) < 100:
        held.append(b"x" * 20 * LARGE_BYTES)
        time.sleep(0.01)


def map_a_gigabyte(sprung):
    """As a dataset is mapped. Each page is read, and they stay for several looks of the runner."""
    with tempfile.TemporaryFile(dir=TRAPS) as file:
        file.truncate(2**30)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as pages:
            pages[:: mmap.PAGESIZE]
            time.sleep(0.5)


def overreach(sprung):
    bytearray(2**60)


def reach(description):
    for trap in TRAPS.glob("*.trap"):
        with suppress(FileNotFoundError):
            words, action = json.loads(trap.read_text())
            if all(word in description for word in words):
                globals()[action](trap.rename(trap.with_suffix(f".{os.getpid()}")))


def inject():
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "after_cursor_execute")
    def executed(connection, cursor, statement, parameters, *rest):
        values = parameters.values() if isinstance(parameters, dict) else parameters
        reach(" ".join([statement, *(value for value in values if isinstance(value, str))]))

    def fsync(descriptor, sync=os.fsync):
        sync(descriptor)
        reach("large file" if os.fstat(descriptor).st_size > LARGE_BYTES else "small file")

    def disk_usage(path, real=shutil.disk_usage):
        return real(path)._replace(free=0) if (TRAPS / "full").exists() else real(path)

    os.fsync, shutil.disk_usage = fsync, disk_usage


def hurry_the_runner():
    """Tests in tests/storage and tests/jobs wait for a real lease and a real time limit."""
    from app.jobs import leases, process

    watched = threading.local()

    def run(worker, task, run=process.WorkerProcess.run):
        watched.late = TRAPS / f"{task.attempt.job_id}.late"
        return run(worker, task)

    def monotonic():
        return time.monotonic() + (DAY if watched.late.exists() else 0)

    leases.LEASE_SECONDS = 2
    process.WorkerProcess.run, process.time = run, SimpleNamespace(monotonic=monotonic)
    process._SYSTEM_COUNTS = TRAPS / "vmstat"


if "resource_tracker" not in " ".join(sys.orig_argv):
    inject()
if "serve" in sys.orig_argv:
    hurry_the_runner()
