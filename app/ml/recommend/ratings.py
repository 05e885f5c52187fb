"""The table of who gave what to which item, grouped by user."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from app.arrays import Array, Integers, Mask, Vector
from app.ml.data import Block, Data, on_threads
from app.ml.run import Run
from app.ml.threads import parallel


@dataclass(frozen=True, eq=False)
class Ratings:
    """Compressed rows: user u's entries are `starts[u]:starts[u + 1]`, one for each item."""

    starts: Integers
    items: Array  # int32
    values: Vector
    weights: Vector
    item_count: int

    @classmethod
    def of(cls, data: Data, run: Run) -> Self:
        """Of repeated ratings the last counts. Repeated events add up, as the pair's value."""
        block, levels = read_here(data), data.legend.features.levels
        users, items = (block.X[:, side].astype(np.int32) for side in range(2))
        of_events, weights = data.legend.target.name is None, block.weights
        values = weights if of_events else block.y
        by_item = _group(items, len(levels[1]))[1]
        starts, order = _group(users.take(by_item), len(levels[0]))
        rows = cls(starts, *_reordered(by_item.take(order), items, values, weights), len(levels[1]))
        last = np.append(rows.items[1:] != rows.items[:-1], True)
        last[starts[1:] - 1] = True
        pairs = rows if last.all() else rows.subset(last)
        if of_events:
            events = np.diff(np.cumsum(rows.values)[last], prepend=0)
            return replace(pairs, values=events, weights=np.ones(len(events)))
        if pairs is not rows:
            run.note("Where a user rated an item more than once, the last rating counts.")
        return pairs

    @property
    def user_count(self) -> int:
        return len(self.starts) - 1

    @property
    def users(self) -> Array:
        return np.repeat(np.arange(self.user_count, dtype=np.int32), np.diff(self.starts))

    def per_item(self, amounts: Array | None = None) -> Array:
        return np.bincount(self.items, amounts, self.item_count)

    def subset(self, chosen: Mask) -> Self:
        kept = np.flatnonzero(chosen)
        return replace(
            self,
            starts=np.searchsorted(kept, self.starts),
            items=self.items[kept],
            values=self.values[kept],
            weights=self.weights[kept],
        )

    def transposed(self) -> Self:
        """Users and items trade places."""
        starts, order = _group(self.items, self.item_count)
        entries = _reordered(order, self.users, self.values, self.weights)
        return type(self)(starts, *entries, self.user_count)


def read_here(data: Data) -> Block:
    """All ratings, from the store and not through a cluster's workers."""
    return replace(data, executor=on_threads).collect()


def _reordered(order: Array, *arrays: Array) -> tuple[Array, Array, Array]:
    """Reading in random order is slow, and needless where all entries are the same."""
    positions = order.astype(np.int64)
    codes, values, weights = parallel(
        lambda array: array if array.min() == array.max() else array.take(positions), arrays
    )
    return codes, values, weights


def _group(keys: Array, size: int) -> tuple[Integers, Array]:
    """Where each key starts, and the stable order. SciPy transposes by a counting sort."""
    one_per_row = np.arange(len(keys) + 1, dtype=np.int32)
    marks = np.ones(len(keys), np.bool_)
    grouped = scipy.sparse.csr_array((marks, keys, one_per_row), (len(keys), size)).tocsc()
    return grouped.indptr.astype(np.int64), grouped.indices
