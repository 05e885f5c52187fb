"""Files that never change. Each is synced, with its folder, before any row may name it."""

import io
import os
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from app.errors import Damaged

GONE = "A stored file is gone. Restore it from a backup, or make it again."
_LONG_WRITE_BYTES = 2**17
_PIECE_BYTES = 2**23

# From a start and a stop to those bytes, or fewer if the file ends first.
Ranges = Callable[[int, int], bytes | memoryview]


class BlobAddress(NamedTuple):
    """All that another process needs to open a store. It holds no secret."""

    url: str
    # Ends each key that this installation makes, so that a sweep knows them from others'.
    mark: str = ""


class _EagerFile(io.BufferedWriter):
    """Sets the disk to work on each piece of a long write, which leaves less to sync at the end."""

    def write(self, content: Any, /) -> int:
        view = memoryview(content)
        if view.nbytes < _LONG_WRITE_BYTES or not hasattr(os, "posix_fadvise"):
            return super().write(view)
        for start in range(0, view.nbytes, _PIECE_BYTES):
            offset, size = self.tell(), super().write(view.cast("B")[start : start + _PIECE_BYTES])
            os.posix_fadvise(self.fileno(), offset, size, os.POSIX_FADV_DONTNEED)
        return view.nbytes


class Blobs:
    def __init__(self, address: BlobAddress, folder: Path, new_name: Callable[[], str]) -> None:
        self._new_name = new_name
        self.address = address
        self.folder = folder
        self._own = re.compile(rf"[0-9a-f]{{32}}{address.mark}(\.scratch)?")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, write: Callable[[BinaryIO], object]) -> str:
        key = self._new_key()
        try:
            with _EagerFile(io.FileIO(self.folder / key, "x")) as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            self._publish(key)
        except BaseException:
            (self.folder / key).unlink(missing_ok=True)
            raise
        return key

    def path(self, key: str) -> Path:
        """Open it soon, and ask again later: a copy of a remote file may be dropped."""
        path = self.folder / key
        if not path.is_file():
            raise Damaged(GONE)
        return path

    def ranges(self, key: str) -> Ranges:
        """A local file stays readable through it, even once it is deleted."""
        descriptor = os.open(self.path(key), os.O_RDONLY)

        def read(start: int, stop: int) -> bytes:
            return os.pread(descriptor, stop - start, start)

        weakref.finalize(read, os.close, descriptor)
        return read

    def read_range(self, key: str, start: int, stop: int) -> bytes | memoryview:
        return self.ranges(key)(start, stop)

    def scratch_path(self) -> Path:
        """For a file that no row will name: if its writer dies, it is swept as an orphan."""
        return self.folder / f"{self._new_key()}.scratch"

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def listing(self) -> Iterator[tuple[str, float]]:
        """The name and time of each file that this installation wrote, and of no other."""
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if self._own.fullmatch(path.name):
                    yield path.name, path.stat().st_mtime

    def _new_key(self) -> str:
        return self._new_name() + self.address.mark

    def _publish(self, key: str) -> None:
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
