"""Files that never change. Each is synced, with its folder, before any row may name it."""

import io
import os
import time
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from app.errors import Damaged
from app.storage.encoding import new_id

_PIECE_BYTES = 2**23


class _EagerFile(io.BufferedWriter):
    """Sets the disk to work on each piece of a long write, which leaves less to sync at the end."""

    def write(self, content: Any, /) -> int:
        view = memoryview(content)
        if view.nbytes <= _PIECE_BYTES or not hasattr(os, "posix_fadvise"):
            return super().write(view)
        for start in range(0, view.nbytes, _PIECE_BYTES):
            offset, size = self.tell(), super().write(view.cast("B")[start : start + _PIECE_BYTES])
            os.posix_fadvise(self.fileno(), offset, size, os.POSIX_FADV_DONTNEED)
        return view.nbytes


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def put(self, write: Callable[[BinaryIO], object]) -> str:
        key = new_id()
        try:
            with _EagerFile(io.FileIO(self.folder / key, "x")) as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.delete(key)
            raise
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return key

    def path(self, key: str) -> Path:
        path = self.folder / key
        if not path.is_file():
            raise Damaged("A stored file is gone. Restore the data folder, or make it again.")
        return path

    def scratch_path(self) -> Path:
        """For a file that no row will name: if its writer dies, it is swept as an orphan."""
        return self.folder / f"{new_id()}.scratch"

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def sweep(self, named: Container[str], older_than_seconds: float) -> None:
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                age = time.time() - path.stat().st_mtime
                if path.name not in named and age > older_than_seconds:
                    path.unlink()
