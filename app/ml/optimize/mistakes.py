"""Learning from mistakes alone: the averaged perceptron (Freund and Schapire) and balanced Winnow.

Both add ±rate·x to a running sum for each row they get wrong. The perceptron's weights are those
sums. Winnow's are their sinh: half the gap between a weight that is promoted by a factor and a
twin that is demoted by it. With many classes, a mistake raises the right class and lowers its
strongest rival (Kesler's construction).
"""

import math
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field

from app.arrays import Design, Integers, Matrix, Vector
from app.ml.calibration import fit_with_slope
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Params, Prediction, Shape
from app.ml.kernel import kernel
from app.ml.legend import Legend
from app.ml.linear import LinearWeights
from app.ml.optimize.losses import PERCEPTRON
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.rows import Deck, Rows, column_of, row_add, row_dot, rows_of
from app.ml.optimize.solvers import overflow
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run

# Far enough for any weight to outvote the rest, and near enough that none overflows.
_LARGEST_EXPONENT = 30.0
# In Winnow's update. Beyond it, one outlier would multiply a weight out of all proportion.
_LARGEST_VALUE = 2.0
_FEWEST_IDLE_PASSES = 3
_FEWEST_IDLE_ROWS = 30_000
_IMPROVEMENT = 0.98
_MOST_HALVINGS = 30
_LARGEST_WEIGHT = 1e100


class MistakeParams(Params):
    tasks = ("classification",)

    max_iterations: int = Field(
        1000,
        ge=1,
        le=1_000_000,
        description="The most passes over the rows. It stops sooner after a pass with no mistake, "
        "or when mistakes no longer get fewer.",
    )
    average: bool = Field(
        True,
        description="Use the mean of the weights over all steps, which is far steadier than the "
        "last weights when the classes overlap.",
    )

    def working_bytes(self, shape: Shape) -> float:
        return 12.0 * shape.rows * (shape.cells_per_row + 4) + 48.0 * shape.width * shape.classes


P = TypeVar("P", bound=MistakeParams)


@dataclass(frozen=True, eq=False)
class MistakeDriven(Estimator[P]):
    linear: LinearWeights
    positive: int
    rate: float
    sharpness: float  # turns scores into log odds
    mistakes: list[int]  # in each pass

    @classmethod
    def learn(cls, data: Data, params: P, run: Run, rate: float, multiplicative: bool) -> Self:
        mistakes: list[int] = []

        def fit(rows: Data, stage: Run) -> LinearWeights:
            linear, mistakes[:] = _learn(rows, params, stage, rate, multiplicative)
            return linear

        linear, sharpness = fit_with_slope(fit, data, run)
        return cls(linear, data.legend.target.positive, rate, sharpness, mistakes)

    def predict(self, X: Design) -> Prediction:
        return likeliest(from_scores(self.linear.scores(X) * self.sharpness, self.positive))

    def summary(self, legend: Legend) -> dict[str, Any]:
        passes = {"iterations": len(self.mistakes), "mistakes_in_last_pass": self.mistakes[-1]}
        return self.linear.summary(legend) | passes

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.linear.explain(X, legend)


def _learn(
    data: Data, params: MistakeParams, run: Run, rate: float, multiplicative: bool
) -> tuple[LinearWeights, list[int]]:
    objective, count, random = LinearObjective(data, PERCEPTRON), data.count, run.random()
    deck = Deck.of(data, random)
    block, rows = deck.block, rows_of(deck.block.X)
    steps = block.weights * (rate / block.weights.mean())
    # Intercepts come last. `lag` sums each change times the rows seen before it.
    sums, weights, lag = np.zeros((3, objective.outputs, data.width + 1))
    patience = max(_FEWEST_IDLE_PASSES, _FEWEST_IDLE_ROWS // count)
    mistakes: list[int] = []
    fewest, idle = math.inf, 0
    while len(mistakes) < params.max_iterations and idle < patience and fewest > 0:
        order, seen = deck.order(random), len(mistakes) * count
        made = _one_pass(
            rows,
            block.y,
            steps,
            order,
            objective.positive,
            seen,
            multiplicative,
            sums,
            weights,
            lag,
        )
        mistakes.append(made)
        fewest, idle = (made, 0) if made < _IMPROVEMENT * fewest else (fewest, idle + 1)
        run.report(len(mistakes) / params.max_iterations, made / count)
    if not np.abs(weights).max() < _LARGEST_WEIGHT:
        raise overflow()
    lag *= params.average / (len(mistakes) * count)
    for _ in range(_MOST_HALVINGS if mistakes[-1] == 0 else 0):
        # Further passes would only draw the mean towards the last weights, which are right.
        if _all_right(_as_linear(weights - lag), block, objective.positive):
            break
        lag /= 2
    return _as_linear(weights - lag), mistakes


def _as_linear(weights: Matrix) -> LinearWeights:
    return LinearWeights(weights[:, :-1].T.copy(), weights[:, -1].copy())


def _all_right(linear: LinearWeights, block: Block, positive: int) -> bool:
    answers = from_scores(linear.scores(block.X), positive).argmax(axis=1)
    return bool((answers == block.y)[block.weights > 0].all())


@kernel
def _one_pass(
    rows: Rows,
    y: Vector,
    steps: Vector,
    order: Integers,
    positive: int,
    seen: int,
    multiplicative: bool,
    sums: Matrix,
    weights: Matrix,
    lag: Matrix,
) -> int:
    mistakes, last = 0, weights.shape[1] - 1
    scores, signs = np.empty(len(weights)), np.empty(len(weights))
    for place in range(len(order)):
        row, before = order[place], float(seen + place)
        for output in range(len(weights)):
            scores[output] = row_dot(rows, row, weights[output]) + weights[output, last]
        mistaken = _blame(scores, int(y[row]), positive, signs)
        for output in range(len(weights) if mistaken else 0):
            step = steps[row] * signs[output]
            if step == 0.0:
                continue
            if multiplicative:
                for cell in range(rows.starts[row], rows.starts[row + 1]):
                    value = min(max(rows.values[cell], -_LARGEST_VALUE), _LARGEST_VALUE)
                    column, change = column_of(rows, row, cell), step * value
                    _promote(sums, weights, lag, output, column, change, before)
                _promote(sums, weights, lag, output, last, step, before)
            else:
                row_add(rows, row, step, weights[output])
                row_add(rows, row, step * before, lag[output])
                weights[output, last] += step
                lag[output, last] += step * before
        mistakes += mistaken and steps[row] > 0.0
    return mistakes


@kernel
def _blame(scores: Vector, label: int, positive: int, signs: Vector) -> bool:
    """Whether a row is mistaken, with the way that each output must then move in `signs`."""
    if len(scores) == 1:
        signs[0] = 1.0 if label == positive else -1.0
        return bool(signs[0] * scores[0] <= 0.0)
    rival = 0 if label else 1
    for output in range(len(scores)):
        signs[output] = 0.0
        if output != label and scores[output] > scores[rival]:
            rival = output
    signs[label], signs[rival] = 1.0, -1.0
    return bool(scores[label] <= scores[rival])


@kernel
def _promote(
    sums: Matrix, weights: Matrix, lag: Matrix, output: int, column: int, change: float, seen: float
) -> None:
    exponent = min(max(sums[output, column] + change, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    raised = math.exp(exponent)
    weight = 0.5 * (raised - 1.0 / raised)
    lag[output, column] += seen * (weight - weights[output, column])
    sums[output, column], weights[output, column] = exponent, weight
