"""Each column's weighted mean and variance: the diagonal of `moments`, for any width."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Vector, dense
from app.errors import InvalidInput
from app.ml.data import Block
from app.ml.kernel import vector_kernel
from app.ml.optimize.rows import Rows, rows_of

# Leaves room to add up squares over any number of rows.
_LARGEST_SQUARE = 1e280


@dataclass(frozen=True)
class Variances:
    weight: float
    mean: Vector
    variance: Vector

    def __add__(self, other: "Variances") -> "Variances":
        weight = self.weight + other.weight
        share = other.weight / weight
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            variance = (self.variance + gap**2 * share) * (1 - share) + other.variance * share
            return Variances(weight, self.mean + gap * share, variance)


def block_variances(block: Block) -> Variances:
    """A step. What overflows comes back not finite."""
    # Measured from one of the rows, large values do not cancel and a constant gives exactly 0.
    origin = dense(block.X[:1])[0]
    weight, sums = float(block.weights.sum()), np.zeros((3, len(origin)))
    _add_gaps(rows_of(block.X), block.weights, origin, *sums)
    gaps, squares, stored = sums / weight
    with np.errstate(all="ignore"):
        if not isinstance(block.X, np.ndarray):
            zeros = np.where(np.isclose(stored, 1, rtol=1e-10), 0, 1 - stored)
            gaps, squares = gaps - zeros * origin, squares + zeros * origin**2
        return Variances(weight, origin + gaps, np.maximum(squares - gaps**2, 0))


@vector_kernel
def _add_gaps(
    rows: Rows, weights: Vector, origin: Vector, gaps: Vector, squares: Vector, stored: Vector
) -> None:
    values, columns, starts = rows
    for row in range(len(weights)):
        start, stop, weight = np.uint64(starts[row]), np.uint64(starts[row + 1]), weights[row]
        if len(columns):
            for cell in range(start, stop):
                column = np.uint32(columns[cell])
                gap = values[cell] - origin[column]
                gaps[column] += weight * gap
                squares[column] += weight * gap * gap
                stored[column] += weight
        else:
            for place in range(stop - start):
                gap = values[start + np.uint64(place)] - origin[place]
                gaps[place] += weight * gap
                squares[place] += weight * gap * gap


def require_measurable(squared_distance: float) -> None:
    if not squared_distance < _LARGEST_SQUARE:
        raise InvalidInput(
            "Some values are too far apart to square their distance. "
            'Set prepare.scale to "standard", or correct the extreme values.'
        )
