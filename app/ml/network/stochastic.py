"""Mini-batch training in single precision: plain SGD, and Adam (Kingma and Ba, 2015)."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from app.arrays import Array, Design, Integers, Vector
from app.ml.data import Block
from app.ml.kernel import kernel, vector_kernel
from app.ml.network.layers import layers_of, weight_count
from app.ml.network.objective import NetworkObjective
from app.ml.optimize.line_search import State
from app.ml.optimize.solvers import RUNAWAY, diverged
from app.ml.run import Run
from app.ml.threads import parallel

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.999
_EPSILON = 1e-8
# Keeps the moments of an unused weight out of the subnormal numbers, which are slow.
_TRICKLE = 1e-15
# Multiplications from which half a batch is worth a thread.
_SHARED_WORK = 8 * 10**6
_BATCHES_PER_REPORT = 20


def epochs(
    objective: NetworkObjective,
    start: Vector,
    run: Run,
    *,
    adam: bool,
    rate: float,
    batch_size: int,
    count: int,
    fading: bool,
) -> Iterator[State]:
    """The state after each pass, whose cost is the mean over the pass. `fading` ends at rate 0."""
    trainer, random = _Trainer(objective, start, batch_size), run.random(count)
    starts = range(0, objective.data.count, batch_size)
    first_cost = None
    for epoch in range(count):
        order, total = random.permutation(objective.data.count), 0.0
        for number, first in enumerate(starts):
            done = (epoch + number / len(starts)) / count
            if (number + 1) % _BATCHES_PER_REPORT == 0:
                run.report(done)
            batch = order[first : first + batch_size]
            loss = trainer.step(batch, rate * (1 - done) if fading else rate, adam)
            first_cost = first_cost or 1 + loss / len(batch)
            total += loss
        point = trainer.point.astype(np.float64)
        cost = total / len(order) + objective.penalty(point)
        if not cost < RUNAWAY * (first_cost or 1):
            raise diverged(rate, rate / 10)
        yield State(point, cost, trainer.gradients[0], trainer.gradients[0])


class _Trainer:
    def __init__(self, objective: NetworkObjective, start: Vector, batch_size: int) -> None:
        data, self.architecture = objective.data, objective.architecture
        sizes = self.architecture.sizes
        parts = list(data.map(_in_single_precision))
        self.X = scipy.sparse.vstack(parts, format="csr") if data.sparse else np.concatenate(parts)
        self.targets = self.architecture.targets(data.y)
        self.weights = data.weights * (data.count / objective.total_weight)
        self.decay, self.penalised = objective.l2 / objective.total_weight, weight_count(sizes)
        self.point = start.astype(np.float32)
        self.layers = layers_of(self.point, sizes)
        shared = not data.sparse and batch_size * len(start) >= _SHARED_WORK
        self.gradients = np.zeros((2 if shared else 1, len(start)), np.float32)
        self.gradient_layers = [layers_of(gradient, sizes) for gradient in self.gradients]
        self.moments = np.zeros((2, len(start)), np.float32)
        self.steps = 0

    def step(self, batch: Integers, rate: float, adam: bool) -> float:
        parts = len(self.gradients)

        def work(part: int) -> float:
            rows, gradient = batch[part::parts], self.gradient_layers[part]
            with np.errstate(all="ignore"):
                return self.architecture.backpropagate(
                    self.layers, self.X[rows], self.targets[rows], self.weights[rows], gradient
                )

        total = sum(parallel(work, range(parts)))
        self.steps += 1
        _average(self.gradients, len(batch), self.point[: self.penalised], self.decay)
        if adam:
            adam_step(self.point, self.gradients[0], self.moments, self.steps, rate)
        else:
            self.point -= rate * self.gradients[0]
        return total


def _in_single_precision(block: Block) -> Design:
    with np.errstate(over="ignore"):
        return block.X.astype(np.float32)


@kernel
def _average(gradients: Array, rows: int, penalised: Array, decay: float) -> None:
    """Leave the mean gradient, penalty included, in the first of `gradients`."""
    total, share, pull = gradients[0], np.float32(1.0 / rows), np.float32(decay)
    for part in range(1, len(gradients)):
        for place in range(len(total)):
            total[place] += gradients[part, place]
    for place in range(len(penalised)):
        total[place] = total[place] * share + pull * penalised[place]
    for place in range(len(penalised), len(total)):
        total[place] *= share


@vector_kernel
def adam_step(point: Array, gradient: Array, moments: Array, step: int, rate: float) -> None:
    """`moments` holds the running mean and mean square of the gradient; `step` counts from 1."""
    single = np.float32
    size = single(rate * math.sqrt(1.0 - _SQUARE_MEMORY**step) / (1.0 - _MEAN_MEMORY**step))
    means, squares = moments[0], moments[1]
    for place in range(len(point)):
        slope = gradient[place] + single(_TRICKLE)
        mean = means[place] + single(1.0 - _MEAN_MEMORY) * (slope - means[place])
        square = squares[place] + single(1.0 - _SQUARE_MEMORY) * (slope * slope - squares[place])
        means[place], squares[place] = mean, square
        point[place] -= size * mean / (np.sqrt(square) + single(_EPSILON))
