"""A file that only takes up room, since on a full disk even a delete has something to write."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection

from app.settings import MEGABYTE
from app.storage.store import Store

_NAME = "reserve"
_BYTES = 4 * MEGABYTE


def fill_reserve(store: Store) -> None:
    """As far as there is room, and as a writer, so as not to take it from under a delete."""
    path = store.settings.data_dir / _NAME
    if not store.settings.database_url and _size_of(path) < _BYTES:
        with store.database.write(), suppress(OSError), path.open("ab", buffering=0) as file:
            file.write(bytes(max(0, _BYTES - file.tell())))


@contextmanager
def deleting(store: Store) -> Iterator[Connection]:
    """A write that frees room. It borrows the reserve, which other writers are not to use up."""
    path = store.settings.data_dir / _NAME
    try:
        with store.database.write() as connection:
            if shutil.disk_usage(path.parent).free < _BYTES:
                path.unlink(missing_ok=True)
            yield connection
    finally:
        fill_reserve(store)


def _size_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
