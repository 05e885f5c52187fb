"""Arrays too long for memory. Each is a mapped file, whose pages are given back once used."""

import io
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from app.arrays import Array
from app.ml.room import Room

_PIECE_ENTRIES = 2**18
# The system maps a page's neighbours along with it, up to a huge page.
_NEIGHBOURHOOD = 2**21


def mapped(file: IO[bytes], access: int = mmap.ACCESS_READ) -> Array:
    """Its bytes, which stay readable once it is closed or deleted."""
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), np.uint8)


def mapping_of(array: Array) -> mmap.mmap | None:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def is_cut_short(array: Array) -> bool:
    """Whether its file has shrunk since it was mapped. To read it then would kill the process."""
    return (mapping := mapping_of(array)) is not None and mapping.size() < len(mapping)


def release(*arrays: Array) -> None:
    """Those that are mapped leave this process's memory, until they are read again."""
    for array in arrays:
        if array.size and (mapping := mapping_of(array)):
            origin = np.frombuffer(mapping, np.uint8).ctypes.data
            start, stop = (bound - origin for bound in np.lib.array_utils.byte_bounds(array))
            start -= start % _NEIGHBOURHOOD
            mapping.madvise(mmap.MADV_DONTNEED, start, stop - start + -stop % _NEIGHBOURHOOD)


def piece_slices(count: int) -> list[slice]:
    return [slice(start, start + _PIECE_ENTRIES) for start in range(0, count, _PIECE_ENTRIES)]


def pieces(*arrays: Array) -> Iterator[list[Array]]:
    """The same stretch of each array, in turn."""
    for cut in piece_slices(len(arrays[0])):
        own = [array[cut] for array in arrays]
        yield own
        release(*own)


def concatenated(
    parts: Iterable[Sequence[Array]], kinds: Sequence[Any], most: int, room: Room
) -> list[Array]:
    """Each part has a piece of every array, and those come to at most `most` entries."""
    size = most * sum(np.dtype(kind).itemsize for kind in kinds)
    if room.spills(size):
        return _in_files(parts, kinds, room)
    arrays, count = [np.empty(most, kind) for kind in kinds], 0
    for array in arrays:
        room.admits(array, array.nbytes)
    for part in parts:
        for array, piece in zip(arrays, part, strict=True):
            array[count : count + len(piece)] = piece
        count += len(part[0])
    return [array[:count] for array in arrays]


def _in_files(parts: Iterable[Sequence[Array]], kinds: Sequence[Any], room: Room) -> list[Array]:
    """They have no names, so their space is freed however the process ends."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=room.folder)) for _ in kinds]
        for part in parts:
            for file, kind, piece in zip(files, kinds, part, strict=True):
                file.write(np.ascontiguousarray(piece, kind).view(np.uint8).data)
                file.flush()
        # Writable, so that kernels take them like any other array.
        return [
            mapped(file, mmap.ACCESS_WRITE).view(kind) if file.tell() else np.empty(0, kind)
            for file, kind in zip(files, kinds, strict=True)
        ]


class BytesFile(io.RawIOBase):
    """Reads bytes where they lie. `io.BytesIO` would copy a mapped file whole."""

    def __init__(self, content: Array) -> None:
        self._content, self._position = content, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, len(self._content))[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        piece = self._content[self._position :][: size if size >= 0 else None]
        self._position += len(piece)
        content = piece.tobytes()
        release(piece)
        return content
