"""Wakes the service's other processes, through one named pipe for each listener.

A notification carries nothing and may be lost, so listeners also look at the database now and then.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from app.storage.encoding import new_id


class Listener:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{new_id()}.pipe"
        # Senders remove a pipe that nobody holds, so it gets its name only once it is open.
        unnamed = self._path.with_suffix(".new")
        os.mkfifo(unnamed, 0o600)
        self._descriptor = os.open(unnamed, os.O_RDWR | os.O_NONBLOCK)
        unnamed.rename(self._path)

    def fileno(self) -> int:
        return self._descriptor

    def drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._descriptor, 65536)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


class Notifications:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def listen(self) -> Listener:
        return Listener(self._folder)

    def send(self) -> None:
        for path in self._folder.glob("*.pipe"):
            try:
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
                    pipe.write(b".")
            except OSError as error:
                if error.errno == errno.ENXIO:
                    path.unlink(missing_ok=True)
