"""A CSV uploaded over HTTP (sent, read, profiled and synced) against a bare parse of it."""

import resource
import tempfile
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing.util import Finalize
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import OURS, Case, Contender

_CHUNK = 2**20


@cache
def _cleanup() -> ExitStack:
    """Closed as the contender's process ends, which skips `atexit`."""
    stack = ExitStack()
    Finalize(None, stack.close, exitpriority=0)
    return stack


def _folder() -> Path:
    return Path(_cleanup().enter_context(tempfile.TemporaryDirectory()))


def _csv(rows: int, columns: int) -> Path:
    import polars as pl

    random, path = np.random.default_rng(0), _folder() / "table.csv"
    step = min(rows, 10_000)
    with path.open("wb") as file:
        for start in range(0, rows, step):
            numbers = pl.DataFrame(random.normal(size=(step, columns - 1)).round(5))
            labelled = numbers.with_columns(y=random.integers(0, 2, step))
            labelled.write_csv(file, include_header=start == 0)
    return path


@cache
def _service():
    from tests.support.service import Service

    return _cleanup().enter_context(Service(_folder()))


def _upload(path: Path) -> None:
    with path.open("rb") as file:
        chunks = iter(partial(file.read, _CHUNK), b"")
        size = {"Content-Length": str(path.stat().st_size)}
        _service().api.post("/v1/datasets", content=chunks, headers=size).raise_for_status()


def _service_peak(result, path: Path) -> float:
    """Of its largest process, everything included."""
    parent = psutil.Process(_service().process.pid)
    statuses = (Path(f"/proc/{each.pid}/status") for each in (parent, *parent.children(True)))
    return max(int(status.read_text().split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def _own_peak(result, path: Path) -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _polars(path: Path) -> None:
    import polars as pl

    pl.read_csv(path)


def _pandas(path: Path) -> None:
    import pandas as pd

    pd.read_csv(path)


CASES = [
    Case(
        f"{rows:,} x {columns} CSV",
        partial(_csv, rows, columns),
        "reader's peak MB",
        {
            OURS: Contender(_upload, _service_peak),
            "polars, parse only": Contender(_polars, _own_peak),
            "pandas, parse only": Contender(_pandas, _own_peak),
        },
    )
    for rows, columns in ((1_000_000, 21), (1_000, 21), (10_000, 785))
]
