"""How a process learns that it is to end."""

import fcntl
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


def exit_with_parent() -> None:
    """Neither uvicorn nor multiprocessing ties a child to its parent."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, name="parent watch", daemon=True).start()
        # That thread cannot run while native code hangs, so Linux is to send a fatal SIGIO too.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


@contextmanager
def noticing_stop(notice: Callable[[], None]) -> Iterator[None]:
    """uvicorn tells an application of a stop only after its requests have ended or been cut off."""
    handlers = {stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM)}

    def handle(stop: int, frame: FrameType | None) -> None:
        notice()
        if callable(handler := handlers[signal.Signals(stop)]):
            handler(stop, frame)

    for stop in handlers:
        signal.signal(stop, handle)
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
