"""Where a process keeps prepared matrices: in memory up to a size, and after that on disk."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from app.arrays import Array, Design

# Of the disk. Matrices that would take from it are made again on each pass instead.
_SHARE_LEFT_FREE = 0.1


class _Scratch:
    """A file without a name, so that its space is freed however the process ends."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def put(self, array: Array) -> Callable[[], Array]:
        with self._lock:
            offset = self._file.tell()
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        return partial(self._read, offset, array.shape, array.dtype)

    def _read(self, offset: int, shape: tuple[int, ...], kind: Any) -> Array:
        array = np.empty(shape, kind)
        if os.preadv(self._file.fileno(), [array.data], offset) != array.nbytes:
            raise OSError("A scratch file was cut short.")
        return array


class Room:
    def __init__(self, size: float, folder: Path | None = None) -> None:
        self.size, self.folder = size, folder
        self.used = 0.0
        # Re-entrant, as the collector may free a holder while this thread admits another.
        self._lock = threading.RLock()
        self._written: weakref.WeakKeyDictionary[object, Callable[[], Design]]
        self._written = weakref.WeakKeyDictionary()
        self._scratch: Callable[[], _Scratch | None] = lambda: None

    def admits(self, holder: object, size: float) -> bool:
        """First come, first kept. The bytes are free again once the holder is gone."""
        with self._lock:
            if self.used + size > self.size:
                return False
            self.used += size
        weakref.finalize(holder, self._free, size)
        return True

    def spills(self, size: float) -> bool:
        """Whether so many more bytes belong on disk."""
        return bool(self.used + size > self.size and self.folder and _has_space(self.folder, size))

    def from_disk(self, holder: object, make: Callable[[], Design]) -> Design:
        """Made only the first time, as reading it back is quicker, and for text by far."""
        if read := self._written.get(holder):
            return read()
        X = make()
        with suppress(OSError):
            if self.folder and _has_space(self.folder):
                self._written[holder] = self._write(X, self.folder)
        return X

    def _write(self, X: Design, folder: Path) -> Callable[[], Design]:
        with self._lock:
            # Only its matrices keep a file open.
            scratch = self._scratch() or _Scratch(folder)
            self._scratch = weakref.ref(scratch)
        if isinstance(X, np.ndarray):
            return scratch.put(X)
        reads, shape = [scratch.put(each) for each in (X.data, X.indices, X.indptr)], X.shape
        return lambda: scipy.sparse.csr_array(tuple(read() for read in reads), shape)

    def _free(self, size: float) -> None:
        with self._lock:
            self.used -= size


def _has_space(folder: Path, size: float = 0) -> bool:
    disk = shutil.disk_usage(folder)
    return disk.free - size > _SHARE_LEFT_FREE * disk.total
