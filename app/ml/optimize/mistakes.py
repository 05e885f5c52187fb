"""Learning from mistakes alone: the averaged perceptron (Freund and Schapire) and balanced Winnow.

Both add ±rate·x to a running sum for each row they get wrong. The perceptron's weights are those
sums. Winnow's are their sinh: half the gap between a weight that is promoted by a factor and a
twin that is demoted by it.
"""

import math
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field

from app.arrays import Design, Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Params, Prediction, Shape
from app.ml.kernel import kernel
from app.ml.legend import Legend
from app.ml.linear import LinearWeights
from app.ml.optimize.losses import PERCEPTRON, row_loss
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.rows import Rows, column_of, row_add, row_dot, rows_of
from app.ml.optimize.solvers import overflow
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run

# Far enough for any weight to outvote the rest, and near enough that none overflows.
LARGEST_EXPONENT = 30.0
_FEWEST_IDLE_PASSES = 3
_FEWEST_IDLE_ROWS = 30_000
_IMPROVEMENT = 0.98
_MOST_HALVINGS = 30
_CALIBRATION_ROWS = 2000
_SHARPNESSES = np.geomspace(1 / 16, 64, 21)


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
        objective, block = LinearObjective(data, PERCEPTRON), data.collect()
        rows, count, random = rows_of(block.X), data.count, run.random()
        steps = block.weights * (rate / block.weights.mean())
        # Intercepts come last. `lag` sums each change times the rows seen before it.
        sums, weights, lag = np.zeros((3, objective.outputs, data.width + 1))
        patience = max(_FEWEST_IDLE_PASSES, _FEWEST_IDLE_ROWS // count)
        mistakes: list[int] = []
        fewest, idle = math.inf, 0
        while len(mistakes) < params.max_iterations and idle < patience and fewest > 0:
            order, seen = random.permutation(count), len(mistakes) * count
            arguments = (order, objective.positive, seen, multiplicative, sums, weights, lag)
            mistakes.append(_one_pass(rows, block.y, steps, *arguments))
            fewest, idle = (
                (mistakes[-1], 0) if mistakes[-1] < _IMPROVEMENT * fewest else (fewest, idle + 1)
            )
            run.report(len(mistakes) / params.max_iterations, mistakes[-1] / count)
        lag *= params.average / (len(mistakes) * count)
        linear = _as_linear(weights - lag)
        for _ in range(_MOST_HALVINGS if mistakes[-1] == 0 else 0):
            # Further passes would only draw the mean towards the last weights, which are right.
            if _all_right(linear, block, objective.positive):
                break
            lag /= 2
            linear = _as_linear(weights - lag)
        sample = block.take(order[:_CALIBRATION_ROWS])
        sharpness = _sharpness(linear, sample, objective.positive)
        return cls(linear, objective.positive, rate, sharpness, mistakes)

    def predict(self, X: Design) -> Prediction:
        return likeliest(from_scores(self.linear.scores(X) * self.sharpness, self.positive))

    def summary(self, legend: Legend) -> dict[str, Any]:
        passes = {"iterations": len(self.mistakes), "mistakes_in_last_pass": self.mistakes[-1]}
        return self.linear.summary(legend) | passes

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.linear.explain(X, legend)


def _as_linear(weights: Matrix) -> LinearWeights:
    return LinearWeights(weights[:, :-1].T.copy(), weights[:, -1].copy())


def _all_right(linear: LinearWeights, block: Block, positive: int) -> bool:
    with np.errstate(all="ignore"):
        answers = from_scores(linear.scores(block.X), positive).argmax(axis=1)
    return bool((answers == block.y)[block.weights > 0].all())


def _sharpness(linear: LinearWeights, block: Block, positive: int) -> float:
    """The factor on scores with the least log loss, against labels softened as Platt does."""
    with np.errstate(all="ignore"):
        scores = linear.scores(block.X)
        spread = float(np.sqrt(np.mean(scores**2))) or 1.0
    if not math.isfinite(spread):
        raise overflow()
    classes, doubt = max(scores.shape[1], 2), 2 / (len(scores) + 2)
    wanted = (block.y[:, None] == np.arange(classes)) * (1 - doubt) + doubt / classes
    wanted *= block.weights[:, None]
    factors = _SHARPNESSES / spread
    fits = [
        np.vdot(wanted, np.log(from_scores(scores * each, positive) + 1e-300)) for each in factors
    ]
    return float(factors[np.argmax(fits)])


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
    slopes = np.empty(len(weights))
    for place in range(len(order)):
        row, before, wrong = order[place], float(seen + place), False
        for output in range(len(slopes)):
            slopes[output] = row_dot(rows, row, weights[output]) + weights[output, last]
        row_loss(PERCEPTRON, y[row], positive, slopes)
        for output in range(len(slopes)):
            step = -steps[row] * slopes[output]
            if step == 0.0:
                continue
            wrong = True
            if multiplicative:
                for cell in range(rows.starts[row], rows.starts[row + 1]):
                    column, change = column_of(rows, row, cell), step * rows.values[cell]
                    _promote(sums, weights, lag, output, column, change, before)
                _promote(sums, weights, lag, output, last, step, before)
            else:
                row_add(rows, row, step, weights[output])
                row_add(rows, row, step * before, lag[output])
                weights[output, last] += step
                lag[output, last] += step * before
        mistakes += wrong
    return mistakes


@kernel
def _promote(
    sums: Matrix, weights: Matrix, lag: Matrix, output: int, column: int, change: float, seen: float
) -> None:
    exponent = min(max(sums[output, column] + change, -LARGEST_EXPONENT), LARGEST_EXPONENT)
    raised = math.exp(exponent)
    weight = 0.5 * (raised - 1.0 / raised)
    lag[output, column] += seen * (weight - weights[output, column])
    sums[output, column], weights[output, column] = exponent, weight
