"""The merges of agglomerative clustering, in time that grows with the square of the rows.

Follows Müllner, "Modern hierarchical, agglomerative clustering algorithms", 2011. A chain of
nearest neighbours ends in two clusters that are each other's nearest, and those may merge at once.
Ward's cost needs only centroids, and single linkage is a minimum spanning tree (Prim), so those
two can do without the matrix of all distances.
"""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.clustering.distances import central, squared_lengths
from app.ml.kernel import vector_kernel
from app.ml.run import Run
from app.ml.threads import parallel
from app.ml.variances import require_measurable

Linkage: TypeAlias = Literal["single", "complete", "average", "ward"]
_SINGLE, _COMPLETE, _AVERAGE, _WARD = range(4)  # in that order

# Beyond this width a matrix product finds all distances faster than scans can.
_WIDE = 24
_MOST_ROWS_OF_OPTIONAL_MATRIX = 11_000
_MATRIX_BAND_ROWS = 256
# A squared distance below this share of the squares it came from has lost half its digits.
_CANCELLED = 1e-6
_SCAN_ROWS = 512
_CELLS_PER_LINE, _FETCHING_SHARE = 8, 64
_CELLS_BETWEEN_REPORTS = 2**27


class _Forest(NamedTuple):
    """The clusters so far. Each is known by one of its rows."""

    pairs: Integers  # (rows - 1, 2): the cluster that each merge keeps, and the one that it ends
    costs: Vector  # of each merge; for Ward, the rise in the sum of squares
    merged_sizes: Matrix  # (rows - 1, 2)
    sizes: Vector
    # With a matrix: the cost of each pair, and how many merges each of its rows has taken in.
    matrix: Matrix
    seen: Integers
    # Without: centroids as columns, the live ones first, and which cluster is at which place.
    columns: Matrix
    inverse_sizes: Vector
    cluster_at: Integers
    place_of: Integers
    scanned: Vector


class _Chain(NamedTuple):
    clusters: Integers
    links: Vector  # the cost between each cluster and the one before it
    holds: Mask


def matrix_rows(rows: int, width: int, linkage: Linkage) -> int:
    """The side of the largest distance matrix that up to this many rows may need."""
    if linkage in ("complete", "average"):
        return rows
    return min(rows, _MOST_ROWS_OF_OPTIONAL_MATRIX) if width > _WIDE else 0


def merges(X: Matrix, weights: Vector, linkage: Linkage, run: Run) -> tuple[Integers, Vector]:
    """For each merge, lowest first: a row from each of its two clusters, and their distance."""
    count, code = len(X), get_args(Linkage).index(linkage)
    X = X - central(X)
    require_measurable(squared_lengths(X).max())
    with_matrix = matrix_rows(count, X.shape[1], linkage) == count
    forest = _Forest(
        np.zeros((count - 1, 2), np.int64),
        np.zeros(count - 1),
        np.zeros((count - 1, 2)),
        weights.copy(),
        _cost_matrix(X, weights, code, run.part(0, 0.5)) if with_matrix else np.empty((0, 0)),
        np.zeros(count, np.int64),
        np.empty((0, 0)) if with_matrix else X.T.copy(),
        1 / weights,
        np.arange(count),
        np.arange(count),
        np.empty(_SCAN_ROWS),
    )
    _grow(forest, code, run.part(0.5 * with_matrix, 1))
    order = np.argsort(forest.costs, kind="stable")
    costs = forest.costs[order]
    return forest.pairs[order], np.sqrt(2 * np.maximum(costs, 0)) if code == _WARD else costs


def _grow(forest: _Forest, code: int, run: Run) -> None:
    count = len(forest.sizes)
    chain = _Chain(np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.bool_))
    reach, length = np.full(count, np.inf), 0
    step = _CELLS_BETWEEN_REPORTS // max(forest.columns.size, 8 * count) + 1
    for done in range(0, count - 1, step):
        stop = min(done + step, count - 1)
        if code == _SINGLE and forest.columns.size:
            _extend_spanning_tree(forest, reach, done, stop)
        else:
            length = _follow_chain(forest, chain, length, code, done, stop)
        run.report(1 - (1 - stop / count) ** 2)


def _cost_matrix(X: Matrix, weights: Vector, code: int, run: Run) -> Matrix:
    matrix, lengths = np.empty((len(X), len(X))), squared_lengths(X)

    def fill(start: int) -> None:
        band = slice(start, start + _MATRIX_BAND_ROWS)
        np.matmul(X[band], X.T, out=matrix[band])
        _products_to_costs(matrix[band], start, X, lengths, 1 / weights, code)

    starts = range(0, len(X), _MATRIX_BAND_ROWS)
    for start, _ in zip(starts, parallel(fill, starts), strict=True):
        run.report(start / len(X))
    return matrix


@vector_kernel
def _products_to_costs(
    band: Matrix, start: int, X: Matrix, lengths: Vector, inverse_sizes: Vector, code: int
) -> None:
    for row in range(start, start + len(band)):
        costs, length, inverse_size = band[row - start], lengths[row], inverse_sizes[row]
        for other in range(len(X)):
            costs[other] = length + lengths[other] - 2 * costs[other]
        for other in range(len(X)):
            if costs[other] < _CANCELLED * length:
                squared = 0.0
                for column in range(X.shape[1]):
                    squared += (X[row, column] - X[other, column]) ** 2
                costs[other] = squared
        if code == _WARD:
            for other in range(len(X)):
                costs[other] /= inverse_size + inverse_sizes[other]
        else:
            for other in range(len(X)):
                costs[other] = np.sqrt(costs[other])
        costs[row] = np.inf


@vector_kernel
def _follow_chain(
    forest: _Forest, chain: _Chain, length: int, code: int, done: int, stop: int
) -> int:
    """Make the merges from `done` to `stop`, and return the chain's new length."""
    clusters, links, holds = chain
    with_matrix = len(forest.matrix) > 0
    while done < stop:
        if length == 0:
            first = forest.pairs[done - 1, 0] if done else 0
            clusters[0], links[0], holds[first], length = first, np.inf, True, 1
        tip, link = clusters[length - 1], links[length - 1]
        if with_matrix:
            nearest, cost = _least(_current_row(forest, tip, code, done), link)
        else:
            nearest, cost = _nearest_centroid(forest, tip, link, len(holds) - done)
        # Only rounding can make a cluster that is in the chain look nearer than the last link.
        if nearest >= 0 and not holds[nearest]:
            clusters[length], links[length], holds[nearest] = nearest, cost, True
            length += 1
            continue
        length -= 2
        kept = clusters[length]
        holds[kept] = holds[tip] = False
        forest.pairs[done, 0], forest.pairs[done, 1], forest.costs[done] = kept, tip, link
        forest.merged_sizes[done, 0] = forest.sizes[kept]
        forest.merged_sizes[done, 1] = forest.sizes[tip]
        if with_matrix:
            _join_rows(forest, kept, tip, code, done)
        else:
            _join_centroids(forest, kept, tip, len(holds) - done)
        forest.sizes[kept] += forest.sizes[tip]
        done += 1
    return length


@vector_kernel
def _least(costs: Vector, bound: float) -> tuple[int, float]:
    """The place and value of the least cost below `bound`, or else -1 and `bound`."""
    found = -1
    for start in range(0, len(costs), _SCAN_ROWS):
        # Counting runs in SIMD, which searching does not, and few stretches hold a new least.
        stretch, below = costs[start : start + _SCAN_ROWS], 0
        for place in range(len(stretch)):
            below += stretch[place] < bound
        for place in range(len(stretch) if below else 0):
            if stretch[place] < bound:
                found, bound = start + place, stretch[place]
    return found, bound


@vector_kernel
def _joined_cost(
    code: int, left: float, right: float, between: float, sizes: tuple[float, float, float]
) -> float:
    """Lance and Williams: a third cluster's cost to a union, from its costs to the two parts."""
    left_size, right_size, own_size = sizes
    if code == _SINGLE:
        return min(left, right)
    if code == _COMPLETE:
        return max(left, right)
    if code == _AVERAGE:
        return (left_size * left + right_size * right) / (left_size + right_size)
    both = (left_size + own_size) * left + (right_size + own_size) * right
    return (both - own_size * between) / (left_size + right_size + own_size)


@vector_kernel
def _current_row(forest: _Forest, cluster: int, code: int, done: int) -> Vector:
    """A row takes in merges only when it is read: writing columns would miss the cache."""
    row: Vector = forest.matrix[cluster]
    pairs, costs, merged_sizes = forest.pairs, forest.costs, forest.merged_sizes
    own_size = forest.sizes[cluster]
    # Many scattered reads are quicker once a pass in order has brought the row into the cache.
    if (done - forest.seen[cluster]) * _FETCHING_SHARE > len(row):
        total = 0.0
        for line in range(len(row) // _CELLS_PER_LINE):
            total += row[np.uint64(line * _CELLS_PER_LINE)]
        forest.scanned[0] = total
    for merge in range(np.uint64(forest.seen[cluster]), np.uint64(done)):
        kept, ended = np.uint64(pairs[merge, 0]), np.uint64(pairs[merge, 1])
        sizes = merged_sizes[merge, 0], merged_sizes[merge, 1], own_size
        row[kept] = _joined_cost(code, row[kept], row[ended], costs[merge], sizes)
        row[ended] = np.inf
    forest.seen[cluster] = done
    return row


@vector_kernel
def _join_rows(forest: _Forest, kept: int, ended: int, code: int, done: int) -> None:
    left, right = _current_row(forest, kept, code, done), forest.matrix[ended]
    all_sizes, between = forest.sizes, forest.costs[done]
    left_size, right_size = all_sizes[kept], all_sizes[ended]
    for other in range(len(left)):
        sizes = left_size, right_size, all_sizes[other]
        left[other] = _joined_cost(code, left[other], right[other], between, sizes)
    left[kept] = left[ended] = np.inf
    forest.seen[kept] = done + 1


@vector_kernel
def _scan(columns: Matrix, place: int, start: int, squared: Vector) -> None:
    """Squared distances from the column at `place` to those from `start` on."""
    first = np.uint64(start)
    for other in range(len(squared)):
        squared[other] = 0
    # Four features to a pass, so that the sums are loaded and stored less often.
    whole = len(columns) // 4 * 4
    for feature in range(0, whole, 4):
        a, b = columns[feature, place], columns[feature + 1, place]
        c, d = columns[feature + 2, place], columns[feature + 3, place]
        for other in range(len(squared)):
            at = first + np.uint64(other)
            total = (columns[feature, at] - a) ** 2 + (columns[feature + 1, at] - b) ** 2
            total += (columns[feature + 2, at] - c) ** 2 + (columns[feature + 3, at] - d) ** 2
            squared[other] += total
    for feature in range(whole, len(columns)):
        a = columns[feature, place]
        for other in range(len(squared)):
            squared[other] += (columns[feature, first + np.uint64(other)] - a) ** 2


@vector_kernel
def _nearest_centroid(forest: _Forest, cluster: int, bound: float, live: int) -> tuple[int, float]:
    place, nearest, inverse_sizes = forest.place_of[cluster], -1, forest.inverse_sizes
    inverse_size = inverse_sizes[place]
    for start in range(0, live, _SCAN_ROWS):
        costs = forest.scanned[: live - start]
        _scan(forest.columns, place, start, costs)
        for other in range(len(costs)):
            costs[other] /= inverse_size + inverse_sizes[np.uint64(start + other)]
        if start <= place < start + len(costs):
            costs[place - start] = np.inf
        found, bound = _least(costs, bound)
        if found >= 0:
            nearest = forest.cluster_at[start + found]
    return nearest, bound


@vector_kernel
def _join_centroids(forest: _Forest, kept: int, ended: int, live: int) -> None:
    columns, place, gone = forest.columns, forest.place_of[kept], forest.place_of[ended]
    size = forest.sizes[kept] + forest.sizes[ended]
    share = forest.sizes[ended] / size
    for feature in range(len(columns)):
        columns[feature, place] += share * (columns[feature, gone] - columns[feature, place])
    forest.inverse_sizes[place] = 1 / size
    _swap_places(forest, gone, live - 1)


@vector_kernel
def _swap_places(forest: _Forest, one: int, other: int) -> None:
    columns, inverse_sizes, cluster_at = forest.columns, forest.inverse_sizes, forest.cluster_at
    for row in range(len(columns)):
        columns[row, one], columns[row, other] = columns[row, other], columns[row, one]
    inverse_sizes[one], inverse_sizes[other] = inverse_sizes[other], inverse_sizes[one]
    cluster_at[one], cluster_at[other] = cluster_at[other], cluster_at[one]
    forest.place_of[cluster_at[one]], forest.place_of[cluster_at[other]] = one, other


@vector_kernel
def _extend_spanning_tree(forest: _Forest, reach: Vector, done: int, stop: int) -> None:
    """Prim's method. Linking each row to the one added before it gives the same clusters."""
    for merge in range(done, stop):
        outside = len(reach) - 1 - merge  # and the row added last is at this place
        for start in range(0, outside, _SCAN_ROWS):
            squared, known = forest.scanned[: outside - start], reach[start:]
            _scan(forest.columns, outside, start, squared)
            for other in range(len(squared)):
                known[other] = min(known[other], squared[other])
        place, least = _least(reach[:outside], np.inf)
        forest.pairs[merge, 0] = forest.cluster_at[outside]
        forest.pairs[merge, 1] = forest.cluster_at[place]
        forest.costs[merge] = np.sqrt(least)
        _swap_places(forest, place, outside - 1)
        reach[place] = reach[outside - 1]
