"""What a live model has learned: matrices by name, and registers that only grow.

Learning never writes to a `State`. It works on a `Draft`, which holds copies of the rows that it
touches. The draft's `Delta` is stored first and applied afterwards, so there is nothing to undo.
"""

import threading
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Self, TypeVar

import numpy as np
import orjson

from app.arrays import Integers, Matrix, Vector
from app.errors import Damaged

Result = TypeVar("Result")

_NOTHING = np.zeros((0, 0))
_FIRST_ROW = np.zeros(1, np.int64)
_WORD = 4
_BYTES_PER_NAME = 150


@dataclass(frozen=True)
class Delta:
    """New values for some rows of the matrices, and names appended to the registers."""

    rows: dict[str, tuple[Integers, Matrix]] = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)

    @property
    def finite(self) -> bool:
        flat = [values.ravel() for _, values in self.rows.values()]
        return bool(np.isfinite(np.concatenate([_NOTHING.ravel(), *flat])).all())

    def without_zeros(self) -> "Delta":
        """It does the same to an empty state."""
        rows = {}
        for name, (indices, values) in self.rows.items():
            written = values.any(axis=1)
            rows[name] = indices[written], values[written]
        return Delta(rows, self.names)

    def encode(self) -> bytes:
        """A checksum, the length of a JSON header, that header, and the arrays' bytes."""
        shapes = {name: values.shape for name, (_, values) in self.rows.items()}
        header = orjson.dumps([shapes, self.names])
        arrays = [np.ascontiguousarray(array).data for pair in self.rows.values() for array in pair]
        pieces: list[Any] = [len(header).to_bytes(_WORD), header, *arrays]
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        return b"".join([checksum.to_bytes(_WORD), *pieces])

    @classmethod
    def decode(cls, content: bytes) -> Self:
        if zlib.crc32(memoryview(content)[_WORD:]).to_bytes(_WORD) != content[:_WORD]:
            raise Damaged("What this model has learned is damaged. Roll back to a snapshot.")
        position = 2 * _WORD + int.from_bytes(content[_WORD : 2 * _WORD])
        shapes, names = orjson.loads(content[2 * _WORD : position])
        rows = {}
        for name, (count, width) in shapes.items():
            indices = np.frombuffer(content, np.int64, count, position)
            values = np.frombuffer(content, np.float64, count * width, position + indices.nbytes)
            rows[name] = indices, values.reshape(count, width)
            position += indices.nbytes + values.nbytes
        return cls(rows, names)


class State:
    """A matrix is zero wherever nothing was written, so it grows in both directions at will."""

    def __init__(self, *deltas: Delta) -> None:
        self.matrices: dict[str, Matrix] = {}
        self.names: dict[str, list[str]] = {}
        self.numbers: dict[str, dict[str, int]] = {}  # of each name in its register
        self._lock = threading.RLock()
        self.edits = 0  # odd while a delta is being applied
        for delta in deltas:
            self.apply(delta)

    def apply(self, delta: Delta) -> None:
        with self._lock:
            self.edits += 1
            for name, (indices, values) in delta.rows.items():
                if len(indices):
                    last = indices[0] if len(indices) == 1 else indices.max()
                    matrix = self._grown(name, int(last) + 1, values.shape[1])
                    matrix[indices, : values.shape[1]] = values
            for register, added in delta.names.items():
                names = self.names.setdefault(register, [])
                numbers = self.numbers.setdefault(register, {})
                numbers.update(zip(added, range(len(names), len(names) + len(added)), strict=True))
                names.extend(added)
            self.edits += 1

    def read(self, reader: Callable[["Draft"], Result]) -> Result:
        """Run `reader` on one consistent state. It locks only after a delta got in its way."""
        edits = self.edits
        if edits % 2 == 0:
            try:
                result = reader(Draft(self))
                if self.unchanged_since(edits):
                    return result
            except Exception:
                if self.unchanged_since(edits):
                    raise
        with self._lock:
            return reader(Draft(self))

    def unchanged_since(self, edits: int) -> bool:
        return self.edits == edits and edits % 2 == 0

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        names = sum(map(len, list(self.names.values())))
        return sum(each.nbytes for each in list(self.matrices.values())) + names * _BYTES_PER_NAME

    def whole(self) -> Delta:
        return self.copied().without_zeros()

    def copied(self) -> Delta:
        """The quick part of `whole`, for which learning must wait."""
        with self._lock:
            return Delta(
                {name: (np.arange(len(each)), each.copy()) for name, each in self.matrices.items()},
                {register: names.copy() for register, names in self.names.items()},
            )

    def since(self, earlier: "State") -> Delta:
        """The delta that turns `earlier` into this state."""
        with self._lock:
            rows = {}
            for name, matrix in self.matrices.items():
                before = _padded(earlier.matrices.get(name, _NOTHING), *matrix.shape)
                changed = np.flatnonzero((matrix != before).any(axis=1))
                rows[name] = changed, matrix[changed]
            names = {
                register: names[len(earlier.names.get(register, ())) :]
                for register, names in self.names.items()
            }
        return Delta(rows, names)

    def _grown(self, name: str, count: int, width: int) -> Matrix:
        matrix = self.matrices.get(name, _NOTHING)
        if count > len(matrix) or width > matrix.shape[1]:
            # Half as much again, so that growing costs constant time per row.
            count = len(matrix) if count <= len(matrix) else max(count, len(matrix) * 3 // 2)
            matrix = self.matrices[name] = _padded(matrix, count, max(width, matrix.shape[1]))
        return matrix


def _padded(matrix: Matrix, count: int, width: int) -> Matrix:
    padded = np.zeros((count, width))
    padded[: len(matrix), : matrix.shape[1]] = matrix[:count, :width]
    return padded


class Draft:
    """Changes on top of a state. Each matrix is asked for once; the copy is changed in place."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._rows: dict[str, tuple[Integers, Matrix]] = {}
        self._added: dict[str, dict[str, int]] = {}

    def rows(self, name: str, indices: Integers, width: int) -> Matrix:
        """A copy of these rows, which must be distinct, to change."""
        values = self.look(name, indices, width)
        self.put(name, indices, values)
        return values

    def look(self, name: str, indices: Integers, width: int) -> Matrix:
        """A copy of these rows as the state has them."""
        matrix = self.state.matrices.get(name, _NOTHING)
        try:
            if matrix.shape[1] == width:
                return matrix.take(indices, axis=0)
        except IndexError:
            pass  # some were never written; asking first would cost more than taking
        values = np.zeros((len(indices), width))
        if matrix is _NOTHING:
            return values
        held = indices < len(matrix)
        values[held, : matrix.shape[1]] = matrix[indices[held], :width]
        return values

    def put(self, name: str, indices: Integers, values: Matrix) -> None:
        self._rows[name] = indices, values

    def peek(self, name: str, count: int, width: int) -> Matrix:
        """The first rows as this draft leaves them. Changing the copy changes nothing."""
        values = _padded(self.state.matrices.get(name, _NOTHING), count, width)
        if name in self._rows:
            indices, changed = self._rows[name]
            values[indices] = changed
        return values

    def block(self, name: str, count: int, width: int) -> Matrix:
        return self.rows(name, np.arange(count), width)

    def vector(self, name: str, width: int) -> Vector:
        row: Vector = self.rows(name, _FIRST_ROW, width)[0]
        return row

    def names(self, register: str) -> list[str]:
        return [*self.state.names.get(register, ()), *self._added.get(register, ())]

    def size(self, register: str) -> int:
        return len(self.state.names.get(register, ())) + len(self._added.get(register, ()))

    def find(self, register: str, names: Iterable[str]) -> list[int]:
        """Each name's number, or -1."""
        numbers, added = self.state.numbers.get(register, {}), self._added.get(register, {})
        if added:
            return [numbers[name] if name in numbers else added.get(name, -1) for name in names]
        return list(map(numbers.get, names, repeat(-1)))

    def add(self, register: str, name: str) -> int:
        """The name's number, which is the next free one if the name is new."""
        number = self.state.numbers.get(register, {}).get(name)
        if number is None:
            number = self._added.setdefault(register, {}).setdefault(name, self.size(register))
        return number

    def delta(self) -> Delta:
        return Delta(self._rows, {register: list(new) for register, new in self._added.items()})
