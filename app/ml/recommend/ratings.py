"""The table of who gave what to which item, grouped by user. It may be longer than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Self

import numpy as np

from app.arrays import Array, Integers, Vector
from app.ml.data import Block, Data, Shard, on_threads
from app.ml.recommend.grouping import PARTS_AT_ONCE, by_bucket, entries_of, sorted_by
from app.ml.room import Room
from app.ml.run import Run
from app.ml.spill import concatenated, piece_slices, pieces, release

_KINDS = (np.int32, np.float64, np.float64)


@dataclass(frozen=True, eq=False)
class Ratings:
    """Compressed rows: user u's entries are `starts[u]:starts[u + 1]`, one for each item.

    What `room` does not hold is mapped from disk, so long arrays are read by `pieces`.
    """

    starts: Integers
    items: Array  # int32
    values: Vector
    weights: Vector
    item_counts: Integers
    room: Room

    @classmethod
    def of(cls, data: Data, run: Run) -> Self:
        """Of repeated ratings the last counts. Repeated events add up, as the pair's value."""
        user_count, item_count = (len(data.legend.features.levels[side]) for side in range(2))
        of_events, room = data.legend.target.name is None, data.shards[0].room or Room(inf)
        # Here and not on a cluster's workers, which then get whole users from the store.
        here = replace(data, executor=partial(on_threads, at_once=PARTS_AT_ONCE))
        starts = _starts(here.sum(_rows_of_users, user_count))
        merge = partial(_distinct_pairs, item_count, of_events)
        buckets = by_bucket(partial(_entries, of_events), data.shards, starts, merge, room)
        starts, items, values, weights = _joined(buckets, data.count, room)
        if len(items) < data.count and not of_events:
            run.note("Where a user rated an item more than once, the last rating counts.")
        counts = sum(np.bincount(each, minlength=item_count) for (each,) in pieces(items))
        return cls(starts, items, values, weights, np.asarray(counts), room)

    @property
    def user_count(self) -> int:
        return len(self.starts) - 1

    @property
    def item_count(self) -> int:
        return len(self.item_counts)

    @property
    def users(self) -> Array:
        """For every entry at once."""
        return self._users_of(slice(0, len(self.items)))

    def per_item(self, amounts: Vector) -> Vector:
        sums = np.zeros(self.item_count)
        for items, own in pieces(self.items, amounts):
            sums += np.bincount(items, own, self.item_count)
        return sums

    def with_values(self, change: Callable[[Vector], Vector]) -> Self:
        return replace(self, values=self._worked_out(change, self.values))

    def with_weights(self, weigh: Callable[[Vector, Vector], Vector]) -> Self:
        """From each entry's value and weight."""
        return replace(self, weights=self._worked_out(weigh, self.values, self.weights))

    def split(self, places: Integers) -> tuple[Self, Self]:
        """Without the entries at these ascending places, which are few; and with just those."""
        taken: list[list[Array]] = []

        def others() -> Iterator[list[Array]]:
            start = 0
            for arrays in pieces(self.items, self.values, self.weights):
                first, stop = np.searchsorted(places, [start, start + len(arrays[0])])
                own, kept = places[first:stop] - start, np.ones(len(arrays[0]), np.bool_)
                kept[own] = False
                taken.append([array[own] for array in arrays])
                yield [array[kept] for array in arrays]
                start += len(kept)

        rest = concatenated(others(), _KINDS, len(self.items) - len(places), self.room)
        few = concatenated(taken, _KINDS, len(places), Room(inf))
        starts = np.searchsorted(places, self.starts)
        counts = np.bincount(few[0], minlength=self.item_count)
        return (
            self._of_arrays(self.starts - starts, rest, self.item_counts - counts),
            self._of_arrays(starts, few, counts),
        )

    def transposed(self) -> Self:
        """Users and items trade places."""

        def read(cut: slice) -> Array:
            items, values, weights = self.items[cut], self.values[cut], self.weights[cut]
            entries = entries_of(items, self._users_of(cut), values, weights)
            release(items, values, weights)
            return entries

        cuts = piece_slices(len(self.items))
        buckets = by_bucket(read, cuts, _starts(self.item_counts), _by_row, self.room)
        starts, *arrays = _joined(buckets, len(self.items), self.room)
        return self._of_arrays(starts, arrays, np.diff(self.starts))

    def _of_arrays(self, starts: Integers, arrays: list[Array], item_counts: Integers) -> Self:
        items, values, weights = arrays
        return type(self)(starts, items, values, weights, item_counts, self.room)

    def _users_of(self, cut: slice) -> Array:
        first, stop = np.searchsorted(self.starts[1:], [cut.start, cut.stop], "right")
        counts: Array = np.diff(np.clip(self.starts[first : stop + 2], cut.start, cut.stop))
        return np.repeat(np.arange(first, first + len(counts), dtype=np.int32), counts)

    def _worked_out(self, formula: Callable[..., Vector], *arrays: Vector) -> Vector:
        parts = ([formula(*own)] for own in pieces(*arrays))
        return concatenated(parts, [np.float64], len(self.items), self.room)[0]


def _starts(counts: Integers) -> Integers:
    return np.cumulative_sum(counts, include_initial=True)


def _rows_of_users(block: Block, user_count: int) -> Integers:
    return np.bincount(block.X[:, 0].astype(np.int64), minlength=user_count)


def _entries(of_events: bool, shard: Shard) -> Array:
    block = shard.block()
    (users, items), values = block.X.T, block.weights if of_events else block.y
    return entries_of(users, items, values, block.weights)


def _by_row(entries: Array, rows: range) -> tuple[Array, Integers]:
    return sorted_by(entries, entries["row"] - rows.start, len(rows))


def _distinct_pairs(
    item_count: int, of_events: bool, entries: Array, users: range
) -> tuple[Array, Integers]:
    entries, starts = _by_row(sorted_by(entries, entries["column"], item_count)[0], users)
    last = np.ones(len(entries), np.bool_)
    last[:-1] = entries["column"][1:] != entries["column"][:-1]
    last[starts[starts > 0] - 1] = True
    if not last.all():
        kept, given = np.flatnonzero(last), entries
        entries, starts = given.take(kept), np.searchsorted(kept, starts)
        if of_events:
            entries["value"] = np.add.reduceat(given["value"], np.append(0, kept[:-1] + 1))
    if of_events:
        entries["weight"] = 1
    return entries, starts


def _joined(buckets: Iterator[tuple[Array, Integers]], most: int, room: Room) -> list[Array]:
    """The starts, columns, values and weights of all rows."""
    counts = []

    def parts() -> Iterator[list[Array]]:
        for entries, starts in buckets:
            counts.append(np.diff(starts))
            yield [entries["column"], entries["value"], entries["weight"]]

    arrays = concatenated(parts(), _KINDS, most, room)
    return [_starts(np.concatenate(counts)), *arrays]
