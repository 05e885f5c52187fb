"""A Gaussian density in log space that survives constant and redundant columns, and few rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Array, Design, Matrix, Vector, dense
from app.ml.indicators import whole_categories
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
    # (features, categories): takes gaps to how remote a row is that has none of the known values.
    novelty: Matrix

    @classmethod
    def of(cls, count: float, mean: Vector, covariance: Array, features: Features) -> Self:
        """From statistics of the prepared features. A `covariance` that is a vector is diagonal."""
        deviations = np.sqrt(_usable_variances(count, mean, variances_of(covariance), features))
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
        log_peak = float(-log_volume - len(mean) * np.log(2 * np.pi) / 2)
        return cls(mean, whitening, log_peak, _novelty(count, mean, features))

    def distances(self, X: Design) -> Vector:
        gaps = dense(X) - self.mean
        with np.errstate(all="ignore"):  # a row too far out to measure is infinitely far
            distances: Vector = np.vecdot(standard := self._whiten(gaps), standard)
            if self.novelty.size:
                distances += np.vecdot(novel := gaps @ self.novelty, novel)
        return np.fmin(distances, np.inf)

    def contributions(self, X: Design) -> Matrix:
        """Each feature's part of each row's distance."""
        gaps = np.maximum(np.minimum(dense(X) - self.mean, _LARGEST_GAP), -_LARGEST_GAP)
        standard = self._whiten(gaps)
        parts: Matrix = (
            standard**2 if self.whitening.ndim == 1 else gaps * (standard @ self.whitening.T)
        )
        return parts + gaps * (gaps @ self.novelty @ self.novelty.T)

    def _whiten(self, gaps: Matrix) -> Matrix:
        return gaps * self.whitening if self.whitening.ndim == 1 else gaps @ self.whitening


def variances_of(covariance: Array) -> Vector:
    """A view, through which they can also be changed."""
    return covariance if covariance.ndim == 1 else np.einsum("ii->i", covariance)


def _usable_variances(count: float, mean: Vector, variances: Vector, features: Features) -> Vector:
    """By its own variance a rare category would look as remote as many standard deviations.

    So a 0-or-1 column gets the variance at which the density ratio of its two values is their odds,
    and a word at least that.
    """
    usable = np.where(variances > 0, variances, _LEAST_VARIANCE * np.maximum(1, np.abs(mean)))
    flags = (features.kinds == Kind.INDICATOR) | (features.kinds == Kind.WORD)
    ones = features.in_own_units(mean)[flags]
    rarer = np.clip(np.minimum(ones, 1 - ones), _unseen_share(count), 0.499)
    by_odds = (0.5 - rarer) / np.log(1 / rarer - 1) / features.scale[flags] ** 2
    words = features.kinds[flags] == Kind.WORD
    usable[flags] = np.maximum(by_odds, variances[flags] * words)
    return usable


def _unseen_share(count: float) -> float:
    return 0.5 / (count + 1)


def _novelty(count: float, mean: Vector, features: Features) -> Matrix:
    """A value that a category never had sets none of its columns, yet is the rarest of all."""
    categories = np.flatnonzero(whole_categories(features, mean))
    remoteness = np.sqrt(2 * np.log(1 / _unseen_share(count) - 1))
    members = features.source_of[:, None] == categories
    novelty: Matrix = members * features.scale[:, None] * remoteness
    return novelty


def _shrinkage(count: float, spreads: Vector) -> float:
    """How far to pull a correlation matrix with these eigenvalues towards no correlation.

    This is oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010).
    """
    width, squares = len(spreads), float(spreads @ spreads)
    if count >= FEW_ROWS_PER_FEATURE * width or squares <= width:
        return 0.0
    return min(1.0, (squares + width**2) / ((count + 1) * (squares - width)))
