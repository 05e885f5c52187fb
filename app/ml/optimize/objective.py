"""The cost of a linear model, (Σ loss + l2/2·‖w‖² + l1·‖w‖₁) / m, as a sum over blocks.

A point is a flattened (1 + features, outputs) matrix whose first row holds the intercepts, and m
is the rows' total weight.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from app.arrays import Design, Matrix, Vector
from app.ml.caches import cache_sized
from app.ml.data import Block, Data
from app.ml.kernel import kernel
from app.ml.linear import LinearWeights
from app.ml.optimize.line_search import Problem
from app.ml.optimize.losses import SOFTMAX, pointwise, row_loss, target_of
from app.ml.products import times, transposed_times
from app.ml.run import Run

_CHUNK_CELLS = 2**18


class Penalty(NamedTuple):
    l2: float = 0.0
    l1: float = 0.0


@dataclass(frozen=True, eq=False)
class LinearObjective:
    data: Data
    loss: int
    l2: float = 0.0
    l1: float = 0.0
    intercept: bool = True

    @property
    def total_weight(self) -> float:
        return self.data.totals.weight

    @cached_property
    def outputs(self) -> int:
        classes = len(self.data.legend.target.classes)
        return classes if classes > 2 else 1

    @property
    def positive(self) -> int:
        return self.data.legend.target.positive

    def penalized(self, penalty: Penalty) -> Self:
        return replace(self, l2=penalty.l2, l1=penalty.l1)

    def zeros(self) -> Vector:
        return np.zeros((1 + self.data.width) * self.outputs)

    def table(self, point: Vector) -> Matrix:
        return point.reshape(-1, self.outputs)

    def weights(self, point: Vector) -> LinearWeights:
        table = self.table(point)
        return LinearWeights(table[1:].copy(), table[0].copy())

    def trace(self, point: Vector, run: Run) -> None:
        """Record a model of just two weights, in the data's own units, so its path can be drawn."""
        if self.outputs == 1 and self.data.width + self.intercept == 2:
            features = self.data.legend.features
            weights = point[1:] / features.scale
            own = np.append(point[0] - weights @ features.offset, weights)
            run.record("weights", own[-2:].tolist())

    def problem(self) -> Problem:
        if not self.l1:
            return Problem(self)
        l1 = self.zeros()
        l1[self.outputs :] = self.l1 / self.total_weight
        return Problem(self, l1)

    def l2_term(self, point: Vector) -> tuple[float, Vector]:
        """The L2 penalty's part of the cost and of the gradient."""
        gradient = self.l2 / self.total_weight * point
        gradient[: self.outputs] = 0.0
        return float(gradient @ point) / 2, gradient

    def __call__(self, point: Vector) -> tuple[float, Vector]:
        """Cost and gradient without the L1 term, which `problem` adds."""
        table = self.table(point)
        cost, gradient = self.data.sum(_loss_and_gradient, self.loss, self.positive, table)
        if self.l2:
            cost += self.l2 / 2 * float(np.vdot(table[1:], table[1:]))
            gradient[1:] += self.l2 * table[1:]
        if not self.intercept:
            gradient[0] = 0.0
        gradient /= self.total_weight
        return cost / self.total_weight, gradient.ravel()


def shifted(data: Data, shift: Vector) -> Data:
    """The same rows with `shift` added to each."""
    return data.changed(partial(_shifted_block, shift), shares_matrix=False)


def _shifted_block(shift: Vector, block: Block) -> Block:
    return Block(lambda: _add_to_rows(shift, block.X), block.y, block.weights, block.rows)


def _add_to_rows(shift: Vector, X: Design) -> Design:
    if isinstance(X, np.ndarray):
        return X + shift
    as_sparse = scipy.sparse.csr_array
    return X + as_sparse(np.ones((X.shape[0], 1))) @ as_sparse(shift[None])


def cached_chunks(block: Block) -> Iterable[Block]:
    """Dense rows in pieces that are still in the processor's cache for a second product."""
    if not isinstance(block.X, np.ndarray) or block.X.size <= _CHUNK_CELLS:
        return [block]
    return cache_sized(block, block.X.shape[1], _CHUNK_CELLS)


def _loss_and_gradient(
    block: Block, loss: int, positive: int, table: Matrix
) -> tuple[float, Matrix]:
    total, gradient = 0.0, np.zeros_like(table)
    with np.errstate(all="ignore"):
        for chunk in cached_chunks(block):
            slopes = times(chunk.X, table[1:])
            total += _to_slopes(loss, positive, chunk.y, chunk.weights, slopes, table, gradient)
            gradient[1:] += transposed_times(chunk.X, slopes)
    return total, gradient


@kernel
def _to_slopes(
    loss: int,
    positive: int,
    y: Vector,
    weights: Vector,
    products: Matrix,
    table: Matrix,
    gradient: Matrix,
) -> float:
    """Turn X·w into weighted slopes, add the intercepts' gradient, and return the summed loss."""
    total, outputs = 0.0, products.shape[1]
    if loss == SOFTMAX:
        scores = np.empty(outputs)
        for row in range(len(y)):
            for output in range(outputs):
                scores[output] = products[row, output] + table[0, output]
            total += weights[row] * row_loss(loss, y[row], positive, scores)
            for output in range(outputs):
                products[row, output] = weights[row] * scores[output]
                gradient[0, output] += products[row, output]
        return total
    for output in range(outputs):
        intercept, slopes = table[0, output], 0.0
        for row in range(len(y)):
            wanted = target_of(loss, y[row], positive, output, outputs)
            value, slope, _ = pointwise(loss, wanted, products[row, output] + intercept)
            products[row, output] = weights[row] * slope
            total += weights[row] * value
            slopes += weights[row] * slope
        gradient[0, output] += slopes
    return total
