"""Naive Bayes' counts: gathering them block by block, and scoring rows by them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from app.arrays import Design, Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.kernel import kernel
from app.ml.optimize.rows import Rows, column_of, rows_of
from app.ml.stored import Stored
from app.ml.threads import parallel

GAUSSIAN = 0
MULTINOMIAL = 1
BERNOULLI = 2
DISTRIBUTIONS = ("gaussian", "multinomial", "bernoulli")

# A class's variance below this share of the feature's counts as none.
_NO_VARIANCE = 1e-9
_ROUNDING = 1e-14
_FARTHEST = 1e200
_CELLS_PER_TASK = 2**18


@dataclass(frozen=True, eq=False)
class Counts(Stored):
    """Sufficient statistics, weighted by row and not smoothed. Matrices are classes by features."""

    distributions: Integers  # of each feature
    groups: Integers  # multinomial features with the same number are outcomes of one draw
    rows: Vector  # of each class
    sums: Matrix  # Σ x; for a Bernoulli feature, the rows where x > 0
    scatter: Matrix  # Σ (x − the class's mean)² for a Gaussian feature, else 0

    def having(self, distribution: int) -> Integers:
        return np.flatnonzero(self.distributions == distribution)

    def gaussians(self) -> tuple[Matrix, Matrix]:
        """Means and variances of the Gaussian features. One that never varies has variance 0.

        A class in which a feature does not vary would rule out all other values. It gets the
        variance that one more row, as far off as is usual for the feature, would give it.
        """
        chosen, rows = self.having(GAUSSIAN), self.rows[:, None]
        sums, scatter, sizes = self.sums[:, chosen], self.scatter[:, chosen], rows + (rows == 0)
        means, variances, overall_mean = sums / sizes, scatter / sizes, sums.sum(0) / rows.sum()
        overall = (scatter + rows * (means - overall_mean) ** 2).sum(axis=0) / rows.sum()
        variances = np.where(variances > _NO_VARIANCE * overall, variances, overall / (rows + 1))
        return means, variances * (np.sqrt(overall) > _ROUNDING * np.abs(overall_mean))

    def chances(self, smoothing: float) -> Matrix:
        """Of each multinomial outcome and each Bernoulli feature; 1 for a Gaussian feature."""
        drawn, smoothed = self.distributions == MULTINOMIAL, self.sums + smoothing
        totals = np.array(
            [np.bincount(self.groups, each * drawn)[self.groups] for each in smoothed]
        )
        totals[:, ~drawn] = self.rows[:, None] + 2 * smoothing
        chances: Matrix = smoothed / totals
        chances[:, self.having(GAUSSIAN)] = 1.0
        return chances


class Tally(NamedTuple):
    rows: Vector  # by class
    sums: Matrix  # classes by features
    # For each feature, how many cells are:
    negative: Vector
    nonzero: Vector  # these two only from a survey
    ones: Vector


def tally(block: Block, classes: int, presence: bool, survey: bool) -> Tally:
    """A step. With `presence` the sums are of x > 0 instead of x."""
    width = block.X.shape[1]
    found = Tally(np.zeros(classes), np.zeros((classes, width)), *np.zeros((3, width)))
    _tally(rows_of(block.X), block.y, block.weights, presence, survey, *found)
    return found


def refined_moments(data: Data, found: Tally) -> tuple[Matrix, Matrix]:
    """Sums and scatter from a second pass, which also finds the first one's rounding error."""
    sizes = np.where(found.rows > 0, found.rows, 1.0)[:, None]
    means = found.sums / sizes
    with np.errstate(over="ignore", invalid="ignore"):
        drift, scatter = data.sum(_gaps_from, means)
        return means * sizes + drift, np.maximum(scatter - drift * drift / sizes, 0.0)


def _gaps_from(block: Block, means: Matrix) -> tuple[Matrix, Matrix]:
    (drift, scatter, stored), rows = np.zeros((3, *means.shape)), np.zeros(len(means))
    _add_gaps(rows_of(block.X), block.y, block.weights, means, drift, scatter, stored, rows)
    zeros_left_out = rows[:, None] - stored
    with np.errstate(over="ignore", invalid="ignore"):
        return drift - zeros_left_out * means, scatter + zeros_left_out * means * means


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """Tables for scoring, classes by features."""

    distributions: Integers
    slopes: Matrix  # log odds per count or for presence; for a Gaussian, −1 / (2 variance)
    means: Matrix
    base: Vector  # of each class: what does not depend on the row

    @classmethod
    def of(cls, counts: Counts, smoothing: float) -> Self:
        gaussian, flags = counts.having(GAUSSIAN), counts.having(BERNOULLI)
        slopes, means = np.log(counts.chances(smoothing)), np.zeros(counts.sums.shape)
        rows = counts.rows[:, None]
        absent = np.maximum(rows - counts.sums[:, flags], 0.0) + smoothing
        log_absent = np.log(absent / (rows + 2 * smoothing))
        slopes[:, flags] -= log_absent
        means[:, gaussian], variances = counts.gaussians()
        usable = np.where(variances > 0, variances, 1.0)
        slopes[:, gaussian] = -0.5 * (variances > 0) / usable
        with np.errstate(divide="ignore"):
            base = np.log(counts.rows) + log_absent.sum(axis=1) - np.log(usable).sum(axis=1) / 2
        return cls(counts.distributions, slopes, means, base)

    def scores(self, X: Design) -> Matrix:
        """The log of each class's joint probability with each row, up to a constant."""
        rows, count, sparse = rows_of(X), X.shape[0], not isinstance(X, np.ndarray)
        scores = np.empty((count, len(self.base)))
        tables = self.distributions, self.slopes, self.means

        def fill(start: int) -> None:
            _score(rows, start, *tables, base, sparse, scores[start : start + size])

        base = self._base_at_zero if sparse else self.base
        size = _CELLS_PER_TASK * count // max(X.size * len(base), 1) + 1
        list(parallel(fill, range(0, count, size)))
        return scores

    @cached_property
    def _base_at_zero(self) -> Vector:
        at_zero: Vector = self.base + (self.slopes * self.means * self.means).sum(axis=1)
        return at_zero


@kernel
def _tally(
    rows: Rows,
    y: Vector,
    weights: Vector,
    presence: bool,
    survey: bool,
    class_rows: Vector,
    sums: Matrix,
    negative: Vector,
    nonzero: Vector,
    ones: Vector,
) -> None:
    signed = False
    for cell in range(len(rows.values)):
        signed |= rows.values[cell] < 0.0
    for row in range(len(y)):
        label, weight = np.uint64(y[row]), weights[row]
        class_rows[label] += weight
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            column, value = np.uint64(column_of(rows, row, cell)), rows.values[np.uint64(cell)]
            sums[label, column] += weight * (1.0 * (value > 0.0) if presence else value)
            if survey:
                nonzero[column] += value != 0.0
                ones[column] += value == 1.0
            if signed:
                negative[column] += value < 0.0


@kernel
def _add_gaps(
    rows: Rows,
    y: Vector,
    weights: Vector,
    means: Matrix,
    drift: Matrix,
    scatter: Matrix,
    stored: Matrix,
    class_rows: Vector,
) -> None:
    for row in range(len(y)):
        label, weight = np.uint64(y[row]), weights[row]
        class_rows[label] += weight
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            column = np.uint64(column_of(rows, row, cell))
            gap = rows.values[np.uint64(cell)] - means[label, column]
            drift[label, column] += weight * gap
            scatter[label, column] += weight * gap * gap
            stored[label, column] += weight


@kernel
def _score(
    rows: Rows,
    first: int,
    distributions: Integers,
    slopes: Matrix,
    means: Matrix,
    base: Vector,
    from_zero: bool,
    scores: Matrix,
) -> None:
    """With `from_zero`, the base already holds each Gaussian's term for a value of 0."""
    for place in range(len(scores)):
        row = first + place
        for label in range(len(base)):
            total = 0.0
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                column, value = np.uint64(column_of(rows, row, cell)), rows.values[np.uint64(cell)]
                if distributions[column] == GAUSSIAN:
                    gap, mean = value - means[label, column], means[label, column]
                    amount = gap * gap - mean * mean if from_zero else gap * gap
                elif distributions[column] == BERNOULLI:
                    amount = 1.0 * (value > 0.0)
                else:
                    amount = max(value, 0.0)
                total += slopes[label, column] * min(amount, _FARTHEST)
            scores[place, label] = base[label] + total
