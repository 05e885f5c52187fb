"""Early stopping: end training once rows that it does not see stop gaining from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from app.arrays import Vector
from app.ml.network.objective import NetworkObjective
from app.ml.optimize.line_search import State
from app.ml.run import Run

_REAL_GAIN = 0.003
_TARGET_REACHED = 1e-4


@dataclass
class EarlyStopping:
    held_out: NetworkObjective  # without a penalty
    patience: int
    best_point: Vector
    best_iteration: int = 0
    best_cost: float = math.inf

    def watch(self, steps: Iterator[State], run: Run) -> Iterator[State]:
        for iteration, state in enumerate(steps, start=1):
            cost = self.held_out.cost(state.point)
            run.record("validation_cost", cost)
            if cost < self.best_cost * (1 - _REAL_GAIN):
                self.best_point, self.best_iteration, self.best_cost = state.point, iteration, cost
            yield state
            # What has gained for long may pause for longer.
            waited = iteration - self.best_iteration
            if waited >= max(self.patience, self.best_iteration / 2) or cost < _TARGET_REACHED:
                return
