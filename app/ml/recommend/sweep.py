"""Half a sweep of alternating least squares: one small ridge regression for every row.

Each is improved from where it stood by a few steps of conjugate gradient (Takács, Pilászy and
Tikk, 2011), in float32, on vectors that are gathered once and then stay in cache.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from app.arrays import Array, Integers, Matrix32, Sparse, Vector
from app.ml.data import Block, Data, FromArrays, Shard, shard_slices, sparse_view
from app.ml.kernel import vector_kernel
from app.ml.recommend.catalogue import LEAST_PENALTY
from app.ml.recommend.grouping import row_bounds
from app.ml.recommend.ratings import Ratings
from app.ml.spill import release

_AT_ONCE = 4  # entries that share one pass over a row's vector
_CELLS_OF_AN_ENTRY = 3
_SOLVED = 1e-12  # a squared gradient below this is rounding


def sharded(ratings: Ratings, like: Data) -> Data:
    """Shards of whole users: `X` has a row for each of `rows`, and `y` a value per entry of it."""
    shards, cuts = [], shard_slices(len(ratings.items), _CELLS_OF_AN_ENTRY)
    for first, stop in pairwise(row_bounds(ratings.starts, cuts)):
        entries = slice(ratings.starts[first], ratings.starts[stop])
        starts = (ratings.starts[first : stop + 1] - entries.start).astype(np.int32)
        arrays = starts, ratings.items[entries], ratings.values[entries], ratings.weights[entries]
        recipe = FromArrays(partial(_block, int(first), ratings.item_count), arrays)
        shards.append(Shard(recipe, int(starts[-1])))
    return replace(like, shards=shards, sparse=True, validation=None, side_tables={})


def _block(
    first: int, width: int, starts: Array, columns: Array, values: Vector, weights: Vector
) -> Block:
    X = sparse_view(values, columns, starts, width)
    return Block(X, values, weights, np.arange(first, first + X.shape[0]))


def half_sweep(
    rows: Data, start: Matrix32, fixed: Matrix32, offsets: Array, penalty: Vector, steps: int
) -> tuple[Matrix32, float]:
    """Lower Σ weight·(value − offset − x·fixed)² + Σ penalty·x² for each row's x.

    Returns the new vectors and half of that sum over all rows.
    """
    typical = np.einsum("ij,ij->j", fixed, fixed) / np.float32(len(fixed))
    penalties = (penalty + LEAST_PENALTY).astype(np.float32)
    arguments = (start, fixed, offsets, penalties, typical, steps)
    solved, costs = zip(*rows.map(_solve_block, *arguments), strict=True)
    return np.concatenate(solved), sum(costs) / 2


def _solve_block(
    block: Block,
    start: Matrix32,
    fixed: Matrix32,
    offsets: Array,
    penalty: Array,
    typical: Array,
    steps: int,
) -> tuple[Matrix32, float]:
    X: Sparse = block.X
    starts = X.indptr.astype(np.int64)
    longest = int(np.diff(starts).max()) + _AT_ONCE
    solved = start[block.rows]
    gathered = np.zeros((longest, fixed.shape[1]), np.float32)
    per_entry = np.zeros((3, longest), np.float32)
    per_factor = np.zeros((4, fixed.shape[1]), np.float32)
    entries = (starts, X.indices.astype(np.int32, copy=False), block.y, block.weights)
    scratch = (gathered, per_entry, per_factor)
    cost = _solve_rows(*entries, fixed, offsets, penalty, typical, steps, solved, *scratch)
    release(*entries)
    return solved, cost


@vector_kernel
def _solve_rows(
    starts: Integers,
    columns: Array,
    values: Vector,
    weights: Vector,
    fixed: Matrix32,
    offsets: Array,
    penalty: Array,
    typical: Array,
    steps: int,
    solved: Matrix32,
    gathered: Matrix32,
    per_entry: Matrix32,
    per_factor: Matrix32,
) -> float:
    targets, zeros, own_weights = per_entry[0], per_entry[1], per_entry[2]
    downhill, direction, bend, damping = per_factor[0], per_factor[1], per_factor[2], per_factor[3]
    width = fixed.shape[1]
    cost = 0.0
    for row in range(len(solved)):
        x, first, count = solved[row], starts[row], starts[row + 1] - starts[row]
        total_weight = np.float32(0)
        for entry in range(count):
            column = np.uint32(columns[first + entry])
            for k in range(width):
                gathered[entry, k] = fixed[column, k]
            targets[entry] = values[first + entry] - offsets[column]
            own_weights[entry] = weights[first + entry]
            total_weight += own_weights[entry]
        for entry in range(count, count + _AT_ONCE):
            own_weights[entry] = 0
        for k in range(width):
            damping[k] = np.float32(1) / (penalty[k] + total_weight * typical[k])
            direction[k] = 0
            if count == 0:
                x[k] = 0
        cost += np.float64(_pull(gathered, count, own_weights, targets, penalty, x, downhill))
        previous = np.float32(1)
        for _ in range(steps):
            slope = np.float32(0)
            for k in range(width):
                slope += downhill[k] * downhill[k] * damping[k]
            if slope < _SOLVED:
                break
            for k in range(width):
                direction[k] = downhill[k] * damping[k] + slope / previous * direction[k]
            length = slope / _pull(gathered, count, own_weights, zeros, penalty, direction, bend)
            for k in range(width):
                x[k] += length * direction[k]
                downhill[k] += length * bend[k]
            cost -= np.float64(length * slope)
            previous = slope
    return cost


@vector_kernel
def _pull(
    vectors: Matrix32,
    count: int,
    weights: Array,
    targets: Array,
    penalty: Array,
    x: Array,
    downhill: Array,
) -> np.float32:
    """A row's cost at x, with minus half its gradient written to `downhill`."""
    width = len(x)
    cost = np.float32(0)
    for k in range(width):
        downhill[k] = -penalty[k] * x[k]
        cost += penalty[k] * x[k] * x[k]
    for group in range((count + _AT_ONCE - 1) // _AT_ONCE):
        at = group * _AT_ONCE
        a, b, c, d = targets[at], targets[at + 1], targets[at + 2], targets[at + 3]
        for k in range(width):
            a -= vectors[at, k] * x[k]
            b -= vectors[at + 1, k] * x[k]
            c -= vectors[at + 2, k] * x[k]
            d -= vectors[at + 3, k] * x[k]
        pull_a, pull_b = a * weights[at], b * weights[at + 1]
        pull_c, pull_d = c * weights[at + 2], d * weights[at + 3]
        cost += a * pull_a + b * pull_b + c * pull_c + d * pull_d
        for k in range(width):
            downhill[k] += (
                pull_a * vectors[at, k]
                + pull_b * vectors[at + 1, k]
                + pull_c * vectors[at + 2, k]
                + pull_d * vectors[at + 3, k]
            )
    return cost
