"""Exact squared distances from dense or sparse rows to centroids."""

import numpy as np

from app.arrays import Array, Design, Matrix, Vector
from app.ml.kernel import vector_kernel
from app.ml.optimize.rows import Rows, rows_of

_POINTS_FOR_A_MEDIAN = 64


def squared_lengths(points: Matrix) -> Vector:
    lengths: Vector = np.vecdot(points, points)
    return lengths


def central(points: Matrix) -> Vector:
    """A point amid these, whatever outliers they hold: each column's median over a few of them."""
    few = points[:: len(points) // _POINTS_FOR_A_MEDIAN + 1]
    middle: Vector = np.sort(few, axis=0)[len(few) // 2]
    return middle


def distances_to(X: Design, centroids: Matrix, clusters: Array) -> Vector:
    """The squared distance from each row to the centroid of its cluster."""
    distances = np.empty(len(clusters))
    numbers = np.ascontiguousarray(clusters, np.int64)
    _fill_distances(rows_of(X), centroids, squared_lengths(centroids), numbers, distances)
    return distances


@vector_kernel
def _fill_distances(
    rows: Rows, centroids: Matrix, lengths: Vector, clusters: Array, distances: Vector
) -> None:
    for row in range(len(clusters)):
        distances[row] = squared_distance(rows, row, centroids, lengths, clusters[row])


@vector_kernel
def squared_distance(
    rows: Rows, row: int, centroids: Matrix, lengths: Vector, cluster: int
) -> float:
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    sparse = len(rows.columns) == len(rows.values)
    total: float = lengths[cluster] if sparse else 0.0
    # Two loops, one of them empty: around a branch Numba would count references at every call.
    for cell in range(start, stop if sparse else start):
        centre = centroids[cluster, np.uint32(rows.columns[cell])]
        total += rows.values[cell] * (rows.values[cell] - 2 * centre)
    for column in range(0 if sparse else centroids.shape[1]):
        gap = rows.values[start + np.uint64(column)] - centroids[cluster, column]
        total += gap * gap
    return max(total, 0.0)
