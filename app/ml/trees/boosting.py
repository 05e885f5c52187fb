"""Newton boosting (Friedman, 2001; Chen and Guestrin, 2016), one round at a time.

Each tree sees a random share of the rows and inputs (Friedman, 2002). A round may grow several and
add their mean: they run on several cores without waiting on each other, and overfit less than one.
With many classes each class gets trees of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from app.arrays import Array, Integers, Mask, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.optimize.losses import LOGISTIC, SQUARED, pointwise, softmax_loss
from app.ml.threads import parallel
from app.ml.trees.grow import Grower, Tree, leaves_of
from app.ml.trees.splits import Limits
from app.ml.trees.training import TrainingSet

Item = TypeVar("Item")
Result = TypeVar("Result")
_Draw = tuple[Array, Integers]  # rows and inputs

_LEAST_CURVATURE = 1e-6
_ABSENT_CLASS_ROWS = 0.1
# In log odds. Where the loss is nearly flat, Newton's step is far too long.
_LONGEST_STEP = 5.0
# Below this, handing work to threads costs more than it saves.
_SHARED_CELLS = 100_000
_CHUNK_ROWS = 2**15


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    trees_per_round: int
    row_share: float
    inputs: int  # how many each tree sees
    limits: Limits


class Booster:
    def __init__(
        self,
        training: TrainingSet,
        held: Mask,
        recipe: Recipe,
        random: np.random.Generator,
    ) -> None:
        self.training, self.held, self.recipe, self.random = training, held, recipe, random
        self.factor = recipe.learning_rate / recipe.trees_per_round
        self.loss = SQUARED if training.positive is None else LOGISTIC
        weights = training.weights * ~held
        self.base = _first_scores(training, weights)
        self.usable = np.flatnonzero(weights > 0).astype(np.uint32)
        self.loss_unit = training.scale * training.scale
        self.total_weight = float(weights.sum())
        count, outputs = len(held), training.outputs
        self.scores = np.tile(self.base, (count, 1))
        # Each tree is a weighted least-squares fit to its output's Newton steps.
        self.steps, self.curvatures = np.empty((2, outputs, count))
        self.shared = training.bins.by_row.size * outputs >= _SHARED_CELLS
        self.grower = Grower(training.bins, 1, recipe.limits)
        chunks = 2 * -(-count // (2 * _CHUNK_ROWS)) if self.shared else 1
        self.chunks = [(count * n // chunks, count * (n + 1) // chunks) for n in range(chunks)]
        self.trees: list[Tree] = []  # by round, then output, then draw
        self._add([])

    def add_round(self) -> tuple[float, float]:
        """Returns the mean loss of the training rows, and the summed loss of the held-out ones."""
        trees = self._each(self._grow, product(range(self.training.outputs), self._draws()))
        self.trees += trees
        return self._add(trees)

    def _each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(parallel(work, items) if self.shared else map(work, items))

    def _draws(self) -> Iterator[_Draw]:
        recipe = self.recipe
        # The trees of a round take turns at the inputs, so that together they see the most.
        order = self.random.permutation(len(self.training.inputs.columns))
        for _ in range(recipe.trees_per_round):
            rows, inputs = self.usable, order[: recipe.inputs]
            if recipe.row_share < 1:
                dice = self.random.bit_generator.random_raw(len(rows) // 4 + 1).view(np.uint16)
                drawn = (dice[: len(rows)] < int(recipe.row_share * 2**16)).nonzero()[0]
                rows = rows[drawn] if len(drawn) else rows
            yield rows, np.sort(inputs)
            order = np.concatenate([order[recipe.inputs :], inputs])

    def _grow(self, job: tuple[int, _Draw]) -> Tree:
        output, (rows, inputs) = job
        tree = self.grower.grow(rows, self.steps[output], self.curvatures[output], inputs)
        if self.loss != SQUARED:
            np.maximum(np.minimum(tree.values, _LONGEST_STEP), -_LONGEST_STEP, out=tree.values)
        return tree

    def _add(self, trees: list[Tree]) -> tuple[float, float]:
        losses = self._each(partial(self._add_to_chunk, trees), self.chunks)
        trained, held_out = map(sum, zip(*losses, strict=True))
        return trained / self.total_weight * self.loss_unit, held_out

    def _add_to_chunk(self, trees: list[Tree], chunk: tuple[int, int]) -> tuple[float, float]:
        training, (start, stop) = self.training, chunk
        rows, scores = np.arange(start, stop, dtype=np.uint32), self.scores[start:stop]
        for number, tree in enumerate(trees):
            leaves = leaves_of(training.bins, tree.nodes, rows)
            _add_values(
                leaves, tree.values, self.factor, scores, number // self.recipe.trees_per_round
            )
        known = (training.targets, training.weights, self.held, self.scores)
        shares = np.empty(training.outputs)
        return _newton_steps(self.loss, *known, start, stop, shares, self.steps, self.curvatures)


def _first_scores(training: TrainingSet, weights: Vector) -> Vector:
    if training.positive is None:
        return np.array([np.average(training.targets, weights=weights)])
    classes = training.targets.astype(np.int64)
    totals = np.bincount(classes, weights, max(training.outputs, 2))
    logs: Vector = np.log(np.maximum(totals, _ABSENT_CLASS_ROWS))
    return np.diff(logs) if training.outputs == 1 else logs - logs.mean()


@kernel
def _add_values(leaves: Array, values: Matrix, factor: float, scores: Matrix, output: int) -> None:
    for row in range(len(leaves)):
        scores[row, output] += factor * values[leaves[row], 0]


@kernel
def _newton_steps(
    loss: int,
    targets: Vector,
    weights: Vector,
    held: Mask,
    scores: Matrix,
    start: int,
    stop: int,
    shares: Vector,
    steps: Matrix,
    curvatures: Matrix,
) -> tuple[float, float]:
    """Fill `steps` and `curvatures`; return the losses of the training and the held-out rows."""
    outputs = scores.shape[1]
    trained = held_out = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        if outputs == 1:
            value, slope, curvature = pointwise(loss, targets[row], scores[row, 0])
        else:
            value = softmax_loss(int(targets[row]), scores[row], shares)
        for output in range(outputs):
            if outputs > 1:
                slope = shares[output] - (output == targets[row])
                # Friedman's factor: all classes step at once, and each moves the others' shares.
                curvature = shares[output] * (1.0 - shares[output]) * outputs / (outputs - 1)
            curvature = max(curvature, _LEAST_CURVATURE)
            steps[output, row] = -slope / curvature
            curvatures[output, row] = weights[row] * curvature
        held_out += weights[row] * value * held[row]
        trained += weights[row] * value * (not held[row])
    return trained, held_out
