"""Vector cells: lists of numbers, {"indices", "values"} objects, or either as JSON text."""

from itertools import chain
from typing import Any

import numpy as np
import orjson
import scipy

from app.arrays import Array, Design, Matrix, Sparse, dense
from app.tables.limits import check_cells, check_width
from app.tables.numbers import number_readings
from app.tables.raw import NUMBER_TYPES
from app.tables.table import Column
from app.tables.words import has_no_value

_SPARSE_KEYS = frozenset({"indices", "values"})
_NO_BRACKETS = str.maketrans("[]{},", "     ")
_LARGEST_INT32 = np.iinfo(np.int32).max


class BadCell(Exception):
    """The distinct value at `position` does not fit its column."""

    def __init__(self, position: int, complaint: str) -> None:
        self.position, self.complaint = position, complaint


def is_sparse_cell(cell: Any) -> bool:
    return isinstance(cell, dict) and cell.keys() >= _SPARSE_KEYS


def vector_cell(cell: Any) -> Any:
    """A flat list or a sparse object, or None if the cell is neither."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            cell = orjson.loads(cell)
        except orjson.JSONDecodeError:
            return _printed_numbers(cell)
    if not isinstance(cell, list):
        return cell if is_sparse_cell(cell) else None
    while cell and all(isinstance(part, list) for part in cell):  # an image's rows
        cell = list(chain.from_iterable(cell))
    return cell


def _printed_numbers(text: str) -> list[float] | None:
    """As NumPy prints an array, [1. 2.], and PostgreSQL, {1,2}."""
    if text.rstrip()[-1] not in "]}":
        return None
    try:
        return [float(part) for part in text.translate(_NO_BRACKETS).split()] or None
    except ValueError:
        return None


def csr(values: Array, indices: Array, starts: Array, width: int) -> Sparse:
    """Canonical CSR: float64, sorted, without repeats, and int32 indices where they fit."""
    check_width(width)
    kind = np.int32 if len(values) <= _LARGEST_INT32 else np.int64
    parts = np.asarray(values, np.float64), np.asarray(indices, kind), np.asarray(starts, kind)
    matrix = scipy.sparse.csr_array(parts, shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    return matrix


def as_csr(matrix: Any) -> Sparse:
    rows = scipy.sparse.csr_array(matrix)
    return csr(rows.data, rows.indices, rows.indptr, rows.shape[1])


def fitted(vectors: Design, column: Column) -> Design:
    """In the column's layout. Sparse files do not state their width, so any will do."""
    if not isinstance(vectors, np.ndarray) and vectors.shape[1] != column.width:
        known = vectors[:, : column.width] if vectors.shape[1] > column.width else vectors
        vectors = csr(known.data, known.indices, known.indptr, column.width)
    if vectors.shape[1] != column.width:
        raise BadCell(0, _wrong_length(vectors.shape[1], column.width))
    if column.sparse:
        matrix = as_csr(vectors) if isinstance(vectors, np.ndarray) else vectors
        if np.isfinite(matrix.data).all():
            return matrix
        values = np.nan_to_num(matrix.data, posinf=0.0, neginf=0.0)
        return csr(values, matrix.indices, matrix.indptr, column.width)
    check_cells(vectors.shape[0] * column.width)
    return np.ascontiguousarray(dense(vectors), np.float64)


def read_vectors(values: list[Any], column: Column) -> Design:
    """One row for each value. A missing vector is NaN throughout, or empty if sparse."""
    cells = [vector_cell(value) for value in values]
    for position, cell in enumerate(cells):
        if cell is None and not has_no_value(values[position]):
            raise BadCell(position, f"is not a list of {column.width} numbers")
        if isinstance(cell, list) and len(cell) != column.width:
            raise BadCell(position, _wrong_length(len(cell), column.width))
    if column.sparse or any(isinstance(cell, dict) for cell in cells):
        return _sparse_rows(cells, column.width)
    check_cells(len(cells) * column.width)
    matrix: Matrix = np.full((len(cells), column.width), np.nan)
    for position, cell in enumerate(cells):
        if cell is not None:
            matrix[position] = _numbers(cell, position)
    return matrix


def _wrong_length(length: int, width: int) -> str:
    return f"has {length:,} numbers, and this vector column takes {width:,}"


def _numbers(items: list[Any], position: int) -> list[Any]:
    if NUMBER_TYPES.issuperset(map(type, items)):
        return items
    numbers = []
    for item in items:
        point, comma = number_readings(item)
        if point is None and comma is None and not has_no_value(item):
            raise BadCell(position, "holds something that is not a number")
        numbers.append(comma if point is None else point)
    return numbers


def _sparse_rows(cells: list[Any], width: int) -> Sparse:
    indices: list[int] = []
    values: list[Any] = []
    starts = [0]
    for position, cell in enumerate(cells):
        if isinstance(cell, list):
            numbers = np.array(_numbers(cell, position), np.float64)
            indices += np.flatnonzero(numbers).tolist()
            values += numbers[numbers != 0].tolist()
        elif cell is not None:
            if not is_sound(cell) or max(cell["indices"], default=0) >= width:
                raise BadCell(position, f"needs one index, from 0 to {width - 1}, for each value")
            indices += cell["indices"]
            values += _numbers(cell["values"], position)
        starts.append(len(indices))
    return csr(np.array(values, np.float64), np.array(indices), np.array(starts), width)


def least_width(cell: Any) -> int:
    if isinstance(cell, list):
        return len(cell)
    stated = cell.get("width")
    highest = max(cell["indices"], default=0) if is_sound(cell) else 0
    return max(highest + 1, stated if isinstance(stated, int) else 0)


def is_sound(cell: dict[str, Any]) -> bool:
    indices, values = cell["indices"], cell["values"]
    return (
        isinstance(indices, list)
        and isinstance(values, list)
        and len(indices) == len(values)
        and {int}.issuperset(map(type, indices))
        and min(indices, default=0) >= 0
    )
