"""Principal components: the directions in which the rows vary most.

They are eigenvectors of the centred XᵀX. A tall table gives that matrix in one pass, and a wide
one gives the smaller XXᵀ instead. Where both are large, Lanczos iteration finds the leading few
from products with X alone, so sparse rows stay sparse.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count as counting

import numpy as np
import scipy

from app.arrays import Design, Matrix, Vector, dense
from app.errors import InvalidInput
from app.ml.data import Block, Data, shard_slices
from app.ml.moments import block_moments
from app.ml.run import Run
from app.ml.stored import Stored
from app.ml.threads import parallel
from app.ml.variances import block_variances, require_measurable

DEFAULT_VARIANCE = 0.99
# A whole eigendecomposition takes time in the cube of the table's shorter side.
_LONGEST_WHOLE_SIDE = 4096
_MOST_ITERATED_FOR_VARIANCE = 256
# Iteration wins where the shorter side is this many times the components wanted.
_SIDE_PER_COMPONENT = {"dense": 150, "sparse": 20}
_SHORTEST_ITERATED_SIDE = 300
_FEW_EIGENVECTORS = 0.1
_LANCZOS_TOLERANCE = 1e-10
_PROBE_TOLERANCE = 1e-2
_PRODUCTS_PER_COMPONENT = 4
# A smaller share of the variance than this is rounding.
_ROUNDING = 1e-13
_CHUNK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Components(Stored):
    mean: Vector
    axes: Matrix  # (features, components): orthonormal, the widest spread first
    variances: Vector  # along each axis, dividing by the number of rows
    total_variance: float

    @property
    def shares(self) -> Vector:
        return self.variances / self.total_variance

    def project(self, X: Design) -> Matrix:
        if isinstance(X, np.ndarray):
            return (X - self.mean) @ self.axes
        coordinates: Matrix = X @ self.axes - self._projected_mean
        return coordinates

    def reconstruct(self, coordinates: Matrix) -> Matrix:
        return coordinates @ self.axes.T + self.mean

    def leading(self, count: int) -> "Components":
        axes = np.ascontiguousarray(self.axes[:, :count])
        return Components(self.mean, axes, self.variances[:count], self.total_variance)

    def errors(self, data: Data) -> tuple[float, float]:
        """The mean squared distance from a row to its reconstruction, and to the stored mean."""
        spread = data.sum(block_variances)
        total = float(spread.variance.sum() + np.square(spread.mean - self.mean).sum())
        return max(total - data.sum(_projected_squares, self) / spread.weight, 0.0), total

    @cached_property
    def _projected_mean(self) -> Vector:
        return self.mean @ self.axes


def principal_components(
    data: Data, run: Run, count: int | None = None, variance: float = DEFAULT_VARIANCE
) -> Components:
    """The first `count` components or, without one, the fewest that keep `variance`."""
    side = min(data.count, data.width)
    if count is not None and count > side:
        run.note(f"These rows and features have only {side} components, so {count} became {side}.")
        count = side
    if side > _longest_whole_side(count, data.sparse):
        found = _by_iteration(data, count or _MOST_ITERATED_FOR_VARIANCE, run)
    else:
        found = (_by_features if side == data.width else _by_rows)(data, count, variance, run)
    run.report(1)
    if count is not None:
        return found
    if found.shares.sum() < variance - _ROUNDING * side:
        run.note(
            f"The first {len(found.shares)} components keep {found.shares.sum():.1%} of the "
            f"variance, short of {variance:.1%}. For more of a table this large, give their number."
        )
    return found.leading(_needed(found.shares, variance))


def decomposition_bytes(rows: int, width: int, cells_per_row: float, count: int | None) -> float:
    """Peak memory of `principal_components` beyond the prepared matrix."""
    side = min(rows, width)
    whole = min(side, _longest_whole_side(count, sparse=cells_per_row < width))
    return 8.0 * (8 * whole**2 + whole * cells_per_row + 5 * width * min(count or whole, side))


def _longest_whole_side(count: int | None, sparse: bool) -> int:
    if count is None:
        return _LONGEST_WHOLE_SIDE
    break_even = count * _SIDE_PER_COMPONENT["sparse" if sparse else "dense"]
    # Iteration keeps two vectors for each component, so it needs a longer side than that.
    return max(_SHORTEST_ITERATED_SIDE, min(break_even, _LONGEST_WHOLE_SIDE), 3 * count)


def _by_features(data: Data, count: int | None, variance: float, run: Run) -> Components:
    moments = data.sum(block_moments)
    run.report(0.5)
    covariance = moments.scatter / moments.weight
    total = _total(np.diag(covariance))
    variances, axes = _leading_eigenvectors(covariance, count, variance)
    return Components(moments.mean, _signed(axes), variances, total)


def _by_rows(data: Data, count: int | None, variance: float, run: Run) -> Components:
    spread = data.sum(block_variances)
    total, block = _total(spread.variance), data.collect()
    X, shares = block.X, block.weights / spread.weight
    if isinstance(X, np.ndarray):
        X -= spread.mean
    cuts = [slice(None, data.width // 2), slice(data.width // 2, None)]
    products = sum(parallel(lambda cut: dense(X[:, cut] @ X[:, cut].T), cuts), np.zeros(()))
    # Centring the products centres the rows.
    products -= shares @ products
    products -= (products @ shares)[:, None]
    roots = np.sqrt(shares)
    products *= np.outer(roots, roots)
    run.report(0.4)
    variances, blends = _leading_eigenvectors(products, count, variance)
    run.report(0.8)
    blends = blends * roots[:, None]
    blends -= np.outer(shares, blends.sum(axis=0))
    parts = shard_slices(data.width, data.count)
    axes = np.concatenate(list(parallel(lambda cut: X[:, cut].T @ blends, parts)))
    if variances[-1] > np.sqrt(_ROUNDING) * total:
        axes /= np.sqrt(variances)
    else:  # a direction with hardly any variance comes out as noise, which QR makes an axis of
        axes = np.linalg.qr(axes).Q
    return Components(spread.mean, _signed(axes), variances, total)


def _by_iteration(data: Data, count: int, run: Run) -> Components:
    spread = data.sum(block_variances)
    total, calls, random = _total(spread.variance), counting(), run.random()

    def leading(wanted: int, known: Matrix, tolerance: float) -> tuple[Vector, Matrix]:
        """Shares, the least first, and their axes, at right angles to the known ones."""

        def times_covariance(direction: Vector) -> Vector:
            made = next(calls)
            run.report(made / (made + _PRODUCTS_PER_COMPONENT * count))
            pull, weight = data.sum(_scatter_times, spread.mean, direction)
            product: Vector = (pull - weight * spread.mean) / (spread.weight * total)
            return product - known @ (product @ known)

        linalg, start = scipy.sparse.linalg, random.standard_normal(data.width)
        operator = linalg.LinearOperator((data.width,) * 2, times_covariance, dtype=np.float64)
        shares, axes = linalg.eigsh(operator, wanted, which="LA", v0=start, tol=tolerance)
        return np.maximum(shares, 0), axes

    shares, axes = leading(count, np.empty((data.width, 0)), _LANCZOS_TOLERANCE)
    # One start can miss axes of equal variance, as categories of equal size have. So look again.
    while (bar := shares[0] * (1 + _LANCZOS_TOLERANCE) + _ROUNDING) < 1 - shares.sum():
        if leading(1, axes, _PROBE_TOLERANCE)[0][0] <= bar:
            break
        shares[:1], axes[:, :1] = leading(1, axes, _LANCZOS_TOLERANCE)
        order = np.argsort(shares)
        shares, axes = shares[order], axes[:, order]
    return Components(spread.mean, _signed(axes[:, ::-1]), shares[::-1] * total, total)


def _scatter_times(block: Block, mean: Vector, direction: Vector) -> tuple[Vector, float]:
    along = (block.X @ direction - mean @ direction) * block.weights
    return block.X.T @ along, float(along.sum())


def _projected_squares(block: Block, components: Components) -> float:
    total = 0.0
    for chunk in block.chunks(_CHUNK_ROWS):
        coordinates = components.project(chunk.X)
        total += float(chunk.weights @ np.einsum("ij,ij->i", coordinates, coordinates))
    return total


def _total(variances: Vector) -> float:
    require_measurable(variances.max())
    if not variances.any():
        raise InvalidInput(
            "The rows are all alike, so they have no principal components. Give rows that differ."
        )
    return float(variances.sum())


def _leading_eigenvectors(
    matrix: Matrix, count: int | None, variance: float
) -> tuple[Vector, Matrix]:
    side = len(matrix)
    if count is not None and count < side * _FEW_EIGENVECTORS:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(side - count, side - 1))
    else:
        values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values[::-1], 0)
    count = count or _needed(values / values.sum(), variance)
    return values[:count], vectors[:, ::-1][:, :count]


def _needed(shares: Vector, variance: float) -> int:
    enough = int(np.searchsorted(np.cumsum(shares), variance - _ROUNDING)) + 1
    return min(enough, varying(shares))


def varying(shares: Vector) -> int:
    """How many components hold more of the variance than rounding does."""
    return int(np.count_nonzero(shares > _ROUNDING))


def signs_of(directions: Matrix) -> Vector:
    """A direction has no sign of its own. These make each column's largest entry positive."""
    sizes = np.abs(directions)
    # The first of several that are equal but for rounding.
    largest = (sizes >= sizes.max(axis=0) * (1 - 1e-9)).argmax(axis=0)
    signs: Vector = np.sign(directions[largest, np.arange(directions.shape[1])])
    return signs


def _signed(axes: Matrix) -> Matrix:
    return np.ascontiguousarray(axes * signs_of(axes))
