"""Second derivatives of a linear objective: the exact Hessian, and cheaper stand-ins for it.

All are taken about the rows' curvature-weighted mean, which parts the intercepts from the weights.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from app.arrays import Matrix, Vector
from app.ml.data import Block
from app.ml.kernel import kernel
from app.ml.moments import Moments, block_moments
from app.ml.optimize.line_search import State
from app.ml.optimize.losses import SOFTMAX, pointwise, softmax_loss
from app.ml.optimize.objective import LinearObjective, cached_chunks
from app.ml.optimize.quadratic import Cholesky, minimize_with_l1
from app.ml.probabilities import softmax
from app.ml.products import times

# Keeps a row that is fitted with certainty from making a sum of curvatures zero.
_LEAST_CURVATURE = 1e-14


def newton_direction(objective: LinearObjective, l1: Vector | None, state: State) -> Vector:
    """To the minimum of the cost's quadratic model, L1 penalty included (Lee, Sun and Saunders)."""
    centre, hessian = _hessian(objective, state.point)
    gradient = _about(centre, objective.table(state.smooth_gradient)).ravel()
    if l1 is None:
        step = -Cholesky(hessian)(gradient)
    else:
        right = hessian @ state.point - gradient
        step = minimize_with_l1(hessian, right, l1, state.point) - state.point
    return _back_from(centre, objective.table(step))


def _about(centre: Vector, gradient: Matrix) -> Matrix:
    moved = gradient.copy()
    moved[1:] -= centre[:, None] * gradient[0]
    return moved


def _back_from(centre: Vector, step: Matrix) -> Vector:
    step[0] -= centre @ step[1:]
    return step.ravel()


def _pairs(loss: int, outputs: int) -> list[tuple[int, int]]:
    if loss == SOFTMAX:
        return list(combinations(range(outputs), 2))
    return [(output, output) for output in range(outputs)]


def _hessian(objective: LinearObjective, point: Vector) -> tuple[Vector, Matrix]:
    outputs, size = objective.outputs, objective.data.width + 1
    parts = objective.data.sum(_pair_moments, objective.loss, objective.table(point))
    centre = reduce(add, parts).mean * objective.intercept
    hessian, gram = np.zeros((size, outputs, size, outputs)), np.zeros((size, size))
    for (one, other), part in zip(_pairs(objective.loss, outputs), parts, strict=True):
        gram[1:, 1:] = part.about(centre)
        if objective.intercept:
            gram[0, 0] = part.weight
            gram[0, 1:] = gram[1:, 0] = part.weight * (part.mean - centre)
        hessian[:, one, :, one] += gram
        if one != other:
            hessian[:, other, :, other] += gram
            hessian[:, one, :, other] = hessian[:, other, :, one] = -gram
    flat = hessian.reshape(len(point), -1)
    penalized = np.arange(outputs, len(point))
    flat[penalized, penalized] += objective.l2
    flat /= objective.total_weight
    return centre, flat


def _pair_moments(block: Block, loss: int, table: Matrix) -> tuple[Moments, ...]:
    """Softmax curves by pᵢpⱼ along the difference of each two classes' scores."""
    if loss == SOFTMAX:
        chances = softmax(block.X @ table[1:] + table[0]).T
        pairs = _pairs(loss, len(chances))
        weights = [block.weights * (chances[i] * chances[j] + _LEAST_CURVATURE) for i, j in pairs]
    else:
        weights = list(_curvatures(block, loss, table).T.copy())
    return tuple(block_moments(Block(block.X, block.y, each, block.rows)) for each in weights)


def inverse_curvature(
    objective: LinearObjective, point: Vector, diagonal: bool
) -> Callable[[Vector], Vector]:
    """A preconditioner: one matrix over the features, or its diagonal, scaled for each output.

    The whole matrix is the exact Hessian when there is one output.
    """
    step: Callable[..., tuple[Any, ...]] = _diagonal_moments if diagonal else _shared_moments
    totals, *sums = objective.data.sum(step, objective.loss, objective.table(point))
    mean_total = totals.mean()
    solve: Callable[[Matrix], Matrix]
    if diagonal:
        centre = sums[0] / mean_total * objective.intercept
        spread = np.maximum(sums[1] - mean_total * centre**2, _LEAST_CURVATURE * sums[1])
        if len(spread) > objective.data.count and not objective.l1:
            # An even scale keeps steps within the span of the rows, where the answer lies.
            spread[:] = spread.mean()
        spread += objective.l2
        spread[spread == 0] = 1.0
        solve = (1 / spread[:, None]).__mul__
    else:
        centre = sums[0].mean * objective.intercept
        matrix = sums[0].about(centre) + objective.l2 * np.eye(len(centre))
        solve = partial(times, Cholesky(matrix).inverse())
    factors = objective.total_weight * mean_total / totals
    # Adding the same to every class's score changes no probability, so no step should.
    balanced = objective.loss == SOFTMAX and not objective.l1

    def precondition(gradient: Vector) -> Vector:
        step = _about(centre, objective.table(gradient))
        step[0] /= mean_total
        step[1:] = solve(step[1:])
        step *= factors
        if balanced:
            step -= step.mean(axis=1, keepdims=True)
        return _back_from(centre, step)

    return precondition


def _shared_moments(block: Block, loss: int, table: Matrix) -> tuple[Vector, Moments]:
    curvatures = _curvatures(block, loss, table)
    weighted = Block(block.X, block.y, curvatures.mean(axis=1), block.rows)
    return curvatures.sum(axis=0), block_moments(weighted)


def _diagonal_moments(block: Block, loss: int, table: Matrix) -> tuple[Vector, Vector, Vector]:
    totals, sums, squares = np.zeros(table.shape[1]), *np.zeros((2, len(table) - 1))
    for chunk in cached_chunks(block):
        curvatures = _curvatures(chunk, loss, table)
        shared = curvatures.mean(axis=1)
        totals += curvatures.sum(axis=0)
        sums += shared @ chunk.X
        squares += shared @ chunk.X**2
    return totals, sums, squares


def _curvatures(block: Block, loss: int, table: Matrix) -> Matrix:
    """(rows, outputs): the weighted second derivative of the loss in each score."""
    scores: Matrix = block.X @ table[1:] + table[0]
    _to_curvatures(loss, block.weights, scores)
    return scores


@kernel
def _to_curvatures(loss: int, weights: Vector, scores: Matrix) -> None:
    # No smooth loss here curves differently for another target.
    for row in range(len(weights)):
        if loss == SOFTMAX:
            softmax_loss(0, scores[row], scores[row])
        for output in range(scores.shape[1]):
            value = scores[row, output]
            curvature = value * (1.0 - value) if loss == SOFTMAX else pointwise(loss, 0.0, value)[2]
            scores[row, output] = weights[row] * (curvature + _LEAST_CURVATURE)
