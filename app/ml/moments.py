"""Weighted means and centred cross-products, merged block by block (Chan, Golub and LeVeque)."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Matrix, Sparse, Vector
from app.ml.data import Block
from app.ml.kernel import kernel
from app.ml.optimize.rows import Rows, rows_of

_CHUNK_CELLS = 2**17
# Fewer rows would spend more time on adding a wide product up than on making it.
_FEWEST_ROWS_PER_COLUMN = 2
_ROWS_FOR_ORIGIN = 64
# BLAS is a tenth faster on a width that is a multiple of this.
_BLAS_LANES = 4


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: Vector
    scatter: Matrix  # Σ w (x - mean)(x - mean)ᵀ

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        with np.errstate(all="ignore"):
            scatter = np.outer(gap, gap)
            scatter *= self.weight * share
            scatter += self.scatter
            scatter += other.scatter
        return Moments(weight, self.mean + gap * share, scatter)

    def about(self, origin: Vector | float) -> Matrix:
        """Σ w (x - origin)(x - origin)ᵀ"""
        gap = self.mean - origin
        return self.scatter + np.outer(gap, gap) * self.weight


def block_moments(block: Block, with_target: bool = False) -> Moments:
    """A step. `with_target` appends y as a last column. What overflows comes back not finite."""
    width = block.X.shape[1] + with_target
    if not block.weights.any():
        return Moments(0.0, np.zeros(width), np.zeros((width, width)))
    with np.errstate(all="ignore"):
        if isinstance(block.X, np.ndarray):
            return _dense_moments(np.ascontiguousarray(block.X), block.y, block.weights, width)
        return _sparse_moments(block.X, block.y, block.weights, width)


def _dense_moments(X: Matrix, y: Vector, weights: Vector, width: int) -> Moments:
    """One pass: each chunk is moved near its mean while in cache, then multiplied by itself."""
    origin, total = _origin(X, y, weights)[:width], float(weights.sum())
    size = min(max(_CHUNK_CELLS // max(width, 1), _FEWEST_ROWS_PER_COLUMN * width), len(X))
    # A further column of √w makes the product hold the sums too.
    padded = (width // _BLAS_LANES + 1) * _BLAS_LANES
    buffer, products = np.zeros((size, padded)), np.zeros((padded, padded))
    for start in range(0, len(X), size):
        moved = buffer[: len(X) - start]
        _move(X, y, weights, start, origin, moved)
        products += moved.T @ moved
    gap = products[width, :width] / total
    return Moments(total, origin + gap, products[:width, :width] - np.outer(gap, gap * total))


def _origin(X: Matrix, y: Vector, weights: Vector) -> Vector:
    """A point near the mean. It is exact in a constant column, whose scatter is then exactly 0."""
    some = np.append(np.arange(0, len(X), len(X) // _ROWS_FOR_ORIGIN + 1), weights.argmax())
    rows = np.column_stack([X[some], y[some]])
    origin: Vector = rows[-1] + weights[some] / weights[some].sum() @ (rows - rows[-1])
    return origin


@kernel
def _move(X: Matrix, y: Vector, weights: Vector, start: int, origin: Vector, moved: Matrix) -> None:
    """Fill `moved` with √w (x - origin) and then √w, from row `start` on."""
    last = X.shape[1]
    for place in range(len(moved)):
        row = np.uint64(start + place)
        root = np.sqrt(weights[row])
        for column in range(last):
            moved[place, column] = root * (X[row, column] - origin[column])
        if len(origin) > last:
            moved[place, last] = root * (y[row] - origin[last])
        moved[place, len(origin)] = root


def _sparse_moments(X: Sparse, y: Vector, weights: Vector, width: int) -> Moments:
    """Raw products lose no digits in a column that is mostly zero. The others are centred first."""
    count, total = X.shape[1], float(weights.sum())
    full = np.flatnonzero(np.bincount(X.indices, minlength=count) * 2 > len(y))
    filled = X[:, full].toarray()
    inner = _dense_moments(filled, y, weights, len(full) + width - count)
    if width > count:
        full, filled = np.append(full, count), np.column_stack([filled, y])
    mean, scatter = np.zeros(width), np.zeros((width, width))
    mean[:count] = X.T @ weights / total
    _add_half_products(rows_of(X), weights, scatter)
    scatter += scatter.T
    scatter -= np.outer(mean, mean) * total
    scatter[:count, full] = X.T @ ((filled - inner.mean) * weights[:, None])
    scatter[full, :count] = scatter[:count, full].T
    scatter[np.ix_(full, full)], mean[full] = inner.scatter, inner.mean
    return Moments(total, mean, scatter)


@kernel
def _add_half_products(rows: Rows, weights: Vector, half: Matrix) -> None:
    """Add each pair of a row's cells once, so that `half` plus its transpose is Σ w x xᵀ."""
    for row in range(len(weights)):
        start = np.uint64(rows.starts[row])
        for cell in range(start, np.uint64(rows.starts[row + 1])):
            column, value = np.uint32(rows.columns[cell]), weights[row] * rows.values[cell]
            for other in range(start, np.uint64(cell)):
                half[column, np.uint32(rows.columns[other])] += value * rows.values[other]
            half[column, column] += 0.5 * value * rows.values[cell]
