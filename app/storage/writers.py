"""Tells the files of a process that has died from those that are still being written.

A process begins the names of its files with a token, and holds a lock on a file of that name. The
system frees the lock however the process ends, and then no row can come to name those files.
"""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from app.storage.encoding import new_id

_TOKEN_LENGTH = 12


class Writers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: BinaryIO | None = None
        self._lock = threading.Lock()
        folder.mkdir(mode=0o700, exist_ok=True)

    def new_name(self) -> str:
        with self._lock:
            self._held = self._held or self._enrol()
            return Path(self._held.name).name + new_id()[_TOKEN_LENGTH:]

    def retire(self) -> None:
        """Give up whatever this process has written that no row names."""
        with self._lock:
            if self._held:
                self._held.close()
            self._held = None

    def known(self) -> tuple[str, ...]:
        """This host's tokens, whether they are held or not."""
        return tuple(path.name for path in self._folder.iterdir())

    @contextmanager
    def ended(self) -> Iterator[tuple[str, ...]]:
        """This host's tokens that nobody holds. They are forgotten if the block succeeds."""
        with ExitStack() as locks:
            free = []
            for path in self._folder.iterdir():
                with suppress(BlockingIOError, FileNotFoundError):
                    fcntl.flock(locks.enter_context(path.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                    free.append(path)
            yield tuple(path.name for path in free)
            for path in free:
                path.unlink(missing_ok=True)

    def _enrol(self) -> BinaryIO:
        while True:
            path = self._folder / new_id()[:_TOKEN_LENGTH]
            file = path.open("xb")
            fcntl.flock(file, fcntl.LOCK_EX)
            # A sweep may have taken it for a dead process's before it was locked.
            if path.exists():
                return file
            file.close()
