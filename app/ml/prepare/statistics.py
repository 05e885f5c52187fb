"""Weighted means, deviations and ranges, centred within each chunk of rows and then merged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from app.arrays import Array, Integers, Matrix, Vector
from app.ml.examples import Examples, Stretch
from app.ml.kernel import vector_kernel
from app.tables.table import Table

_CHUNK_CELLS = 2**20
_FEWEST_CHUNK_ROWS = 256
_MOST_CHUNK_ROWS = 2**14
_SMALLEST_UNIT = 1e-300


class Grid(NamedTuple):
    """Columns in either memory order: column j of row i is `flat[bases[j] + rows[i] * stride]`."""

    flat: Vector
    bases: Integers
    stride: int
    rows: Integers


def read_only(values: Array) -> Array:
    """A flat view, flagged as a mapped file is, so that one compiled kernel serves both."""
    flat = values.ravel()
    flat.setflags(write=False)
    return flat


@dataclass(frozen=True)
class Statistics:
    """Of the values that are present, with one entry per column."""

    weight: Vector
    mean: Vector
    deviation: Vector
    least: Vector
    greatest: Vector


# Gives some columns of some rows of a table.
Read = Callable[[Table, Integers], Grid]


def summarise(read: Read, width: int, examples: Examples) -> Statistics:
    parts = examples.map(partial(_summarise_chunks, read, width))
    return _merged(*np.concatenate(list(parts), axis=1))


def _summarise_chunks(read: Read, width: int, stretch: Stretch) -> Array:
    """(5, chunks, width)"""
    (table, rows), weights = stretch.features(), stretch.weights()
    size = min(max(_CHUNK_CELLS // max(width, 1), _FEWEST_CHUNK_ROWS), _MOST_CHUNK_ROWS)
    starts = range(0, len(rows), size)
    found = np.empty((len(starts), 5, width))
    for start, own in zip(starts, found, strict=True):
        _summarise(*read(table, rows[start : start + size]), weights[start : start + size], own)
    return found.swapaxes(0, 1)


def _merged(
    weight: Matrix, mean: Matrix, deviation: Matrix, least: Matrix, greatest: Matrix
) -> Statistics:
    """The law of total variance, by `hypot` so that 1e300 is never squared."""
    total = weight.sum(axis=0)
    share = weight / np.where(total > 0, total, 1)
    low, high = (np.where(total > 0, end, 0) for end in (least.min(axis=0), greatest.max(axis=0)))
    with np.errstate(invalid="ignore", over="ignore"):
        centre = np.clip((share * mean).sum(axis=0), low, high)
        spread = np.hypot.reduce(np.sqrt(share) * np.hypot(deviation, mean - centre), axis=0)
    return Statistics(total, centre, np.where(low < high, spread, 0), low, high)


@vector_kernel
def _summarise(
    flat: Vector, bases: Integers, stride: int, rows: Integers, weights: Vector, found: Matrix
) -> None:
    values = np.empty(len(rows))
    shares = np.empty(len(rows))
    for column in range(len(bases)):
        count, least, greatest = 0, np.inf, -np.inf
        for index in range(len(rows)):
            value = flat[np.uint64(bases[column] + rows[index] * stride)]
            if value == value and weights[index] > 0:
                values[np.uint64(count)] = value
                shares[np.uint64(count)] = weights[index]
                least = value if value < least else least
                greatest = value if value > greatest else greatest
                count += 1
        # Sums run on values brought to within ±1, so they neither overflow nor vanish.
        middle = least / 2 + greatest / 2 if count else 0.0
        unit = max(greatest / 2 - least / 2, _SMALLEST_UNIT)
        weight, total, squares = 0.0, 0.0, 0.0
        for index in range(count):
            values[index] = (values[index] - middle) / unit
            weight += shares[index]
            total += shares[index] * values[index]
        mean = total / weight if count else 0.0
        for index in range(count):
            squares += shares[index] * (values[index] - mean) * (values[index] - mean)
        found[0, column] = weight
        found[1, column] = middle + mean * unit
        found[2, column] = np.sqrt(squares / weight) * unit if count else 0.0
        found[3, column] = least
        found[4, column] = greatest
