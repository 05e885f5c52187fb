"""Stored files as any process reaches them. A worker uses its own credentials for the store."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from app.arrays import Array
from app.ml.data import Block, FromArrays
from app.ml.spill import release
from app.storage.blobs import BlobAddress, Blobs
from app.storage.locations import open_blobs
from app.tables.stored import Part, StoredTable, mapped_ranges
from app.tables.table import Schema, Table


@dataclass(frozen=True)
class StoredFile:
    place: Blobs | BlobAddress
    key: str

    def __reduce__(self) -> tuple[Any, ...]:
        address = self.place.address if isinstance(self.place, Blobs) else self.place
        return StoredFile, (address, self.key)

    @property
    def blobs(self) -> Blobs:
        return self.place if isinstance(self.place, Blobs) else _opened(self.place)

    def __call__(self, start: int, stop: int) -> bytes | memoryview:
        return self.blobs.read_range(self.key, start, stop)


@cache
def _opened(address: BlobAddress) -> Blobs:
    # Workers read ranges, so nothing is ever copied to this folder.
    return open_blobs(address, Path(tempfile.mkdtemp(prefix="fitserve-")))


class DatasetFile:
    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self._table = StoredTable(file)
        self.schema: Schema = self._table.schema
        self.rows = self._table.rows

    def read(self, start: int, stop: int, names: Sequence[str]) -> Table:
        return self._table.read(start, stop, names)

    def mapped(self) -> Table:
        return self._table.through(mapped_ranges(self._file.blobs.path(self._file.key))).mapped()


@dataclass(frozen=True)
class StoredRecipe:
    """Stands in for a `FromArrays`, whose arrays have been written to the store."""

    build: Callable[..., Block]
    file: StoredFile
    parts: Sequence[Part]

    @classmethod
    def of(cls, recipe: FromArrays, blobs: Blobs) -> "StoredRecipe":
        parts: list[Part] = []

        def write(file: BinaryIO) -> None:
            for array in recipe.arrays:
                parts.append(Part(file.tell(), array.dtype.str, array.shape))
                file.write(np.ascontiguousarray(array).data)
                release(array)

        return cls(recipe.build, StoredFile(blobs, blobs.put(write)), parts)

    def __call__(self) -> Block:
        return self.build(*map(self._read, self.parts))

    def _read(self, part: Part) -> Array:
        content = bytearray(self.file(part.offset, part.offset + part.size))
        return np.frombuffer(content, part.kind).reshape(part.shape)
