"""Prepared rows as shards. Every heavy sum is a map over them and a reduce in shard order.

A step is a module-level function `(block, *arguments) -> partial` that changes nothing but
`block.cache`, so it does not matter where it runs or whether the block is held in memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np
import scipy

from app.arrays import Array, Design, Integers, Mask, Sparse, Vector
from app.ml.legend import Features, Legend, Target
from app.ml.room import Room
from app.ml.threads import parallel
from app.ml.totals import Totals
from app.tables.table import Table

Arguments = ParamSpec("Arguments")
Partial = TypeVar("Partial")

MOST_SHARD_CELLS = 2**22
_FEWEST_SHARD_ROWS = 2048
_FEWEST_SHARD_CELLS = 2**20
# Beyond two shards, each must hold enough work to be worth handing to a thread.
_FEWEST_NARROW_SHARD_CELLS = 2**19
_CELLS_A_ROW_COSTS = 16
_SHARDS_WANTED = 8


class Block:
    """Arrays that are C-ordered, float64 and flagged writable, though no step writes to them.

    `X` may be given as a function, so that a step which reads only targets does not pay for it.
    """

    def __init__(
        self, X: Design | Callable[[], Design], y: Vector, weights: Vector, rows: Integers
    ) -> None:
        self._X = X
        self.y = y  # a number or a class index; NaN without a target
        self.weights = weights
        self.rows = rows  # each row's number in its dataset; a synthetic copy has its original's
        self.cache: dict[Any, Any] = {}  # may be emptied at any time

    @property
    def X(self) -> Design:
        X = self._X
        if callable(X):
            X = self._X = X()
        return X

    @property
    def lacks_matrix(self) -> bool:
        return callable(self._X)

    def take(self, rows: Integers | Mask | slice) -> "Block":
        X = _view(self.X, rows) if isinstance(rows, slice) else self.X[rows]
        return Block(X, self.y[rows], self.weights[rows], self.rows[rows])

    def chunks(self, size: int) -> Iterator["Block"]:
        """Views small enough to stay in the processor's cache between two products."""
        return (self.take(slice(start, start + size)) for start in range(0, len(self.y), size))

    def weighted(self, factors: Array | float) -> "Block":
        return Block(lambda: self.X, self.y, self.weights * factors, self.rows)


def _view(X: Design, cut: slice) -> Design:
    if isinstance(X, np.ndarray):
        return X[cut]
    start, stop, _ = cut.indices(X.shape[0])
    first, last = X.indptr[start], X.indptr[stop]
    starts = X.indptr[start : stop + 1] - first
    return sparse_view(X.data[first:last], X.indices[first:last], starts, X.shape[1])


def sparse_view(values: Vector, columns: Array, starts: Array, width: int) -> Sparse:
    """SciPy would copy arrays that it can see to be a small part of larger ones."""
    view = scipy.sparse.csr_array((len(starts) - 1, width))
    view.data, view.indices, view.indptr = np.asarray(values.data), np.asarray(columns.data), starts
    return view


@dataclass(eq=False)
class Shard:
    """A recipe for a block, which any thread or worker can follow when the block is needed."""

    make: Callable[..., Block]  # from the parent's block, if there is a parent
    count: int
    size: float = 0.0  # in bytes. A block that takes none is always kept
    room: Room | None = None
    parent: "Shard | None" = None
    shares_matrix: bool = False  # with the parent
    _block: Block | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"room": None, "_block": None}

    def block(self) -> Block:
        if self._block:
            return self._block
        block = self.make(self.parent.block()) if self.parent else self.make()
        free = self.shares_matrix and self.parent and self.parent._block
        if free or not self.size or (self.room and self.room.admits(self, self.size)):
            self._block = block
        elif self.room and not self.parent and block.lacks_matrix:
            X = partial(self.room.from_disk, self, lambda: block.X)
            return Block(X, block.y, block.weights, block.rows)
        return block

    def changed(self, change: Callable[[Block], Block], shares_matrix: bool) -> "Shard":
        return Shard(change, self.count, self.size, self.room, self, shares_matrix)

    def take(self, chosen: Mask) -> "Shard":
        count, make = int(np.count_nonzero(chosen)), partial(_chosen_rows, np.packbits(chosen))
        return Shard(make, count, self.size * count / self.count, self.room, self)


def _chosen_rows(bits: Array, block: Block) -> Block:
    rows = np.flatnonzero(np.unpackbits(bits).view(np.bool_))
    return Block(lambda: block.X[rows], block.y[rows], block.weights[rows], block.rows[rows])


@dataclass(frozen=True)
class FromArrays:
    """A recipe that holds its rows. A cluster passes those through the store."""

    build: Callable[..., Block]
    arrays: Sequence[Array]

    def __call__(self) -> Block:
        return self.build(*self.arrays)


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    summed: bool  # then an executor may add neighbouring partials before it gives them

    def __call__(self, block: Block) -> Any:
        return self.function(block, *self.arguments, **self.keywords)


Executor = Callable[[Step, Sequence[Shard]], Iterator[Any]]


def on_threads(step: Step, shards: Sequence[Shard], at_once: int | None = None) -> Iterator[Any]:
    return parallel(lambda shard: step(shard.block()), shards, at_once)


def shard_slices(rows: int, cells_per_row: float) -> list[slice]:
    """Even cuts that depend on the data alone, so that sums repeat on any machine."""
    cells = rows * cells_per_row
    worth_a_thread = int(cells + rows * _CELLS_A_ROW_COSTS) // _FEWEST_NARROW_SHARD_CELLS
    by_rows = min(rows // _FEWEST_SHARD_ROWS, max(2, worth_a_thread))
    wanted = min(_SHARDS_WANTED, max(1, by_rows, int(cells) // _FEWEST_SHARD_CELLS))
    count = max(wanted, int(np.ceil(cells / MOST_SHARD_CELLS)))
    count = min(count + count % 2 if count > 1 else 1, max(rows, 1))
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]


@dataclass(frozen=True, eq=False)
class Data:
    """`y`, `weights`, `rows` and `collect` hold all rows, so are not for algorithms that stream."""

    shards: Sequence[Shard]
    legend: Legend
    sparse: bool
    # Labelled rows that are never fitted on, for an algorithm that sets a threshold by them.
    validation: "Data | None" = None
    # The tables named by `Params.side_datasets`, under their setting's name.
    side_tables: Mapping[str, Table] = field(default_factory=dict)
    executor: Executor = on_threads
    _totals: list[Totals] = field(default_factory=list, init=False)

    @classmethod
    def from_arrays(
        cls,
        X: Design,
        y: Vector | None,
        target: Target,
        features: Features | None = None,
        weights: Vector | None = None,
    ) -> Self:
        count, width = X.shape
        sparse = not isinstance(X, np.ndarray)
        cuts, rows = shard_slices(count, X.size / count), np.arange(count)
        parts = zip(cuts, _parts(y, np.nan, cuts), _parts(weights, 1.0, cuts), strict=True)
        shards = [
            Shard(partial(Block, _view(X, cut), own_y, own_weights, rows[cut]), len(own_y))
            for cut, own_y, own_weights in parts
        ]
        return cls(shards, Legend(features or Features.plain(width), target), sparse)

    @classmethod
    def of_block(cls, block: Block, legend: Legend) -> Self:
        """One shard, with a cache of its own."""
        shard = Shard(partial(_uncached, block), len(block.y))
        return cls([shard], legend, not isinstance(block.X, np.ndarray))

    @property
    def count(self) -> int:
        return sum(shard.count for shard in self.shards)

    @property
    def width(self) -> int:
        return len(self.legend.features.names)

    @property
    def totals(self) -> Totals:
        # Not a cached_property, whose lock all threads would share while this waits for them.
        if not self._totals:
            target = self.legend.target
            classes = len(target.classes) if target.task == "classification" else 0
            self._totals.append(self.sum(_totals, classes))
        return self._totals[0]

    @property
    def y(self) -> Vector:
        return self.per_row(lambda block: block.y)

    @property
    def weights(self) -> Vector:
        return self.per_row(lambda block: block.weights)

    @property
    def rows(self) -> Integers:
        return self.per_row(lambda block: block.rows)

    def per_row(self, read: Callable[[Block], Array]) -> Array:
        """Worked out in this process, from targets, weights and row numbers."""
        return np.concatenate([read(shard.block()) for shard in self.shards])

    def map(
        self,
        step: Callable[Concatenate[Block, Arguments], Partial],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Iterator[Partial]:
        return self.executor(Step(step, arguments, keywords, summed=False), self.shards)

    def sum(
        self,
        step: Callable[Concatenate[Block, Arguments], Partial],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Partial:
        """Add the partials with `+`, and tuples of them member by member."""
        partials = self.executor(Step(step, arguments, keywords, summed=True), self.shards)
        total: Partial = reduce(add_partials, partials)
        return total

    def subset(self, chosen: Mask) -> Self:
        parts = self._by_shard(chosen)
        return replace(self, shards=[shard.take(part) for shard, part in parts if part.any()])

    def counting_only(self, chosen: Mask) -> Self:
        """The same matrices, not copied, in which the other rows weigh nothing."""
        shards = [
            shard.changed(partial(_counting_only, np.packbits(part)), shares_matrix=True)
            for shard, part in self._by_shard(chosen)
        ]
        return replace(self, shards=shards)

    def changed(self, change: Callable[[Block], Block], shares_matrix: bool) -> Self:
        return replace(self, shards=[each.changed(change, shares_matrix) for each in self.shards])

    def with_own_caches(self) -> Self:
        """The same matrices, for a fit that runs beside others and must not share their state."""
        return self.changed(_uncached, shares_matrix=True)

    def collect(self) -> Block:
        """All rows as one block: a copy, for methods that must see any row at any time."""
        return joined(list(self.map(Block.take, slice(None))))

    def _by_shard(self, chosen: Mask) -> Iterator[tuple[Shard, Mask]]:
        ends = np.cumsum([shard.count for shard in self.shards])
        return zip(self.shards, np.split(chosen, ends[:-1]), strict=True)


def joined(blocks: Sequence[Block]) -> Block:
    """Always a copy."""
    parts = [block.X for block in blocks]
    sparse = not isinstance(parts[0], np.ndarray)
    return Block(
        scipy.sparse.vstack(parts, format="csr") if sparse else np.concatenate(parts),
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
        np.concatenate([block.rows for block in blocks]),
    )


def _parts(values: Vector | None, default: float, cuts: list[slice]) -> list[Vector]:
    """Without values, all parts share one array of the default."""
    if values is not None:
        return np.split(np.asarray(values, np.float64), [cut.start for cut in cuts[1:]])
    shared = np.full(max(cut.stop - cut.start for cut in cuts), default)
    return [shared[: cut.stop - cut.start] for cut in cuts]


def _totals(block: Block, classes: int) -> Totals:
    return Totals.of(block.y, block.weights, classes)


def _uncached(block: Block) -> Block:
    return Block(lambda: block.X, block.y, block.weights, block.rows)


def _counting_only(bits: Array, block: Block) -> Block:
    return block.weighted(np.unpackbits(bits, count=len(block.y)))


def add_partials(left: Any, right: Any) -> Any:
    return tuple(map(add_partials, left, right)) if isinstance(left, tuple) else left + right
