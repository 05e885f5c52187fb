"""Early stopping: end training once rows that it does not see stop gaining from it.

Those rows are scored by squared error, for classes too (Brier, 1950). Log loss would stop too soon:
a few confident mistakes turn it upwards while accuracy is still rising.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.arrays import Vector
from app.ml.data import Block, Data
from app.ml.network.layers import layers_of
from app.ml.network.objective import Architecture
from app.ml.optimize.line_search import State
from app.ml.run import Run

_REAL_GAIN = 0.003
_SMALL_ENOUGH = 1e-4


@dataclass
class EarlyStopping:
    held_out: Data
    architecture: Architecture
    patience: int
    best_point: Vector
    best_iteration: int = 0
    least_error: float = math.inf

    def watch(self, steps: Iterator[State], run: Run) -> Iterator[State]:
        weight = self.held_out.totals.weight
        for iteration, state in enumerate(steps, start=1):
            error = self.held_out.sum(_squared_error, self.architecture, state.point) / weight
            run.record("validation_error", error)
            if error < self.least_error * (1 - _REAL_GAIN):
                self.best_point, self.best_iteration = state.point, iteration
                self.least_error = error
            yield state
            # What has gained for long may pause for longer.
            waited = iteration - self.best_iteration
            if waited >= max(self.patience, self.best_iteration / 2) or error < _SMALL_ENOUGH:
                return


def _squared_error(block: Block, architecture: Architecture, point: Vector) -> float:
    answer = architecture.predict(layers_of(point, architecture.sizes), block.X)
    if (errors := answer.probabilities) is None:
        errors = (answer.values - block.y)[:, None] / architecture.target_scale
    else:
        errors[np.arange(len(errors)), block.y.astype(np.int64)] -= 1
    return float(block.weights @ np.square(errors).sum(axis=1))
