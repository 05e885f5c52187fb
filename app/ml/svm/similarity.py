"""Kernel functions, called similarities here since a `kernel` in this code is a compiled loop."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.arrays import Array, Design, Matrix, Vector
from app.ml.kernel import vector_kernel
from app.ml.pairwise import HARMONIC_MEAN, MINIMUM, PRODUCT, Points, own_overlaps
from app.ml.stored import Stored
from app.ml.threads import parallel

SimilarityName = Literal["gaussian", "polynomial", "chi_square", "histogram_intersection"]

OVERLAPS = {
    "gaussian": PRODUCT,
    "polynomial": PRODUCT,
    "chi_square": HARMONIC_MEAN,
    "histogram_intersection": MINIMUM,
}
# A tile stays in the processor's cache from its product to its sum.
_TILE_BYTES = 2**20
_FEWEST_TILE_ROWS = 64
_TILES_PER_TASK = 2
_LEAST_EXPONENT = -64.0  # as good as 0 beside a row's similarity to itself, which is 1
_SQUARINGS = 8
_ROUNDING = 1e-12
_FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)
LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Similarity(Stored):
    name: SimilarityName
    gamma: float  # 1 / (2 sigma²)
    degree: int

    @classmethod
    def suited_to(cls, X: Design, name: SimilarityName, sigma: float | None, degree: int) -> Self:
        """Without a sigma, gamma is 1 over the rows' mean distance from their centre."""
        if sigma is not None:
            return cls(name, 0.5 / sigma**2, degree)
        # A polynomial's products are measured from 0.
        centre = Points(X.mean(axis=0)[None] * (name != "polynomial"), OVERLAPS[name])
        size = float(own_overlaps(X, centre.overlap).mean() + centre.own_overlaps[0])
        spread = size - 2 * float(centre.overlaps(X).mean())
        return cls(name, 1 / spread if spread > max(size * _ROUNDING, 1 / LARGEST) else 1.0, degree)

    def coarsened(self, X: Design, allowed_error: float) -> tuple[Design, Self]:
        """Float32 rows with a similarity to suit, if its values would then err by no more."""
        if self.name != "gaussian" or not isinstance(X, np.ndarray):
            return X, self
        if not _FLOAT32_ROUNDING * (1 + self.gamma * float(own_overlaps(X).max())) < allowed_error:
            return X, self
        rows = np.multiply(X, self.gamma**0.5, out=np.empty(X.shape, np.float32))
        return rows, replace(self, gamma=1.0)

    def points(self, X: Design) -> Points:
        return Points(X, OVERLAPS[self.name])

    def between(self, X: Design, others: Points) -> Matrix:
        values = others.overlaps(X)
        if self.name == "polynomial":
            _raise(values.reshape(-1), self.gamma, self.degree)
        elif self.name != "histogram_intersection":
            _decay(values, own_overlaps(X, others.overlap), others.own_overlaps, self.gamma)
        return values

    def sums(self, X: Design, others: Points, coefficients: Matrix) -> Matrix:
        """`between(X, others) @ coefficients`, in bounded memory."""
        row_bytes = max(len(coefficients), 1) * coefficients.itemsize
        count, size = X.shape[0], max(_TILE_BYTES // row_bytes, _FEWEST_TILE_ROWS)
        if count <= size:
            return self.between(X, others) @ coefficients
        sums, stride = np.empty((count, coefficients.shape[1])), size * _TILES_PER_TASK

        def fill(first: int) -> None:
            for start in range(first, min(first + stride, count), size):
                tile = slice(start, start + size)
                sums[tile] = self.between(X[tile], others) @ coefficients

        list(parallel(fill, range(0, count, stride)))
        return sums


@vector_kernel
def _decay(overlaps: Array, own: Array, others_own: Array, gamma: float) -> None:
    """Turn overlaps into exp(−gamma · distance), to within the rounding of their own dtype.

    Both ‖a − b‖² and Σ (a − b)² / (a + b) are the own overlaps less twice the shared one. The
    library's exp does not use SIMD and would take most of a fit, so this squares a short series.
    Squaring would double the rounding error of exp(x), but not that of exp(x) − 1.
    """
    real = overlaps.dtype.type
    rate, least = real(gamma / (1 << _SQUARINGS)), real(_LEAST_EXPONENT / (1 << _SQUARINGS))
    for row in range(len(own)):
        line, own_overlap = overlaps[row], own[row]
        for other in range(len(others_own)):
            x = rate * (real(2) * line[other] - own_overlap - others_own[other])
            # Written so that the NaN of an overflow counts as far away.
            x = min(x, real(0)) if x > least else least
            tail = real(1 / 24) + x * (real(1 / 120) + x * real(1 / 720))
            line[other] = x + x * x * (real(1 / 2) + x * (real(1 / 6) + x * tail))
        # In a loop of their own, the squarings of many cells overlap.
        for other in range(len(others_own)):
            excess = line[other]
            for _ in range(_SQUARINGS):
                excess *= excess + real(2)
            line[other] = excess + real(1)


@vector_kernel
def _raise(products: Vector, gamma: float, degree: int) -> None:
    limit = LARGEST ** (1.0 / degree)
    for index in range(len(products)):
        base = gamma * products[index] + 1.0
        base = max(base, -limit) if base < limit else limit
        power = base
        for _ in range(degree - 1):
            power *= base
        products[index] = power
