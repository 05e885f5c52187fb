"""Whether the parts that the API depends on are working."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from app.settings import Settings

BEAT_SECONDS = 1
_SILENT_SECONDS = 15
_BUSY_SECONDS = 2


def heartbeat(settings: Settings) -> Path:
    """The job runner touches this while it can read and write its queue."""
    return settings.data_dir.resolve() / "runner.beat"


def checks(settings: Settings) -> dict[str, bool]:
    return {"database": _database_reads(settings), "job_runner": _runner_beats(settings)}


def _database_reads(settings: Settings) -> bool:
    """On a new connection, since an old one goes on reading a file that has been removed."""
    address = f"{(settings.data_dir.resolve() / 'fitserve.db').as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, _BUSY_SECONDS, uri=True)) as connection:
            connection.execute("SELECT max(position) FROM jobs").fetchall()
    except sqlite3.Error:
        return False
    return True


def _runner_beats(settings: Settings) -> bool:
    try:
        return time.time() - heartbeat(settings).stat().st_mtime < _SILENT_SECONDS
    except OSError:
        return False
