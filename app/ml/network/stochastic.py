"""Mini-batch training in single precision: plain SGD, and Adam (Kingma and Ba, 2015)."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.arrays import Array, Design, Integers, Vector
from app.ml.data import Block, Data
from app.ml.kernel import kernel, vector_kernel
from app.ml.network.layers import layers_of, weight_count
from app.ml.network.objective import NetworkObjective
from app.ml.optimize.line_search import State
from app.ml.optimize.solvers import RUNAWAY, diverged
from app.ml.run import Run
from app.ml.threads import parallel
from app.tables.combine import joined

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.999
_EPSILON = 1e-8
# Keeps the moments of an unused weight out of the subnormal numbers, which are slow.
_TRICKLE = 1e-15
# Multiplications from which half a batch is worth a thread.
_SHARED_WORK = 8 * 10**6
_BATCHES_PER_REPORT = 20
_SHARDS_IN_HAND = 8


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
    rows, first_cost = objective.data.count, None
    for epoch in range(count):
        total, seen = 0.0, 0
        for number, batch in enumerate(trainer.batches(random), 1):
            done = (epoch + seen / rows) / count
            if number % _BATCHES_PER_REPORT == 0:
                run.report(done)
            loss = trainer.step(batch, rate * (1 - done) if fading else rate, adam)
            first_cost = first_cost or 1 + loss / len(batch)
            total, seen = total + loss, seen + len(batch)
        point = trainer.point.astype(np.float64)
        cost = total / rows + objective.penalty(point)
        if not cost < RUNAWAY * (first_cost or 1):
            raise diverged(rate, rate / 10)
        yield State(point, cost, trainer.gradients[0], trainer.gradients[0])


class _Trainer:
    def __init__(self, objective: NetworkObjective, start: Vector, batch_size: int) -> None:
        data, self.architecture = objective.data, objective.architecture
        sizes = self.architecture.sizes
        self.batch_size, self.unit_weight = batch_size, objective.total_weight / data.count
        # Each hand has shards from all over the table, which may be sorted.
        hands = math.ceil(len(data.shards) / _SHARDS_IN_HAND)
        self.hands = [replace(data, shards=data.shards[first::hands]) for first in range(hands)]
        self.in_hand: Data | None = None
        self.decay, self.penalised = objective.l2 / objective.total_weight, weight_count(sizes)
        self.point = start.astype(np.float32)
        self.layers = layers_of(self.point, sizes)
        shared = not data.sparse and batch_size * len(start) >= _SHARED_WORK
        self.gradients = np.zeros((2 if shared else 1, len(start)), np.float32)
        self.gradient_layers = [layers_of(gradient, sizes) for gradient in self.gradients]
        self.moments = np.zeros((2, len(start)), np.float32)
        self.steps = 0

    def batches(self, random: np.random.Generator) -> Iterator[Integers]:
        """One pass, as rows of whichever shards are in hand at the time."""
        for hand in self.hands:
            if hand is not self.in_hand:
                self._pick_up(hand)
            order = random.permutation(hand.count)
            for first in range(0, len(order), self.batch_size):
                yield order[first : first + self.batch_size]

    def _pick_up(self, hand: Data) -> None:
        self.in_hand = hand
        self.X: Design = np.empty((0, 0))  # frees the last hand first
        self.X = joined(list(hand.map(_in_single_precision)))
        self.targets = self.architecture.targets(hand.y)
        self.weights = hand.weights / self.unit_weight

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
