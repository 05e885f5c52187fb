"""Sorts more entries than memory holds: each part is dealt into buckets, which are then small."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from app.arrays import Array, Integers
from app.ml.kernel import kernel
from app.ml.room import Room
from app.ml.spill import concatenated, piece_slices, release
from app.ml.threads import parallel

Part = TypeVar("Part")
Result = TypeVar("Result")

ENTRY = np.dtype([("row", "i4"), ("column", "i4"), ("value", "f8"), ("weight", "f8")])
# NumPy copies records field by field, and plain bytes ten times as fast.
_RAW_ENTRY = np.dtype(f"V{ENTRY.itemsize}")
PARTS_AT_ONCE = 4


def entries_of(rows: Array, columns: Array, values: Array, weights: Array) -> Array:
    entries = np.empty(len(rows), ENTRY)
    entries["row"], entries["column"] = rows, columns
    entries["value"], entries["weight"] = values, weights
    return entries


def row_bounds(starts: Integers, cuts: Sequence[slice]) -> Integers:
    """These cuts of the entries, moved on to lie between whole rows."""
    return np.unique([*np.searchsorted(starts, [cut.start for cut in cuts]), len(starts) - 1])


def by_bucket(
    read: Callable[[Part], Array],
    parts: Sequence[Part],
    starts: Integers,
    work: Callable[[Array, range], Result],
    room: Room,
) -> Iterator[Result]:
    """`work` gets the entries of a range of rows, in the order in which they were read.

    `starts` says how many entries come before each row's.
    """
    bounds = row_bounds(starts, piece_slices(int(starts[-1])))
    buckets = [range(first, stop) for first, stop in pairwise(bounds.tolist())]
    bucket_of = np.repeat(np.arange(len(buckets), dtype=np.int32), np.diff(bounds))
    places = [np.zeros(1, np.int64)]

    def deal(part: Part) -> tuple[Array, Integers]:
        entries = read(part)
        return sorted_by(entries, bucket_of.take(entries["row"]), len(buckets))

    def dealt_parts() -> Iterator[list[Array]]:
        for entries, own_places in parallel(deal, parts, PARTS_AT_ONCE):
            places.append(places[-1][-1] + own_places)
            yield [entries.view(_RAW_ENTRY)]

    (dealt,) = concatenated(dealt_parts(), [_RAW_ENTRY], int(starts[-1]), room)

    def finish(number: int) -> Result:
        entries = np.empty(starts[bounds[number + 1]] - starts[bounds[number]], _RAW_ENTRY)
        count = 0
        for own_places in places[1:]:
            piece = dealt[own_places[number] : own_places[number + 1]]
            entries[count : count + len(piece)] = piece
            count += len(piece)
            release(piece)
        return work(entries.view(ENTRY), buckets[number])

    return parallel(finish, range(len(buckets)), PARTS_AT_ONCE)


def sorted_by(entries: Array, keys: Array, size: int) -> tuple[Array, Integers]:
    """A stable counting sort by keys below `size`, and where each key starts."""
    if size == 1:
        return entries, np.array([0, len(entries)])
    ordered, starts = np.empty_like(entries), np.zeros(size + 2, np.int64)
    _place(entries, np.ascontiguousarray(keys), starts, ordered)
    return ordered, starts[:-1]


@kernel
def _place(entries: Array, keys: Array, starts: Integers, ordered: Array) -> None:
    for index in range(len(keys)):
        starts[np.uint32(keys[index] + 2)] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for index in range(len(keys)):
        cursor = np.uint32(keys[index] + 1)
        place = starts[cursor]
        starts[cursor] = place + 1
        ordered[np.uint64(place)] = entries[index]
