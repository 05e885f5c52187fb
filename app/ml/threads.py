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


class _Thread(threading.local):
    is_working = False  # on an item of `parallel`


_thread = _Thread()


@cache
def use_one_blas_thread() -> None:
    # SciPy has a BLAS of its own, which must be loaded for the limit to reach it.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    use_one_blas_thread()
    return ThreadPoolExecutor(CORES, "numerics", setattr, (_thread, "is_working", True))


def parallel(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
) -> Iterator[Result]:
    """Results in the order of the items. A nested call stays on its own thread.

    `at_once` bounds the items that are under way, or done but not yet taken.
    """
    pool = _pool()
    pending = list(items)
    if len(pending) < 2 or _thread.is_working:
        return map(work, pending)
    if len(pending) <= min(at_once or CORES, CORES):
        return _joining_in(work, pending[0], [pool.submit(work, item) for item in pending[1:]])
    return _in_turn(work, pending, at_once) if at_once else pool.map(work, pending)


def _joining_in(
    work: Callable[[Item], Result], first: Item, others: list[Future[Result]]
) -> Iterator[Result]:
    """The caller would only wait for the first result, and waking it takes long."""
    _thread.is_working = True
    try:
        result = work(first)
    finally:
        _thread.is_working = False
    yield result
    while others:
        yield others.pop(0).result()


def _in_turn(work: Callable[[Item], Result], items: list[Item], at_once: int) -> Iterator[Result]:
    under_way: deque[Future[Result]] = deque()
    for item in items:
        if len(under_way) == at_once:
            yield under_way.popleft().result()
        under_way.append(_pool().submit(work, item))
    while under_way:
        yield under_way.popleft().result()
