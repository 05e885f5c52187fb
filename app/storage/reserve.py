"""A file that only takes up room, since on a full disk even a delete has something to write."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from app.settings import MEGABYTE
from app.storage.store import Store

_NAME = "reserve"
_BYTES = 8 * MEGABYTE
# Other writers may take what a delete leaves, so some is held back for the next.
_PORTION_BYTES = MEGABYTE // 2


def fill_reserve(store: Store) -> None:
    folder = store.settings.data_dir
    if not store.settings.database_url and shutil.disk_usage(folder).free > 2 * _BYTES:
        with (folder / _NAME).open("ab") as file:
            file.write(bytes(max(0, _BYTES - file.tell())))


@contextmanager
def deleting(store: Store) -> Iterator[Connection]:
    """A write that frees room, and so may draw on the reserve."""
    path = store.settings.data_dir / _NAME
    with store.database.write() as connection:
        if shutil.disk_usage(path.parent).free < _BYTES:
            with suppress(FileNotFoundError):
                os.truncate(path, max(0, path.stat().st_size - _PORTION_BYTES))
        yield connection
