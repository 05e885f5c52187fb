"""One block's rows, kept assigned to their nearest centroids as those move.

A row is looked at again only once the centroids have moved far enough to use up its margin over
the runner-up, or over all the rest (after Hamerly, "Making k-means even faster", 2010). Such rows
are scored a tile at a time by a float32 product. A call too close for float32 is settled in
float64, so the clusters are those of the textbook method.
"""

from typing import Any, NamedTuple

import numpy as np

from app.arrays import Array, Integers, Matrix, Matrix32, Vector
from app.ml.clustering.distances import squared_distance
from app.ml.data import Block
from app.ml.kernel import vector_kernel
from app.ml.optimize.rows import Rows, rows_of
from app.ml.products import beats_blas, fill_products

_TILE_ROWS, _WIDE_TILE_ROWS, _WIDE = 256, 64, 128
# Bounds the float32 error of a squared distance, as a share of the squares that went into it.
_ROUNDING = 1e-5
_UNDERFLOW = 1e-30
_WORD_BITS = 16
_LAST_BIT = 2.0**-23
_FARTHEST_KEY = 0x7F000000  # the bits of a huge float32
# A tally has a row per cluster: Σ w (x - centroid), and after that these three.
COST, WEIGHT, COUNT = -3, -2, -1


class Targets(NamedTuple):
    """Centroids as the kernels want them: |x - c|² = |x|² + x · factors + offsets."""

    centroids: Matrix
    lengths: Vector
    origin: Vector  # dense rows are measured from here, which spares float32 their common part
    factors: Matrix32  # (k, width), or its transpose for sparse rows
    offsets: Array


def targets_of(centroids: Matrix, origin: Vector, sparse: bool) -> Targets:
    factors, count = np.empty(centroids.shape, np.float32), len(centroids)
    lengths, offsets = np.empty(count), np.empty(count, np.float32)
    _fill_targets(centroids, origin, lengths, factors, offsets)
    return Targets(centroids, lengths, origin, factors.T.copy() if sparse else factors, offsets)


@vector_kernel
def _fill_targets(
    centroids: Matrix, origin: Vector, lengths: Vector, factors: Matrix32, offsets: Array
) -> None:
    """What overflows float32 gives an infinite score, which is settled in float64."""
    for cluster in range(len(centroids)):
        length = offset = 0.0
        for column in range(len(origin)):
            value = centroids[cluster, column]
            shifted = value - origin[column]
            factors[cluster, column] = -2 * shifted
            length += value * value
            offset += shifted * shifted
        lengths[cluster], offsets[cluster] = length, offset


class _Tile(NamedTuple):
    """Room for the rows that are being scored."""

    chosen: Integers
    cells: Matrix32
    squares: Array
    products: Matrix32  # (k, rows)
    keys: Array  # (3, rows): the least squared distances as bits, each ending in its cluster
    margins: Matrix32  # (2, rows)


class Assignment:
    def __init__(self, block: Block, centroids: Matrix) -> None:
        count, (k, width) = len(block.y), centroids.shape
        self.rows, self.weights = rows_of(block.X), block.weights
        self.centroids = centroids
        self.tally = np.zeros((k, width + 3))
        # Each row's nearest centroid and the runner-up; k stands for none yet.
        self.pairs = np.full((count, 2), k, np.uint32)
        # How far each centroid has travelled, alone and together with the fastest other one.
        self.travel = np.zeros((k + 1, 2))
        # How much travel each row's two margins allow.
        self.expiry = np.zeros((count, 2))
        size = _TILE_ROWS if width <= _WIDE else _WIDE_TILE_ROWS
        self.tile = _Tile(
            np.empty(size, np.int64),
            np.zeros((size, width if isinstance(block.X, np.ndarray) else k), np.float32),
            np.zeros(size, np.float32),
            np.zeros((k, size), np.float32),
            np.empty((3, size), np.int32),
            np.empty((2, size), np.float32),
        )
        self.cluster_bits = 2 ** (k - 1).bit_length() - 1

    def update(self, targets: Targets) -> None:
        _follow(self.centroids, targets.centroids, self.tally, self.travel)
        self.centroids = targets.centroids
        state = self.pairs, self.expiry, self.travel, self.tally
        _reassign(self.rows, self.weights, targets, self.tile, self.cluster_bits, *state)


@vector_kernel
def _follow(before: Matrix, after: Matrix, tally: Matrix, travel: Matrix) -> None:
    """Restate the tally about the new centroids, and add their moves to `travel`."""
    k, width = after.shape
    largest, next_largest, fastest = 0.0, 0.0, 0
    for cluster in range(k):
        weight, squared, along = tally[cluster, WEIGHT], 0.0, 0.0
        for column in range(width):
            step = after[cluster, column] - before[cluster, column]
            squared += step * step
            along += step * tally[cluster, column]
            tally[cluster, column] -= weight * step
        tally[cluster, COST] += weight * squared - 2 * along
        move = np.sqrt(squared)
        travel[cluster, 0] += move
        travel[cluster, 1] += move
        if move > largest:
            largest, next_largest, fastest = move, largest, cluster
        elif move > next_largest:
            next_largest = move
    for cluster in range(k):
        travel[cluster, 1] += next_largest if cluster == fastest else largest


@vector_kernel
def _reassign(
    rows: Rows,
    weights: Vector,
    targets: Targets,
    tile: _Tile,
    cluster_bits: int,
    pairs: Array,
    expiry: Matrix,
    travel: Matrix,
    tally: Matrix,
) -> None:
    chosen, _, _, _, keys, margins = tile
    values, columns, starts = rows
    centroids, lengths = targets.centroids, targets.lengths
    k, width = centroids.shape
    sparse = len(columns) == len(values)
    cursor = 0
    if sparse:
        _add_centroids(tally, centroids, 1.0)
    while cursor < len(pairs):
        count, cursor = _find_doubtful(pairs, expiry, travel, cursor, chosen)
        if count:
            _score(rows, targets, tile, count)
            _rank(tile, targets.offsets, count, cluster_bits)
        for place in range(count):
            row = np.uint64(chosen[place])
            new, rival = keys[0, place] & cluster_bits, keys[1, place] & cluster_bits
            margin, wide_margin = margins[0, place], margins[1, place]
            if not margin > 0:
                new = _nearest_exactly(rows, chosen[place], centroids, lengths)
                margin = wide_margin = -np.inf
            old: Any = np.int64(pairs[row, 0])
            pairs[row, 0], pairs[row, 1] = new, rival
            expiry[row, 0] = travel[new, 0] + travel[rival, 0] + margin
            expiry[row, 1] = travel[new, 1] + wide_margin
            # Enter the row in its new cluster's tally, then take it out of the old one's.
            # This is in line because a call would cost more than a narrow row does.
            for side in range(0 if new == old else 1 + (old < k)):
                cluster, weight = (old, -weights[row]) if side else (new, weights[row])
                start, cost = np.uint64(starts[row]), 0.0
                if sparse:
                    cost = squared_distance(rows, chosen[place], centroids, lengths, cluster)
                    for cell in range(start, np.uint64(starts[chosen[place] + 1])):
                        tally[cluster, np.uint32(columns[cell])] += weight * values[cell]
                else:
                    for column in range(width):
                        gap = values[start + np.uint64(column)] - centroids[cluster, column]
                        tally[cluster, column] += weight * gap
                        cost += gap * gap
                tally[cluster, COST] += weight * cost
                tally[cluster, WEIGHT] += weight
                tally[cluster, COUNT] += (weights[row] > 0) * (1 - 2 * side)
    if sparse:
        _add_centroids(tally, centroids, -1.0)


@vector_kernel
def _add_centroids(tally: Matrix, centroids: Matrix, sign: float) -> None:
    """Turn Σ w (x - centroid) into Σ w x, which a sparse row adds to cheaply, or back."""
    for cluster in range(len(centroids)):
        factor = sign * tally[cluster, WEIGHT]
        for column in range(centroids.shape[1]):
            tally[cluster, column] += factor * centroids[cluster, column]


@vector_kernel
def _find_doubtful(
    pairs: Array, expiry: Matrix, travel: Matrix, start: int, chosen: Integers
) -> tuple[int, int]:
    """Fill `chosen` from row `start` on. Return how many it holds, and where to go on from."""
    count = 0
    while start < len(pairs) and count + _WORD_BITS <= len(chosen):
        # Marks gather in one word, as a branch or a store per row would cost more than its test.
        span, marks = min(_WORD_BITS, len(pairs) - start), 0
        for bit in range(span):
            row = np.uint64(start + bit)
            own, rival = pairs[row, 0], pairs[row, 1]
            overtaken = expiry[row, 0] <= travel[own, 0] + travel[rival, 0]
            marks |= (overtaken | (expiry[row, 1] <= travel[own, 1])) << bit
        for bit in range(span if marks else 0):
            chosen[np.uint64(count)] = start + bit
            count += marks >> bit & 1
        start += span
    return count, start


@vector_kernel
def _score(rows: Rows, targets: Targets, tile: _Tile, count: int) -> None:
    values, columns, starts = rows
    chosen, cells, squares, products, _, _ = tile
    origin, factors = targets.origin, targets.factors
    sparse = len(columns) == len(values)
    for place in range(count):
        row, total = chosen[place], np.float32(0)
        if sparse:
            for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value, word = np.float32(values[cell]), np.uint32(columns[cell])
                total += value * value
                for cluster in range(len(products)):
                    cells[place, cluster] += value * factors[word, cluster]
            for cluster in range(len(products)):
                products[cluster, place], cells[place, cluster] = cells[place, cluster], 0
        else:
            for column in range(len(origin)):
                value = np.float32(values[np.uint64(row * len(origin) + column)] - origin[column])
                cells[place, column] = value
                total += value * value
        squares[place] = total
    if sparse:
        return
    if beats_blas(len(factors), len(origin)):
        fill_products(factors, cells[:count], products)
    else:
        np.dot(factors, cells.T, products)


@vector_kernel
def _rank(tile: _Tile, offsets: Array, count: int, cluster_bits: int) -> None:
    """Find each row's three least distances, and the margins that the first surely has.

    Positive floats order as their bits do. With the cluster's number in the last bits, integer
    minima sort distances and clusters at once, in SIMD.
    """
    _, _, squares, products, keys, margins = tile
    first, second, third = keys[0], keys[1], keys[2]
    kept = np.int32(~cluster_bits)
    for place in range(count):
        first[place] = second[place] = third[place] = _FARTHEST_KEY
    for cluster in range(len(offsets)):
        offset, number = offsets[cluster], np.int32(cluster)
        for place in range(count):
            distance = np.float32(products[cluster, place] + offset + squares[place])
            key = np.int32(distance.view(np.int32) & kept | number)
            least, next_least = first[place], second[place]
            first[place], key = min(least, key), max(least, key)
            second[place], key = min(next_least, key), max(next_least, key)
            third[place] = min(third[place], key)
    rounding = np.float32(_ROUNDING)
    blur = np.float32(_ROUNDING + cluster_bits * _LAST_BIT)
    for rank in range(2):
        for place in range(count):
            near = np.int32(first[place]).view(np.float32)
            far = np.int32(keys[rank + 1, place]).view(np.float32)
            error = rounding * squares[place] + np.float32(_UNDERFLOW)
            at_most = np.sqrt(near + blur * near + error)
            margins[rank, place] = np.sqrt(far - blur * far - error) - at_most


@vector_kernel
def _nearest_exactly(rows: Rows, row: int, centroids: Matrix, lengths: Vector) -> int:
    nearest, least = 0, np.inf
    for cluster in range(len(centroids)):
        distance = squared_distance(rows, row, centroids, lengths, cluster)
        if distance < least:
            nearest, least = cluster, distance
    return nearest
