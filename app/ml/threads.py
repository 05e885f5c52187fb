"""The one thread pool on which all numerics run."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREAD_NAME = "numerics"


@cache
def _pool() -> ThreadPoolExecutor:
    # SciPy has a BLAS of its own, which must be loaded for the limit to reach it.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")
    return ThreadPoolExecutor(CORES, thread_name_prefix=_THREAD_NAME)


def parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in the order of the items. A nested call stays on its own thread."""
    pool = _pool()
    pending = list(items)
    if len(pending) < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return map(work, pending)
    return pool.map(work, pending)
