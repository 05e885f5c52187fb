"""A Gaussian density in log space that survives constant and redundant columns, and few rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Array, Design, Matrix, Vector, dense
from app.ml.legend import Features, Kind
from app.ml.stored import Stored

# With fewer rows per feature, a covariance fits its own rows far better than new ones.
FEW_ROWS_PER_FEATURE = 5
# Stands in for no variance at all: in a constant column, or across redundant ones.
_LEAST_VARIANCE = 1e-8
# Keeps the square of any gap finite.
_LARGEST_GAP = 1e100


@dataclass(frozen=True, eq=False)
class Gaussian(Stored):
    """log density = `log_peak` - distance / 2, where a distance is Mahalanobis's, squared."""

    mean: Vector
    whitening: Array  # makes a gap from the mean standard normal: a factor per feature, or a matrix
    log_peak: float  # in the data's own units

    @classmethod
    def of(cls, count: float, mean: Vector, covariance: Array, features: Features) -> Self:
        """From statistics of the prepared features. A `covariance` that is a vector is diagonal."""
        variances = covariance if covariance.ndim == 1 else np.diag(covariance)
        deviations = np.sqrt(_usable_variances(count, mean, variances, features))
        whitening = 1 / deviations
        log_volume = np.log(deviations).sum() + np.log(features.scale).sum()
        if covariance.ndim == 2:
            correlation = covariance * whitening * whitening[:, None]
            np.fill_diagonal(correlation, 1)
            spreads, axes = np.linalg.eigh(correlation)
            spreads += _shrinkage(count, spreads) * (1 - spreads)
            spreads = np.maximum(spreads, _LEAST_VARIANCE)
            whitening = np.ascontiguousarray(whitening[:, None] * axes / np.sqrt(spreads))
            log_volume += np.log(spreads).sum() / 2
        return cls(mean, whitening, float(-log_volume - len(mean) * np.log(2 * np.pi) / 2))

    def distances(self, X: Design) -> Vector:
        gaps = dense(X) - self.mean
        with np.errstate(all="ignore"):  # a row too far out to measure is infinitely far
            distances: Vector = np.vecdot(standard := self._whiten(gaps), standard)
        return np.fmin(distances, np.inf)

    def contributions(self, X: Design) -> Matrix:
        """Each feature's part of each row's distance."""
        gaps = np.maximum(np.minimum(dense(X) - self.mean, _LARGEST_GAP), -_LARGEST_GAP)
        standard = self._whiten(gaps)
        parts: Matrix = (
            standard**2 if self.whitening.ndim == 1 else gaps * (standard @ self.whitening.T)
        )
        return parts

    def _whiten(self, gaps: Matrix) -> Matrix:
        return gaps * self.whitening if self.whitening.ndim == 1 else gaps @ self.whitening


def _usable_variances(count: float, mean: Vector, variances: Vector, features: Features) -> Vector:
    """By its own variance a rare category would look as remote as many standard deviations.

    So a 0-or-1 column gets the variance at which the density ratio of its two values is their odds.
    """
    usable = np.where(variances > 0, variances, _LEAST_VARIANCE * np.maximum(1, np.abs(mean)))
    flags = features.kinds == Kind.INDICATOR
    ones = features.in_own_units(mean)[flags]
    rarer = np.clip(np.minimum(ones, 1 - ones), 0.5 / (count + 1), 0.499)
    usable[flags] = (0.5 - rarer) / np.log(1 / rarer - 1) / features.scale[flags] ** 2
    return usable


def _shrinkage(count: float, spreads: Vector) -> float:
    """How far to pull a correlation matrix with these eigenvalues towards no correlation.

    This is oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010).
    """
    width, squares = len(spreads), float(spreads @ spreads)
    if count >= FEW_ROWS_PER_FEATURE * width or squares <= width:
        return 0.0
    return min(1.0, (squares + width**2) / ((count + 1) * (squares - width)))
