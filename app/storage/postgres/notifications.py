"""Carries notifications between hosts by LISTEN and NOTIFY. As ever, they may be lost."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from app.errors import Unavailable
from app.storage.database import Reader
from app.storage.notifications import Listener, Notifications
from app.storage.postgres.server import Server

_LOOK_SECONDS = 0.25


class _Relay(Listener):
    """A thread feeds the pipe, whose descriptor outlasts any one connection."""

    def __init__(self, folder: Path, server: Server) -> None:
        super().__init__(folder)
        self._server = server
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._relay, name="notifications", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        super().close()

    def _relay(self) -> None:
        while not self._closing.is_set():
            with suppress(Unavailable), self._server.reaching(), self._server.connect() as link:
                link.execute("LISTEN fitserve_jobs")
                while not self._closing.is_set():
                    for _ in link.notifies(timeout=_LOOK_SECONDS):
                        with suppress(BlockingIOError):
                            os.write(self.fileno(), b".")
            self._closing.wait(_LOOK_SECONDS)


class Broadcasts(Notifications):
    def __init__(self, folder: Path, server: Server, database: Reader) -> None:
        super().__init__(folder)
        self._server, self._database = server, database

    def listen(self) -> Listener:
        return _Relay(self._folder, self._server)

    def send(self) -> None:
        super().send()
        with suppress(Unavailable):
            self._database.execute("NOTIFY fitserve_jobs")
