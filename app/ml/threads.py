"""The one thread pool on which all numerics run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREAD_NAME = "numerics"


@cache
def use_one_blas_thread() -> None:
    # SciPy has a BLAS of its own, which must be loaded for the limit to reach it.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    use_one_blas_thread()
    return ThreadPoolExecutor(CORES, thread_name_prefix=_THREAD_NAME)


def parallel(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
) -> Iterator[Result]:
    """Results in the order of the items. A nested call stays on its own thread.

    `at_once` bounds the items that are under way, or done but not yet taken.
    """
    pool = _pool()
    pending = list(items)
    if len(pending) < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return map(work, pending)
    return _in_turn(work, pending, at_once) if at_once else pool.map(work, pending)


def _in_turn(work: Callable[[Item], Result], items: list[Item], at_once: int) -> Iterator[Result]:
    under_way: deque[Future[Result]] = deque()
    for item in items:
        if len(under_way) == at_once:
            yield under_way.popleft().result()
        under_way.append(_pool().submit(work, item))
    while under_way:
        yield under_way.popleft().result()
