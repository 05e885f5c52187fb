"""Prepared rows as shards. Every heavy sum is a map over them and a reduce in shard order.

A step is a module-level function `(block, *arguments) -> partial` that changes nothing but
`block.cache`, so it does not matter where it runs or whether the block is held in memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

import numpy as np
import scipy

from app.arrays import Design, Integers, Mask, Vector
from app.ml.legend import Features, Legend, Target
from app.ml.threads import parallel
from app.tables.table import Table

Arguments = ParamSpec("Arguments")
Partial = TypeVar("Partial")

_FEWEST_SHARD_ROWS = 2048
_FEWEST_SHARD_CELLS = 2**20
# Beyond two shards, each must hold enough work to be worth handing to a thread.
_FEWEST_NARROW_SHARD_CELLS = 2**19
_CELLS_A_ROW_COSTS = 16
_MOST_SHARD_CELLS = 2**22
_SHARDS_WANTED = 8


@dataclass(eq=False)
class Block:
    """Arrays that are C-ordered, float64 and flagged writable, though no step writes to them."""

    X: Design
    y: Vector  # a number or a class index; NaN without a target
    weights: Vector
    rows: Integers  # each row's number in its dataset; synthetic copies repeat their original's
    cache: dict[Any, Any] = field(default_factory=dict)  # may be emptied at any time

    def take(self, rows: Integers | Mask | slice) -> "Block":
        X = _view(self.X, rows) if isinstance(rows, slice) else self.X[rows]
        return Block(X, self.y[rows], self.weights[rows], self.rows[rows])

    def chunks(self, size: int) -> Iterator["Block"]:
        """Views small enough to stay in the processor's cache between two products."""
        return (self.take(slice(start, start + size)) for start in range(0, len(self.y), size))


def _view(X: Design, cut: slice) -> Design:
    if isinstance(X, np.ndarray):
        return X[cut]
    # SciPy's own slicing would copy the values.
    start, stop, _ = cut.indices(X.shape[0])
    first, last = X.indptr[start], X.indptr[stop]
    view = scipy.sparse.csr_array((stop - start, X.shape[1]))
    # So would each transpose, if it could see that they are a small part of a larger array.
    view.data, view.indices = (np.asarray(each[first:last].data) for each in (X.data, X.indices))
    view.indptr = X.indptr[start : stop + 1] - first
    return view


@dataclass(eq=False)
class Shard:
    """A block that is made when first needed. Its target is known without making it."""

    make_X: Callable[[], Design]
    y: Vector
    weights: Vector
    rows: Integers
    keep: bool = True
    _block: Block | None = None

    def block(self) -> Block:
        block = self._block or Block(self.make_X(), self.y, self.weights, self.rows)
        if self.keep:
            self._block = block
        return block

    def take(self, chosen: Mask | slice) -> "Shard":
        make_X = partial(_rows_of, self, chosen)
        return Shard(make_X, self.y[chosen], self.weights[chosen], self.rows[chosen], self.keep)


def _rows_of(shard: Shard, chosen: Mask | slice) -> Design:
    return shard.block().take(chosen).X


class Executor(Protocol):
    def __call__(
        self, step: Callable[[Block], Partial], shards: Sequence[Shard]
    ) -> Iterator[Partial]: ...


def on_threads(step: Callable[[Block], Partial], shards: Sequence[Shard]) -> Iterator[Partial]:
    return parallel(lambda shard: step(shard.block()), shards)


def shard_slices(rows: int, cells_per_row: float) -> list[slice]:
    """Even cuts that depend on the data alone, so that sums repeat on any machine."""
    cells = rows * cells_per_row
    worth_a_thread = int(cells + rows * _CELLS_A_ROW_COSTS) // _FEWEST_NARROW_SHARD_CELLS
    by_rows = min(rows // _FEWEST_SHARD_ROWS, max(2, worth_a_thread))
    wanted = min(_SHARDS_WANTED, max(1, by_rows, int(cells) // _FEWEST_SHARD_CELLS))
    count = max(wanted, int(np.ceil(cells / _MOST_SHARD_CELLS)))
    count = min(count + count % 2 if count > 1 else 1, max(rows, 1))
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]


@dataclass(frozen=True, eq=False)
class Data:
    shards: Sequence[Shard]
    legend: Legend
    sparse: bool
    # Labelled rows that are never fitted on, for an algorithm that sets a threshold by them.
    validation: "Data | None" = None
    # The tables named by `Params.side_datasets`, under their setting's name.
    side_tables: Mapping[str, Table] = field(default_factory=dict)
    executor: Executor = on_threads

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
            Shard(partial(_view, X, cut), own_y, own_weights, rows[cut])
            for cut, own_y, own_weights in parts
        ]
        return cls(shards, Legend(features or Features.plain(width), target), sparse)

    @property
    def count(self) -> int:
        return sum(len(shard.y) for shard in self.shards)

    @property
    def width(self) -> int:
        return len(self.legend.features.names)

    @property
    def y(self) -> Vector:
        return np.concatenate([shard.y for shard in self.shards])

    @property
    def weights(self) -> Vector:
        return np.concatenate([shard.weights for shard in self.shards])

    @property
    def rows(self) -> Integers:
        return np.concatenate([shard.rows for shard in self.shards])

    def map(
        self,
        step: Callable[Concatenate[Block, Arguments], Partial],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Iterator[Partial]:
        return self.executor(partial(_call, step, arguments, keywords), self.shards)

    def sum(
        self,
        step: Callable[Concatenate[Block, Arguments], Partial],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Partial:
        """Add the partials with `+`, and tuples of them member by member."""
        total: Partial = reduce(_add, self.map(step, *arguments, **keywords))
        return total

    def subset(self, chosen: Mask) -> Self:
        parts = np.split(chosen, np.cumsum([len(shard.y) for shard in self.shards])[:-1])
        pairs = zip(self.shards, parts, strict=True)
        return replace(self, shards=[shard.take(part) for shard, part in pairs if part.any()])

    def with_own_caches(self) -> Self:
        """The same matrices, for a fit that runs beside others and must not share their state."""
        return replace(self, shards=[shard.take(slice(None)) for shard in self.shards])

    def collect(self) -> Block:
        """All rows as one block: a copy, for methods that must see any row at any time."""
        parts = list(self.map(_matrix_of))
        X = scipy.sparse.vstack(parts, format="csr") if self.sparse else np.concatenate(parts)
        return Block(X, self.y, self.weights, self.rows)


def _parts(values: Vector | None, default: float, cuts: list[slice]) -> list[Vector]:
    """Without values, all parts share one array of the default."""
    if values is not None:
        return np.split(np.asarray(values, np.float64), [cut.start for cut in cuts[1:]])
    shared = np.full(max(cut.stop - cut.start for cut in cuts), default)
    return [shared[: cut.stop - cut.start] for cut in cuts]


def _matrix_of(block: Block) -> Design:
    return block.X


def _call(
    step: Callable[..., Partial], arguments: tuple[Any, ...], keywords: dict[str, Any], block: Block
) -> Partial:
    return step(block, *arguments, **keywords)


def _add(left: Any, right: Any) -> Any:
    return tuple(map(_add, left, right)) if isinstance(left, tuple) else left + right
